"""The small edits of what the host does: a launch's arguments, its grid and block, a buffer's start, the results' order."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

from warpgrade_sandbox.kernels.ir.model import Operation
from warpgrade_sandbox.kernels.program import Program
from warpgrade_sandbox.protocol.search import HostChange, Repair
from warpgrade_sandbox.protocol.trace import Argument, Launch, Pointer, TorchStep, Trace
from warpgrade_sandbox.replay.kernels import Kernels
from warpgrade_sandbox.replay.locating.edits import HostEdit
from warpgrade_sandbox.replay.locating.facts import Facts
from warpgrade_sandbox.replay.locating.outline import outline_of

_MOST_LAUNCH_LINES = 8
_MOST_TENSORS = 12
_MOST_PROGRAMS = 1 << 20
_SPARE = 16
_WIDEST_BLOCK = 1 << 17
Number = Callable[[Launch, Facts, Program], Any]  # works something out for a launch, at any case


def host_edits(trace: Trace, kernels: Kernels, facts: Facts) -> Iterator[HostEdit]:
    launches = {(one.line, kernels[one].name): one for one in trace.launches if one.line and not one.is_trial}
    for launch in itertools.islice(launches.values(), _MOST_LAUNCH_LINES):
        yield from _LaunchEditor(launch, trace, kernels, facts).edits()
    if last := next(reversed(launches.values()), None):
        yield from _of_the_results(trace, last.line or 1)
    yield from _of_torch_steps(trace)


class _LaunchEditor:
    """Each edit changes every launch of this kernel from this line."""

    def __init__(self, launch: Launch, trace: Trace, kernels: Kernels, facts: Facts) -> None:
        self._launch, self._trace, self._kernels, self._facts = launch, trace, kernels, facts
        self._name, self._program = kernels[launch].name, kernels[launch].program
        self._parameters = self._program.module.parameters

    def edits(self) -> Iterator[HostEdit]:
        yield from self._of_the_grid()
        yield from self._of_the_numbers()
        yield from self._of_the_strides()
        yield from self._of_the_tensors()
        yield from self._swaps()
        yield from self._of_the_blocks()

    def _is_alike(self, step: object, kernels: Kernels) -> bool:
        return isinstance(step, Launch) and (step.line, kernels[step].name) == (self._launch.line, self._name)

    def _repair(self, change: HostChange, cost: float, *positions: int) -> Repair:
        users = outline_of(self._program).users
        uses = (op.line for at in positions for op in users[self._parameters.arguments[at]] if op.line)
        return Repair(
            change=change,
            cost=cost,
            line=self._launch.line or 1,
            kernel=self._name,
            parameters=[self._parameters.names[at] for at in positions],
            uses=sorted(set(uses))[:32],
        )

    def _edit(
        self, repair: Repair, update: Callable[[Launch, Trace, Facts, Kernels], dict[str, Any]]
    ) -> HostEdit:
        def apply(trace: Trace, facts: Facts, kernels: Kernels) -> Trace:
            steps = (
                step.model_copy(update=update(step, trace, facts, kernels))  # type: ignore[arg-type]
                if self._is_alike(step, kernels)
                else step
                for step in trace.steps
            )
            return trace.model_copy(update={"steps": tuple(steps)})

        return HostEdit(repair, apply)

    def _with_arguments(
        self, repair: Repair, new: Callable[[Launch, Trace, Facts], dict[int, Argument]]
    ) -> HostEdit:
        def update(launch: Launch, trace: Trace, facts: Facts, kernels: Kernels) -> dict[str, Any]:
            return {
                "arguments": tuple((dict(enumerate(launch.arguments)) | new(launch, trace, facts)).values())
            }

        return self._edit(repair, update)

    def _of_the_numbers(self) -> Iterator[HostEdit]:
        for at, type_ in enumerate(self._parameters.types):
            if type_.pointer or isinstance(self._launch.arguments[at], Pointer):
                continue
            for cost, number in self._floats(at) if type_.is_float else self._integers(at):
                if number(self._launch, self._facts, self._program) != self._launch.arguments[at]:
                    yield self._with_arguments(
                        self._repair("number", cost, at),
                        lambda launch, _, facts, at=at, number=number: {
                            at: number(launch, facts, self._program)
                        },  # type: ignore[misc]
                    )

    def _of_the_strides(self) -> Iterator[HostEdit]:
        """One tensor's, all together, in the place of another's."""

        def strides(name: str, start: int, launch: Launch, trace: Trace, facts: Facts) -> dict[int, Argument]:
            return dict(enumerate((trace.inputs | trace.outputs)[name].strides, start))

        is_integer = [isinstance(one, int) for one in self._launch.arguments]
        for name, view in itertools.islice((self._trace.inputs | self._trace.outputs).items(), _MOST_TENSORS):
            rank = len(view.strides)
            for start in range(len(is_integer) - rank + 1 if rank > 1 else 0):
                if all(is_integer[start : start + rank]):
                    repair = self._repair("number", 1.2, start)
                    yield self._with_arguments(repair, functools.partial(strides, name, start))

    def _fact(self, name: str, function: Callable[[Any], Any] = lambda value: value) -> Number:
        return lambda launch, facts, program: function(facts[name])

    def _integers(self, at: int) -> Iterator[tuple[float, Number]]:
        yield from ((1.0, self._fact(name)) for name, value in self._facts.items() if isinstance(value, int))
        yield from ((1.5, lambda launch, *_, by=by: launch.arguments[at] + by) for by in (1, -1))
        yield from ((1.4, lambda launch, *_, axis=axis: launch.grid[axis]) for axis in range(2))
        yield from ((1.6, count) for count in self._counts() if count not in self._sizes)

    def _floats(self, at: int) -> Iterator[tuple[float, Number]]:
        for name, value in self._facts.items():
            if isinstance(value, float):
                yield 1.0, self._fact(name)
                yield 1.6, self._fact(name, lambda x: 1 / x if x else x)
                yield 1.6, self._fact(name, lambda x: 1 - x)
                yield 1.6, self._fact(name, lambda x: 1 / (1 - x) if x != 1 else x)
                yield 1.6, self._fact(name, lambda x: x * math.log2(math.e))
            elif name.startswith("size"):
                yield from (
                    (1.4, self._fact(name, functools.partial(pow, exp=one))) for one in (1.0, -1, -0.5)
                )

    @functools.cached_property
    def _sizes(self) -> list[Number]:
        return [self._fact(name) for name in self._facts if name.startswith("size")]

    def _counts(self) -> Iterator[Number]:
        """How many programs, or blocks, some size may take."""
        yield from self._sizes
        sizes = outline_of(self._program).sizes
        for size, block in itertools.product(
            self._sizes, {lanes: name for name, lanes in sizes.items()}.values()
        ):
            yield functools.partial(_blocks_in, size, block)

    def _of_the_grid(self) -> Iterator[HostEdit]:
        def with_grid(cost: float, new: Callable[[Launch, Facts, Program], dict[int, int]]) -> HostEdit:
            def update(launch: Launch, trace: Trace, facts: Facts, kernels: Kernels) -> dict[str, Any]:
                grid = dict(enumerate(launch.grid)) | new(launch, facts, kernels[launch].program)
                # Far too many programs can hide a kernel whose blocks overlap.
                elements = max(view.elements for view in (trace.inputs | trace.outputs).values())
                enough = _SPARE * max(
                    math.prod(launch.grid), elements // kernels[launch].program.widest_tensor
                )
                if math.prod(grid.values()) > min(max(enough, _rows(trace)), _MOST_PROGRAMS):
                    raise ValueError("too many programs")
                return {"grid": tuple(grid.values())}

            return self._edit(self._repair("grid", cost), update)

        if self._program.flow.walks_with_the_grid:  # a larger grid would only hide that its loop is wrong
            return
        asked = {op.integer("axis") for op in self._program.module.walk() if op.name == "tt.get_program_id"}
        counts = list(self._counts())
        for axis in sorted(asked):
            yield from (with_grid(1.0, lambda *of, n=n, axis=axis: {axis: n(*of)}) for n in counts)
            yield with_grid(1.3, lambda launch, *_, axis=axis: {axis: launch.grid[axis] + 1})
        for a, b in itertools.combinations(range(max(asked, default=0) + 1), 2):
            yield with_grid(0.95, lambda launch, *_, a=a, b=b: {a: launch.grid[b], b: launch.grid[a]})
        for one, other in itertools.product(counts, counts):
            if asked == {0} and counts.index(one) < counts.index(other):
                yield with_grid(2.0, lambda *of, m=one, n=other: {0: m(*of) * n(*of)})
            elif {0, 1} <= asked:
                yield with_grid(2.0, lambda *of, m=one, n=other: {0: m(*of), 1: n(*of)})

    def _of_the_tensors(self) -> Iterator[HostEdit]:
        for at, given in enumerate(self._launch.arguments):
            if not isinstance(given, Pointer):
                continue
            for name, other in _tensors(self._trace).items():
                if other != given:
                    yield self._with_arguments(
                        self._repair("tensor", 1.2, at),
                        lambda launch, trace, _, at=at, name=name: {at: _tensors(trace)[name]},  # type: ignore[arg-type, misc]
                    )
            is_input = any(view.buffer == given.buffer for view in self._trace.inputs.values())
            if at in self._program.flow.effects.reads and not is_input:
                for contents in ("00", "000080ff"):  # zeros, and minus infinity
                    yield HostEdit(
                        self._repair("fill", 0.9, at), functools.partial(self._filled, at, contents)
                    )

    def _filled(self, at: int, contents: str, trace: Trace, facts: Facts, kernels: Kernels) -> Trace:
        given = (step.arguments[at] for step in trace.launches if self._is_alike(step, kernels))
        numbers = {one.buffer for one in given if isinstance(one, Pointer)}
        buffers = {n: trace.buffers[n].model_copy(update={"contents": contents}) for n in numbers}
        if any(buffer.nbytes % (len(contents) // 2) for buffer in buffers.values()):
            raise ValueError("the contents do not divide the buffer")
        is_fill = (
            isinstance(one, TorchStep) and not one.sources and numbers >= set(one.buffers)
            for one in trace.steps
        )
        steps = tuple(step for step, dropped in zip(trace.steps, is_fill, strict=True) if not dropped)
        return trace.model_copy(update={"buffers": trace.buffers | buffers, "steps": steps})

    def _swaps(self) -> Iterator[HostEdit]:
        types, given = self._parameters.types, self._launch.arguments
        for a, b in itertools.combinations(range(len(types)), 2):
            if types[a] == types[b] and given[a] != given[b] and not types[a].tile:
                yield self._with_arguments(
                    self._repair("swap", 0.9, a, b),
                    lambda launch, *_, a=a, b=b: {a: launch.arguments[b], b: launch.arguments[a]},
                )

    def _of_the_blocks(self) -> Iterator[HostEdit]:
        outline = outline_of(self._program)
        ranges = {op.type.lanes: op for op in reversed(outline.site_of) if op.name == "tt.make_range"}
        # Where the kernel moves on by a block, any size should do, and one that holds all would only hide its fault.
        fixed = [op for lanes, op in ranges.items() if not outline.moves_by(lanes)]
        for op, size in itertools.product(fixed, self._sizes):
            repair = self._repair("block", 1.3).model_copy(update={"uses": [op.line]})
            yield self._edit(repair, functools.partial(_with_a_block_for, op, size))


def _rows(trace: Trace) -> int:
    views = (trace.inputs | trace.outputs).values()
    return max((view.elements // max(1, view.shape[-1]) for view in views if view.shape), default=1)


def _blocks_in(size: Number, block: str, launch: Launch, facts: Facts, program: Program) -> int:
    return math.ceil(int(size(launch, facts, program)) / outline_of(program).sizes.get(block, 1))


def _with_a_block_for(
    arange: Operation, size: Number, launch: Launch, trace: Trace, facts: Facts, kernels: Kernels
) -> dict[str, Any]:
    program = kernels[launch].program
    old = outline_of(program).sizes.get(f"lanes {arange.line}:{arange.column}")
    new = 1 << (size(launch, facts, program) - 1).bit_length()
    if old is None or new <= old:  # Triton folds a block of one lane away
        return {}
    if math.ceil(size(launch, facts, program) / old) in launch.grid:
        raise ValueError("the grid has a program for each block")
    if new * program.widest_tensor // old > _WIDEST_BLOCK:
        raise ValueError("too wide a block")
    return {"kernel": kernels.with_block(launch, old, new)}


def _tensors(trace: Trace) -> dict[object, Pointer]:
    """By names that hold at every case."""
    found: dict[object, Pointer] = {}
    for launch in {launch.line: launch for launch in trace.launches}.values():
        found |= {
            (launch.line, at): one for at, one in enumerate(launch.arguments) if isinstance(one, Pointer)
        }
    views = trace.inputs | trace.outputs
    named: dict[object, Pointer] = {
        n: Pointer(buffer=v.buffer, offset=v.start_bytes) for n, v in views.items()
    }
    return named | {name: one for name, one in found.items() if one not in named.values()}


def _of_the_results(trace: Trace, line: int) -> Iterator[HostEdit]:
    def swapped(a: str, b: str, trace: Trace, facts: Facts, kernels: Kernels) -> Trace:
        if a not in trace.outputs and b not in trace.outputs:
            return trace
        return trace.model_copy(
            update={"outputs": trace.outputs | {a: trace.outputs[b], b: trace.outputs[a]}}
        )

    for (a, one), (b, other) in itertools.combinations(itertools.islice(trace.outputs.items(), 8), 2):
        if one.shape == other.shape:
            repair = Repair(change="results", cost=1.0, line=line, parameters=[a, b])
            yield HostEdit(repair, functools.partial(swapped, a, b))


def _of_torch_steps(trace: Trace) -> Iterator[HostEdit]:
    def changed(
        step: TorchStep, update: dict[str, Any], trace: Trace, facts: Facts, kernels: Kernels
    ) -> Trace:
        def is_alike(one: object) -> bool:
            return isinstance(one, TorchStep) and (one.line, one.operation) == (step.line, step.operation)

        steps = (one.model_copy(update=update) if is_alike(one) else one for one in trace.steps)
        return trace.model_copy(update={"steps": tuple(steps)})

    kin = {
        "mean": ["sum"],
        "sum": ["mean"],
        "amax": ["amin"],
        "add": ["sub"],
        "sub": ["add"],
        "mul": ["div"],
        "div": ["mul"],
    }
    overloads = {("sum", "dim"): "dim_IntList", ("mean", "dim_IntList"): "dim"}
    steps = {(one.line, one.operation): one for one in trace.steps if isinstance(one, TorchStep) and one.line}
    for step in itertools.islice(steps.values(), 64):
        for other in kin.get(step.operation, ()):
            update = {"operation": other, "overload": overloads.get((other, step.overload), step.overload)}
            repair = Repair(change="torch-step", cost=1.0, line=step.line or 1)
            yield HostEdit(repair, functools.partial(changed, step, update))
