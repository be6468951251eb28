"""Branches, loops and calls. Where programs disagree, each side runs on its own subset of them."""

from collections.abc import Callable, Sequence

import numpy as np

from warpgrade_sandbox.devices.sim.frame import Frame, Planner, Step, operation
from warpgrade_sandbox.devices.sim.values import Array, Value, merge_programs, take_programs
from warpgrade_sandbox.kernels.ir.model import Operation

Side = Callable[[Frame], Sequence[Value]]


def branch(frame: Frame, condition: Array, taken: Side, not_taken: Side) -> Sequence[Value]:
    count = np.count_nonzero(condition)
    if count in (0, len(condition)):
        return taken(frame) if count else not_taken(frame)
    sides = ((np.flatnonzero(condition), taken), (np.flatnonzero(~condition), not_taken))
    return merge_programs(len(condition), [(rows, side(frame.subset(rows))) for rows, side in sides])


def _loop(
    frame: Frame,
    state: Sequence[Value],
    test: Callable[[Frame, Sequence[Value]], Sequence[Value]],
    body: Callable[[Frame, Sequence[Value]], Sequence[Value]],
) -> Sequence[Value]:
    """`test` gives whether to go on, then the values for the body or, at the end, for the results."""
    active, rows = frame, np.arange(len(frame.programs))
    finished: list[tuple[Array, Sequence[Value]]] = []
    while True:
        going, *passed = test(active, state)
        count = np.count_nonzero(going)
        if count == 0:
            return merge_programs(len(frame.programs), [*finished, (rows, passed)]) if finished else passed
        if count < len(going):
            finished.append((rows[~going], [take_programs(value, ~going) for value in passed]))
            rows, passed = rows[going], [take_programs(value, going) for value in passed]
            active = frame.subset(rows)
        state = body(active, passed)


@operation("scf.if")
def _if(op: Operation, planner: Planner) -> Step:
    then, otherwise = map(planner.routine, op.regions)
    return lambda frame, condition: branch(
        frame, condition, lambda f: then(f, ()), lambda f: otherwise(f, ())
    )


@operation("scf.while")
def _while(op: Operation, planner: Planner) -> Step:
    test, body = map(planner.routine, op.regions)
    return lambda frame, *state: _loop(frame, state, test, body)


@operation("scf.for")
def _for(op: Operation, planner: Planner) -> Step:
    routine = planner.routine(op.regions[0])

    def test(frame: Frame, state: Sequence[Value]) -> Sequence[Value]:
        return state[0] < state[1], *state

    def body(frame: Frame, state: Sequence[Value]) -> Sequence[Value]:
        index, end, stride, *carried = state
        return index + stride, end, stride, *routine(frame, (index, *carried))

    def step(frame: Frame, start: Array, end: Array, stride: Array, *carried: Value) -> Sequence[Value]:
        is_uniform = start.size == end.size == stride.size == 1 and stride.item() > 0
        if not is_uniform or end.item() + stride.item() > np.iinfo(start.dtype).max:
            return _loop(frame, (start, end, stride, *carried), test, body)[3:]
        values: Sequence[Value] = carried
        for index in range(start.item(), end.item(), stride.item()):
            values = routine(frame, (np.array([index], start.dtype), *values))
        return values

    return step


@operation("tt.call")
def _call(op: Operation, planner: Planner) -> Step:
    routine = planner.routine(planner.flow.module.callee(op).regions[0])
    return lambda frame, *arguments: routine(frame, arguments)
