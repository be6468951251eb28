"""Arithmetic on pointers, and their casts to and from integers, which are the host's real addresses."""

from collections.abc import Sequence

import numpy as np

from warpgrade_sandbox.devices.sim import transfers  # noqa: F401  (its builders are wrapped below)
from warpgrade_sandbox.devices.sim.frame import BUILDERS, Builder, Frame, Planner, Run, Step, operation
from warpgrade_sandbox.devices.sim.memory import Binding
from warpgrade_sandbox.devices.sim.tiles import FEW_LANES, separated
from warpgrade_sandbox.devices.sim.values import Array, Pointers, Value, signed, spread
from warpgrade_sandbox.devices.work import Address, Allocation
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.ir.model import Operation

# The "argument" of a pointer made from an integer. Only an access settles which allocation it leads into.
_ABSOLUTE = -1
MASK_OPERAND = {"tt.load": 1, "tt.store": 2, "tt.atomic_rmw": 2, "tt.atomic_cas": None}


@operation("tt.addptr")
def _add_to_pointer(op: Operation, planner: Planner) -> Step:
    width = op.type.element_bytes
    few = 0 if len(op.type.shape) > 1 else FEW_LANES  # a tile's first offsets are few, but are spread later

    def step(frame: Frame, pointers: Pointers, offsets: Array) -> tuple[Pointers]:
        is_varied = offsets.size > max(len(offsets), few) and len(offsets) > 1
        if is_varied and (parts := _parts_of(frame.run, offsets)):
            base, lanes = pointers.base + parts[0] * width, pointers.lanes + parts[1] * width
            return (Pointers(pointers.argument, base, lanes),)
        added = np.multiply(signed(offsets), width, dtype=np.int64)
        if added.size == len(added):
            return (Pointers(pointers.argument, pointers.base + added, pointers.lanes),)
        return (Pointers(pointers.argument, pointers.base, pointers.lanes + added),)

    return step


def _parts_of(run: Run, offsets: Array) -> tuple[Array, Array] | None:
    """Several pointers often take the same offsets, one after the other."""
    if run.last_offsets is None or run.last_offsets[0] is not offsets:
        run.last_offsets = offsets, separated(signed(offsets))
    return run.last_offsets[1]


def addresses(run: Run, pointers: Pointers) -> Array:
    starts = np.zeros(pointers.argument.shape, np.int64)
    for position in np.unique(pointers.argument).tolist():
        starts[pointers.argument == position] = run.bindings[position].address.allocation.address
    total: Array = starts + pointers.base + pointers.lanes
    return total


@operation("tt.ptr_to_int")
def _to_integer(op: Operation, planner: Planner) -> Step:
    return lambda frame, pointers: (addresses(frame.run, pointers),)


@operation("tt.int_to_ptr")
def _from_integer(op: Operation, planner: Planner) -> Step:
    zero = np.zeros((1,) * (1 + len(op.type.shape)), np.int64)

    def step(frame: Frame, integers: Array) -> tuple[Pointers]:
        if _ABSOLUTE not in frame.run.bindings:
            frame.run.bindings[_ABSOLUTE] = Binding("an address", Address(Allocation(0, 0), 0), None)
        parts = (integers, zero) if integers.size == len(integers) else (zero, integers)
        return (Pointers(zero + _ABSOLUTE, *parts),)

    return step


def locate(op: Operation, frame: Frame, pointers: Pointers, mask: Array | None) -> Pointers:
    """The same pointers, with each live one in the allocation that holds its address."""
    is_absolute = pointers.argument == _ABSOLUTE
    wanted, live = np.broadcast_arrays(
        pointers.base + pointers.lanes, is_absolute if mask is None else is_absolute & mask
    )
    if not live.any():
        return pointers
    # Reversed, so that of two bindings of one allocation the first counts, which may have a name.
    held = {binding.address.allocation: at for at, binding in reversed(frame.run.bindings.items())}
    table = sorted((allocation.address, allocation.nbytes, at) for allocation, at in held.items())
    starts, sizes, positions = np.array([row for row in table if row[1] or row[2] == _ABSOLUTE]).T
    rows = np.maximum(np.searchsorted(starts, wanted, "right") - 1, 0)
    lost = live & ((wanted < 0) | (wanted - starts[rows] >= sizes[rows]))
    if lost.any():
        lost = spread(lost, lost.shape[1:], len(frame.programs))
        program = frame.run.describe(int(frame.programs[np.argwhere(lost)[0, 0]]))
        message = f"In {program}, a pointer that was made from an integer leads outside every tensor."
        raise Fault("out-of-bounds", message, op.line)
    found = rows[live]
    if is_absolute.all() and (found == found[0]).all():  # the usual case keeps its parts apart
        argument = np.full((1,) * wanted.ndim, positions[found[0]])
        return Pointers(argument, pointers.base - starts[found[0]], pointers.lanes)
    argument = np.where(live, positions[rows], pointers.argument)
    return Pointers(argument, np.zeros((1,) * wanted.ndim, np.int64), wanted - starts[rows] * live)


def _locating(build: Builder) -> Builder:
    def build_locating(op: Operation, planner: Planner) -> Step:
        access, mask_at = build(op, planner), MASK_OPERAND[op.name]

        def step(frame: Frame, *operands: Value) -> Sequence[Value]:
            mask = operands[mask_at] if mask_at and len(operands) > mask_at else None
            return access(frame, locate(op, frame, operands[0], mask), *operands[1:])

        return step if planner.flow.effects.follows_integers else access

    return build_locating


BUILDERS.update({name: _locating(BUILDERS[name]) for name in MASK_OPERAND})
