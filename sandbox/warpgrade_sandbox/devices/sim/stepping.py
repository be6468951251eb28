"""Runs a kernel that may wait a stretch at a time, so that its programs can be stopped and resumed.

Only the branches, loops and calls around a waiting loop are taken apart here. Programs that disagree at
one of them part for good, since neither side may wait for the other to come back.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from warpgrade_sandbox.devices.sim.frame import Frame
from warpgrade_sandbox.devices.sim.values import Array
from warpgrade_sandbox.kernels.ir.model import Block, Module, Operation

Stretch = Callable[[Frame], None]


@dataclass(frozen=True, eq=False, slots=True)
class Place:
    """An operation, and that of the branch, loop or call that it lies in. Each entry makes a new one."""

    block: Block
    index: int = 0
    outer: "Place | None" = None

    @property
    def operation(self) -> Operation:
        return self.block.operations[self.index]


# Programs in step, and what they run next.
Cohort = tuple[Frame, Place]
# Where to go, the values to set there, and the values to set them from.
_Jump = tuple[Place, Sequence[int], Sequence[int]]


class Stepper:
    def __init__(
        self, module: Module, stops: Collection[Operation], plan: Callable[[Block, int, int], Stretch]
    ) -> None:
        self._module, self._stops, self._plan = module, stops, plan
        self._stretches: dict[tuple[Block, int], tuple[Stretch, int]] = {}

    def advance(self, frame: Frame, place: Place) -> list[Cohort]:
        """Gives no cohort at the kernel's end, and two where the programs part."""
        block, start, outer = place.block, place.index, place.outer
        if (block, start) not in self._stretches:
            last = len(block.operations) - 1
            end = next((at for at in range(start, last) if block.operations[at] in self._stops), last)
            self._stretches[block, start] = self._plan(block, start, end), end
        stretch, end = self._stretches[block, start]
        stretch(frame)
        here = Place(block, end, outer)
        op = here.operation
        match op.name:
            case "scf.if":
                then, otherwise = (_enter(r[0], here, ()) if r else _leave(here, ()) for r in op.regions)
                return _fork(frame, frame[op.operands[0]], then, otherwise)
            case "scf.for":
                return _iterate(frame, here, frame[op.operands[0]], op.operands[3:])
            case "scf.while":
                return [_jump(frame, _enter(op.regions[0][0], here, op.operands))]
            case "tt.call":
                return [_jump(frame, _enter(self._module.callee(op).regions[0][0], here, op.operands))]
            case "cf.br" | "cf.cond_br":
                ways = zip(op.successors, op.branch_operands(), strict=True)
                jumps = [_enter(successor, outer, passed) for successor, passed in ways]
                return _fork(frame, frame[op.operands[0]], *jumps) if jumps[1:] else [_jump(frame, jumps[0])]
        return _end_block(frame, op, outer) if outer else []


def _end_block(frame: Frame, last: Operation, outer: Place) -> list[Cohort]:
    parent = outer.operation
    if last.name == "scf.condition":
        going, *passed = last.operands
        return _fork(frame, frame[going], _enter(parent.regions[1][0], outer, passed), _leave(outer, passed))
    if parent.name == "scf.while":
        return [_jump(frame, _enter(parent.regions[0][0], outer, last.operands))]
    if parent.name == "scf.for":
        index = frame[parent.regions[0][0].arguments[0]] + frame[parent.operands[2]]
        return _iterate(frame, outer, index, last.operands)
    return [_jump(frame, _leave(outer, last.operands))]


def _iterate(frame: Frame, loop: Place, index: Array, carried: Sequence[int]) -> list[Cohort]:
    body, end = loop.operation.regions[0][0], frame[loop.operation.operands[1]]
    counter, *variables = body.arguments
    # The counter is set last, since it may itself be carried.
    frame.update(zip(variables, [frame[number] for number in carried], strict=True))
    frame[counter] = index
    return _fork(frame, index < end, (Place(body, 0, loop), (), ()), _leave(loop, variables))


def _enter(block: Block, outer: Place | None, passed: Sequence[int]) -> _Jump:
    return Place(block, 0, outer), block.arguments, passed


def _leave(place: Place, passed: Sequence[int]) -> _Jump:
    return Place(place.block, place.index + 1, place.outer), place.operation.results, passed


def _jump(frame: Frame, jump: _Jump) -> Cohort:
    place, targets, sources = jump
    frame.update(zip(targets, [frame[number] for number in sources], strict=True))
    return frame, place


def _fork(frame: Frame, condition: Array, taken: _Jump, not_taken: _Jump) -> list[Cohort]:
    count = np.count_nonzero(condition)
    if count in (0, len(condition)):
        return [_jump(frame, taken if count else not_taken)]
    sides = ((condition, taken), (~condition, not_taken))
    return [_jump(frame.part(np.flatnonzero(rows)), jump) for rows, jump in sides]
