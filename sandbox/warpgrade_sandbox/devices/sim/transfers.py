"""Loads, stores and atomics."""

import numpy as np

from warpgrade_sandbox.devices.sim import races
from warpgrade_sandbox.devices.sim.atomics import Atomic
from warpgrade_sandbox.devices.sim.frame import Frame, Planner, Step, operation
from warpgrade_sandbox.devices.sim.memory import Access, accesses, plain_scalars, plain_tile
from warpgrade_sandbox.devices.sim.tiles import Tile
from warpgrade_sandbox.devices.sim.values import DTYPES, Array, Pointers, from_bits, spread, to_bits
from warpgrade_sandbox.kernels.ir.model import Operation


def _live(op: Operation, frame: Frame, access: Access, values: Array) -> Array:
    tensor = spread(values, op.signature.arguments[0].shape, len(frame.programs))
    picked: Array = access.by_lane(tensor)[access.lanes]
    return picked


def _padded(tile: Tile, values: Array, shape: tuple[int, ...], other: Array | None) -> Array:
    """A tile's values as a tensor of its own, with `other` in the lanes that are not live."""
    if tile.live is None and tile.shape == shape:
        return values.copy()
    programs = max(len(array) for array in (values, tile.live, other) if array is not None)
    result = np.empty((programs, *shape), values.dtype)
    result[...] = 0 if other is None else other
    np.copyto(result[:, *tile.box], values, where=True if tile.live is None else tile.live)
    return result


@operation("tt.load")
def _load(op: Operation, planner: Planner) -> Step:
    element, shape, dtype = op.type.element, op.type.shape, DTYPES[op.type.element]
    width = op.type.element_bytes

    def step(
        frame: Frame, pointers: Pointers, mask: Array | None = None, other: Array | None = None
    ) -> tuple[Array]:
        if found := plain_tile(frame, pointers, mask, op.type):
            return (_padded(found[0], from_bits(found[1], element), shape, other),)
        result = np.empty((len(frame.programs), *shape), dtype)
        if mask is not None:
            result[...] = 0 if other is None else other  # as in the compiled code
        for access in accesses(op, frame, pointers, mask):
            binding = access.binding
            for check in binding.checks:
                check.before_load(op, frame.run, access)
            bits = access.read(binding.address.allocation.as_bits(access.width))
            access.by_lane(result)[access.lanes] = from_bits(bits, element)
            binding.count("loaded_bytes", access.programs, bits.nbytes)
        return (result,)

    def scalar_step(frame: Frame, pointers: Pointers) -> tuple[Array]:
        bits = plain_scalars(frame, pointers, width)
        return step(frame, pointers) if bits is None else (from_bits(bits, element),)

    return scalar_step if not shape and len(op.operands) == 1 else step


@operation("tt.store")
def _store(op: Operation, planner: Planner) -> Step:
    element = op.signature.arguments[0].element

    def step(frame: Frame, pointers: Pointers, values: Array, mask: Array | None = None) -> tuple[()]:
        for access in accesses(op, frame, pointers, mask):
            binding, bits = access.binding, to_bits(_live(op, frame, access, values), element)
            for check in binding.checks:
                check.before_store(op, frame.run, access, bits)
            access.write(binding.address.allocation.as_bits(access.width), bits)
            races.after_store(op, frame.run, access, bits)
            binding.count("stored_bytes", access.programs, bits.nbytes)
        return ()

    return step


@operation("tt.atomic_rmw", "tt.atomic_cas")
def _atomic(op: Operation, planner: Planner) -> Step:
    element, is_swap, atomic = op.type.element, op.name == "tt.atomic_cas", Atomic(op)

    def step(frame: Frame, pointers: Pointers, *operands: Array) -> tuple[Array]:
        mask = operands[1] if len(operands) > 1 and not is_swap else None
        result = np.zeros((len(frame.programs), *op.type.shape), DTYPES[element])
        for access in accesses(op, frame, pointers, mask):
            binding, elements = access.binding, access.elements()
            memory = binding.address.allocation.as_bits(access.width)
            values = [_live(op, frame, access, array).reshape(-1) for array in operands[: 1 + is_swap]]
            flat = atomic.apply(memory, elements.reshape(-1), values, may_meet=access.window is None)
            before, after = (bits.reshape(elements.shape) for bits in flat)
            for check in binding.checks:
                check.after_update(op, frame.run, access, before, after)
            access.by_lane(result)[access.lanes] = from_bits(before, element)
            binding.count("loaded_bytes", access.programs, before.nbytes)
            binding.count("stored_bytes", access.programs, before.nbytes)
        return (result,)

    return step
