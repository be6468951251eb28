"""Loads, stores and atomics."""

from collections.abc import Callable

import numpy as np

from warpgrade_sandbox.devices.sim import races
from warpgrade_sandbox.devices.sim.arithmetic import ELEMENTWISE
from warpgrade_sandbox.devices.sim.frame import Frame, Planner, Step, operation
from warpgrade_sandbox.devices.sim.memory import Access, accesses
from warpgrade_sandbox.devices.sim.values import DTYPES, Array, Pointers, from_bits, narrow, spread, to_bits
from warpgrade_sandbox.kernels.ir.model import Operation

# By the number of tt.atomic_rmw's operation.
_UPDATES: dict[int, Callable[..., Array]] = {
    **{
        number: ELEMENTWISE[f"arith.{name}"]
        for number, name in enumerate(
            ("andi", "ori", "xori", "addi", "addf", "maxsi", "minsi", "maxui", "minui"), start=1
        )
    },
    10: lambda old, new: new,
}


def _live(op: Operation, frame: Frame, access: Access, values: Array) -> Array:
    count = len(frame.programs)
    picked: Array = spread(values, op.signature.arguments[0].shape, count).reshape(count, -1)[access.lanes]
    return picked


@operation("tt.load")
def _load(op: Operation, planner: Planner) -> Step:
    element, shape, dtype = op.type.element, op.type.shape, DTYPES[op.type.element]

    def step(
        frame: Frame, pointers: Pointers, mask: Array | None = None, other: Array | None = None
    ) -> tuple[Array]:
        count = len(frame.programs)
        result = np.empty((count, *shape), dtype)
        if mask is not None:
            result[...] = 0 if other is None else other  # as in the compiled code
        for access in accesses(op, frame, pointers, mask):
            binding = access.binding
            if binding.history:
                races.before_load(op, frame.run, access, binding.history)
            bits = access.read(binding.address.allocation.as_bits(access.width))
            result.reshape(count, -1)[access.lanes] = from_bits(bits, element)
            binding.address.allocation.loaded_bytes += bits.nbytes
            binding.address.allocation.lane_bytes += result.size * access.width
        return (result,)

    return step


@operation("tt.store")
def _store(op: Operation, planner: Planner) -> Step:
    element = op.signature.arguments[0].element

    def step(frame: Frame, pointers: Pointers, values: Array, mask: Array | None = None) -> tuple[()]:
        for access in accesses(op, frame, pointers, mask):
            binding, bits = access.binding, to_bits(_live(op, frame, access, values), element)
            if binding.history:
                races.before_store(op, frame.run, access, binding.history, bits)
            access.write(binding.address.allocation.as_bits(access.width), bits)
            binding.address.allocation.stored_bytes += bits.nbytes
        return ()

    return step


@operation("tt.atomic_rmw", "tt.atomic_cas")
def _atomic(op: Operation, planner: Planner) -> Step:
    element, is_swap = op.type.element, op.name == "tt.atomic_cas"

    def swap(old: Array, expected: Array, new: Array) -> Array:
        return np.where(to_bits(old, element) == to_bits(expected, element), new, old)

    update = swap if is_swap else _UPDATES[op.integer("atomic_rmw_op")]

    def step(frame: Frame, pointers: Pointers, *operands: Array) -> tuple[Array]:
        mask = operands[1] if len(operands) > 1 and not is_swap else None
        result = np.zeros((len(frame.programs), *op.type.shape), DTYPES[element])
        for access in accesses(op, frame, pointers, mask):
            if access.binding.history:
                races.before_atomic(op, frame.run, access, access.binding.history)
            allocation = access.binding.address.allocation
            memory, elements = allocation.as_bits(access.width), access.elements()
            values = [_live(op, frame, access, array).reshape(-1) for array in operands[: 1 + is_swap]]
            before = np.empty(elements.size, result.dtype)
            for turn in _turns(elements.reshape(-1)):
                places = elements.flat[turn]
                before[turn] = from_bits(memory[places], element)
                after = update(before[turn], *(array[turn] for array in values))
                memory[places] = to_bits(narrow(after, element), element)
            result.reshape(len(result), -1)[access.lanes] = before.reshape(elements.shape)
            allocation.lane_bytes += result.size * access.width
            allocation.loaded_bytes += elements.size * access.width
            allocation.stored_bytes += elements.size * access.width
        return (result,)

    return step


def _turns(elements: Array) -> list[Array]:
    """Splits lanes into turns, in none of which two touch the same element."""
    order = np.argsort(elements, kind="stable")
    place_in_line = np.arange(len(order)) - np.searchsorted(elements[order], elements[order])
    by_turn = order[np.argsort(place_in_line, kind="stable")]
    return np.split(by_turn, np.cumsum(np.bincount(place_in_line))[:-1])
