"""Follows the addresses of one program, with no memory and for one turn of each loop.

So it costs the same at any size. A value that comes from memory is unknown, as is all that is made of it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from warpgrade_sandbox.devices.sim import executor  # noqa: F401  (it registers the operations)
from warpgrade_sandbox.devices.sim.frame import BUILDERS, Frame, Routine, Run
from warpgrade_sandbox.devices.sim.values import Array, Pointers, Value, from_python, spread
from warpgrade_sandbox.devices.work import Address, BoundLaunch, Watch
from warpgrade_sandbox.kernels.ir.dataflow import READS, WRITES
from warpgrade_sandbox.kernels.ir.model import Block, Operation

_MASK_OPERAND = {"tt.load": 1, "tt.store": 2, "tt.atomic_rmw": 2, "tt.atomic_cas": 3}
_CONTROL_OPERANDS = {"scf.for": 3, "scf.if": 1, "scf.condition": 1, "cf.cond_br": 1}
_NEED_MEMORY = frozenset((*READS, "tt.make_tensor_descriptor", "tt.ptr_to_int", "tt.int_to_ptr"))
_MOST_VISITS = 20_000  # calls within calls can multiply them


@dataclass(frozen=True)
class Visit:
    turns: int | None  # None where the data or a `while` decide
    loop: Operation | None  # the innermost
    addresses: Array | None  # of the live lanes, in bytes from the start of their allocation


def follow(launch: BoundLaunch, watched: Iterable[Operation]) -> dict[Operation, Visit]:
    """The first visit of the grid's middle program to each of these operations that it reaches."""
    follower = _Follower(launch, set(watched))
    with np.errstate(all="ignore"):
        follower.walk(follower.flow.module.entry.regions[0], follower.arguments, 1, None)
    return follower.visits


class _Follower:
    def __init__(self, launch: BoundLaunch, watched: set[Operation]) -> None:
        self.flow, self._watched = launch.kernel.program.flow, watched
        self.visits: dict[Operation, Visit] = {}
        x, y, z = launch.grid
        middle = (x - 1) // 2 + x * ((y - 1) // 2 + y * ((z - 1) // 2))
        self._frame = Frame(Run(launch, Watch(), {}, x * y * z), np.array([middle]))
        self.arguments = [
            Pointers(np.array([position]), np.array([argument.offset]), np.zeros(1, np.int64))
            if isinstance(argument, Address)
            else from_python([argument], type_.element)
            for position, (argument, type_) in enumerate(
                zip(launch.arguments, launch.kernel.program.types, strict=True)
            )
        ]
        self._needed, self._visits_left = self._behind_addresses(), _MOST_VISITS

    def routine(self, region: list[Block]) -> Routine:
        raise AssertionError("An operation with a region is never built.")

    def _behind_addresses(self) -> set[int]:
        waiting = []
        for op in self.flow.module.walk():
            if op.name in _MASK_OPERAND:
                waiting += [op.operands[0], *op.operands[_MASK_OPERAND[op.name] :][:1]]
            waiting += op.operands[: _CONTROL_OPERANDS.get(op.name, 0)]
        needed = set()
        while waiting:
            if (value := waiting.pop()) not in needed:
                needed.add(value)
                waiting += self.flow.sources(value)
        return needed

    def walk(
        self, region: list[Block], arguments: Sequence[Value], turns: int | None, loop: Operation | None
    ) -> list[Value]:
        """Returns what the region yields. None stands for an unknown value."""
        frame, yielded = self._frame, []
        reached = {region[0]: arguments} if region else {}
        for block in (block for block in region if block in reached):
            frame.update(zip(block.arguments, reached[block], strict=True))
            *body, last = block.operations
            for op in body:
                self._visits_left -= 1
                results = self._perform(op, turns, loop) if self._visits_left > 0 else ()
                frame.update(zip(op.results, results or [None] * len(op.results), strict=True))
            if not last.successors:
                yielded.append([frame.get(value) for value in last.operands])
                continue
            jumps = list(zip(last.successors, last.branch_operands(), strict=True))
            if len(jumps) == 2 and (condition := frame.get(last.operands[0])) is not None:
                jumps = [jumps[0 if condition.item() else 1]]
            for successor, passed in jumps:
                reached[successor] = [None if successor in reached else frame.get(one) for one in passed]
        return yielded[0] if len(yielded) == 1 else []

    def _perform(self, op: Operation, turns: int | None, loop: Operation | None) -> Sequence[Value]:
        """Its results, or none if they are unknown."""
        operands = [self._frame.get(value) for value in op.operands]
        if op in self._watched and op not in self.visits:
            self.visits[op] = Visit(turns, loop, _addresses(op, operands))
        match op.name:
            case "scf.for":
                trips = _trips(*operands[:3])
                if trips == 0:
                    return operands[3:]
                return self.walk(
                    op.regions[0], [operands[0], *operands[3:]], turns and trips and turns * trips, op
                )
            case "scf.while":
                passed = self.walk(op.regions[0], operands, None, op)[1:]
                self.walk(op.regions[1], passed, None, op)
                return ()
            case "scf.if" if operands[0] is not None:
                return self.walk(op.regions[0 if operands[0].item() else 1], (), turns, loop)
            case "scf.if":
                for region in op.regions:
                    self.walk(region, (), None, loop)
                return ()
            case "tt.call":
                return self.walk(self.flow.module.callee(op).regions[0], operands, turns, loop)
        is_unknown = op.regions or op.name in _NEED_MEMORY or op.name in WRITES
        if is_unknown or self._needed.isdisjoint(op.results) or any(one is None for one in operands):
            return ()
        return BUILDERS[op.name](op, self)(self._frame, *operands)


def _trips(start: Value, end: Value, stride: Value) -> int | None:
    if start is None or end is None or stride is None or stride.item() <= 0:
        return None
    return max(0, -((start.item() - end.item()) // stride.item()))


def _addresses(op: Operation, operands: list[Value]) -> Array | None:
    if op.name not in _MASK_OPERAND:
        return None
    pointers, masks = operands[0], operands[_MASK_OPERAND[op.name] :][:1]
    if pointers is None or pointers.argument.size > 1 or any(mask is None for mask in masks):
        return None
    shape = op.signature.arguments[0].shape
    addresses = spread(pointers.base + pointers.lanes, shape)
    return addresses[spread(masks[0], shape)] if masks else addresses.reshape(-1)
