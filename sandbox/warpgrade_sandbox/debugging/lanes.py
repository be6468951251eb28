"""Where the lanes of a load, a store or an atomic lead, whether through pointers or a tensor descriptor."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from warpgrade_sandbox.devices.sim import descriptors
from warpgrade_sandbox.devices.sim.frame import Frame
from warpgrade_sandbox.devices.sim.pointers import MASK_OPERAND, locate
from warpgrade_sandbox.devices.sim.values import Array, Pointers, Value, spread
from warpgrade_sandbox.devices.work import Allocation
from warpgrade_sandbox.kernels.ir.dataflow import READS, WRITES
from warpgrade_sandbox.kernels.ir.model import Operation, Type

TRANSFERS = frozenset((*READS, *WRITES))


def written_operand(op: Operation) -> int:
    return {"tt.atomic_cas": 2, "tt.descriptor_scatter": len(op.operands) - 1}.get(op.name, 1)


def moved_type(op: Operation) -> Type:
    return op.type if op.results else op.signature.arguments[written_operand(op)]


@dataclass(frozen=True)
class Lanes:
    """Those that lead into one allocation. Each array starts with the programs' axis, and may be broadcast."""

    allocation: Allocation
    addresses: Array  # in bytes, from its start
    live: Array
    width: int

    @property
    def outside(self) -> Array:
        return self.live & ((self.addresses < 0) | (self.addresses > self.allocation.nbytes - self.width))


def lanes_of(op: Operation, frame: Frame, operands: Sequence[Value]) -> Iterator[Lanes]:
    """Raises the Fault that the operation would, if its lanes lead nowhere."""
    moved = moved_type(op)
    mask: Array | None
    if op.name in MASK_OPERAND:
        at = MASK_OPERAND[op.name]
        mask = operands[at] if at and len(operands) > at else None
        pointers = locate(op, frame, operands[0], mask)
    else:
        skipped = (0,) if op.results else (0, written_operand(op))
        offsets = [one for at, one in enumerate(operands) if at not in skipped]
        pointers, mask, _ = descriptors.Transfer(op, moved).lanes(frame, operands[0], offsets)
    live = np.ones((1,) * (1 + len(moved.shape)), bool) if mask is None else mask
    for allocation, is_its in allocations_of(frame, pointers):
        yield Lanes(allocation, pointers.base + pointers.lanes, live & is_its, moved.element_bytes)


def allocations_of(frame: Frame, pointers: Pointers) -> Iterator[tuple[Allocation, Array]]:
    for position in np.unique(pointers.argument).tolist():
        if position >= 0:
            yield frame.run.bindings[position].address.allocation, pointers.argument == position


def programs_with(flags: Array, frame: Frame) -> Array:
    by_program = np.asarray(flags.reshape(len(flags), -1).any(1))
    found: Array = frame.programs[spread(by_program, (), len(frame.programs))]
    return found
