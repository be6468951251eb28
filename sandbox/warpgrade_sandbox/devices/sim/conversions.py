"""Casts that round or saturate, and those that keep the bits."""

import numpy as np

from warpgrade_sandbox.devices.sim.arithmetic import narrowed
from warpgrade_sandbox.devices.sim.frame import Frame, Planner, Step, operation
from warpgrade_sandbox.devices.sim.rounding import round_float, saturate
from warpgrade_sandbox.devices.sim.values import Array, from_bits, narrow, to_bits
from warpgrade_sandbox.kernels.ir.model import E4M3, E5M2, Operation

_TOWARDS_ZERO = 0
_FIRST_CAPABILITY_WITH_FLOAT8 = 89
_FIRST_CAPABILITY_FROM_FLOAT32 = 90  # older cards go to float8 by way of float16


@operation("arith.fptosi", "arith.fptoui")
def _float_to_integer(op: Operation, planner: Planner) -> Step:
    dtype = f"{'i' if op.name == 'arith.fptosi' else 'u'}{op.type.element_bytes}"
    return narrowed(lambda x: saturate(x, dtype), op)


@operation("tt.bitcast", "arith.bitcast")
def _bitcast(op: Operation, planner: Planner) -> Step:
    source, target = op.signature.arguments[0], op.type
    if not source.pointer and source != target:
        return lambda frame, x: (from_bits(to_bits(x, source.element), target.element),)
    return lambda frame, value: (value,)


@operation("tt.fp_to_fp")
def _between_floats(op: Operation, planner: Planner) -> Step:
    source, target = op.signature.arguments[0].element, op.type.element
    if "rounding" in op.properties and op.integer("rounding") == _TOWARDS_ZERO:
        return lambda frame, x: (_towards_zero(x, target),)
    if target not in (E4M3, E5M2):
        return narrowed(np.asarray, op)

    def step(frame: Frame, x: Array) -> tuple[Array]:
        capability = frame.run.launch.kernel.card.capability
        if source == "f32" and capability < _FIRST_CAPABILITY_FROM_FLOAT32:
            x = _towards_zero(x, "f16")
        if target == E5M2 and capability < _FIRST_CAPABILITY_WITH_FLOAT8:
            # In software, halves go away from zero, and nothing saturates.
            return (((x.astype(np.float16).view(np.int16) + 0x80) & ~0xFF).view(np.float16),)
        return (narrow(x, target),)

    return step


def _towards_zero(array: Array, element: str) -> Array:
    wider = round_float(array, np.float32 if element in ("f32", "bf16") else np.float16, "z")
    return from_bits(to_bits(wider, element), element)  # drops whatever bits are left over
