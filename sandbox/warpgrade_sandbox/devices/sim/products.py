"""`tl.dot` and `tl.dot_scaled`."""

import numpy as np

from warpgrade_sandbox.devices.sim.frame import Frame, Planner, Step, operation
from warpgrade_sandbox.devices.sim.through_torch import converted
from warpgrade_sandbox.devices.sim.values import Array, narrow, spread, unsigned
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.ir.model import Operation, Type

# tt.dot's input precisions. The others, tf32x3 and bf16x6, are as good as float32.
_TF32, _IEEE, _BF16_X3 = 0, 2, 3
_FIRST_CAPABILITY_WITH_TF32 = 80
_E2M1 = 4  # the one format of tt.dot_scaled that has no type of its own: two to a byte
_E2M1_VALUES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)
_SCALE_NAN = 255
_CACHED_LANES = 1 << 15  # so many float64 stay in the processor's cache, beside the operands


def _in_tf32(array: Array) -> Array:
    """Tensor cores ignore the low 13 bits."""
    return (array.view(np.int32) & ~0x1FFF).view(np.float32)


def _product(a: Array, b: Array) -> Array:
    """On a GPU, equal rows give equal results, so lanes that are folded onto one address do not race.

    BLAS adds in an order that depends on the place in the tile. Rounding from float64 hides that.
    """
    programs = max(len(a), len(b))
    product = np.empty((programs, *a.shape[1:-1], b.shape[-1]), a.dtype)
    at_once = max(1, _CACHED_LANES // max(a[0].size, b[0].size, product[0].size))
    for start in range(0, programs, at_once):
        some = slice(start, start + at_once)
        left, right = (np.ascontiguousarray(x[some] if len(x) > 1 else x, np.float64) for x in (a, b))
        product[some] = left @ right
    return product


def _in_three_bf16_products(a: Array, b: Array) -> Array:
    a_high, b_high = narrow(a, "bf16"), narrow(b, "bf16")
    corrections = _product(narrow(a - a_high, "bf16"), b_high) + _product(a_high, narrow(b - b_high, "bf16"))
    product: Array = _product(a_high, b_high) + np.where(np.isnan(corrections), 0, corrections)
    return product


def _precision_of(dot: Operation) -> int:
    is_float32 = dot.signature.arguments[0].element == "f32"
    return int(dot.properties.get("inputPrecision", _IEEE)) if is_float32 else _IEEE


def asks_for_tf32(dot: Operation) -> bool:
    return _precision_of(dot) == _TF32


@operation("tt.dot")
def _dot(op: Operation, planner: Planner) -> Step:
    left, right, _ = op.signature.arguments
    working = np.dtype(np.float64 if left.element == "f64" or not left.is_float else np.float32)
    precision = _precision_of(op)
    multiply = _in_three_bf16_products if precision == _BF16_X3 else _product

    def step(frame: Frame, a: Array, b: Array, accumulator: Array) -> tuple[Array]:
        if precision == _TF32 and frame.run.launch.kernel.card.capability >= _FIRST_CAPABILITY_WITH_TF32:
            a, b = _in_tf32(a), _in_tf32(b)
        a, b = spread(converted(a, working), left.shape), spread(converted(b, working), right.shape)
        return (narrow(multiply(a, b) + accumulator, op.type.element),)

    return step


class _ScaledOperand:
    """One side of `tt.dot_scaled`, seen with K as its last axis, as its scales are."""

    def __init__(self, op: Operation, side: int) -> None:
        types, properties = op.signature.arguments, op.properties
        self._type, self._is_right = types[side], side == 1
        self._is_e2m1 = op.integer(("a_elem_type", "b_elem_type")[side]) == _E2M1
        self._packed_axis = -1 if properties.get(("lhs_k_pack", "rhs_k_pack")[side], True) else -2
        self._propagates_nan = not properties.get("fastMath")
        # With no hardware for it, Triton multiplies by the scales in a 16-bit type.
        self._element = "f16" if "f16" in (types[0].element, types[1].element) else "bf16"
        has_scale = properties["operandSegmentSizes"].items[3:]
        self._scale_at = 3 + side * has_scale[0] if has_scale[side] else None
        self._scale = None if self._scale_at is None else types[self._scale_at]

        self.shape = list(self._type.shape)
        if self._is_right:
            self.shape[-2:] = self.shape[-2:][::-1]
        if len(self.shape) < 2 or (self._is_e2m1 and self._type.element != "i8"):
            raise _mismatch(op)
        self.shape[self._packed_axis] *= 1 + self._is_e2m1
        if self._scale and not self._fits(self._scale):
            raise _mismatch(op)

    def _fits(self, scale: Type) -> bool:
        return list(scale.shape[:-1]) == self.shape[:-1] and self.shape[-1] % scale.shape[-1] == 0

    def decode(self, operands: tuple[Array, ...]) -> Array:
        values = spread(operands[self._is_right], self._type.shape)
        values = values.swapaxes(-1, -2) if self._is_right else values
        if self._is_e2m1:
            halves = np.stack([unsigned(values) & 15, unsigned(values) >> 4], self._packed_axis)
            values = _E2M1_VALUES[halves.reshape(-1, *self.shape)]
        if self._scale and self._scale_at:
            scales = spread(operands[self._scale_at], self._scale.shape)
            if not self._scale.is_float:  # a bare exponent
                powers = (unsigned(scales).astype(np.int32) << 23).view(np.float32)
                scales = np.where(self._propagates_nan & (unsigned(scales) == _SCALE_NAN), np.nan, powers)
            each = np.repeat(narrow(scales, self._element), self.shape[-1] // scales.shape[-1], -1)
            values = narrow(values.astype(np.float32) * each, self._element)
        return values.astype(np.float32)


def _mismatch(op: Operation) -> Fault:
    return Fault("kernel-compile-error", "The operands and scales of tl.dot_scaled do not match.", op.line)


@operation("tt.dot_scaled")
def _dot_scaled(op: Operation, planner: Planner) -> Step:
    left, right = _ScaledOperand(op, 0), _ScaledOperand(op, 1)
    (*batch, rows, depth), (*other_batch, columns, other_depth) = left.shape, right.shape
    if (batch, depth) != (other_batch, other_depth) or op.type.shape != (*batch, rows, columns):
        raise _mismatch(op)

    def step(frame: Frame, *operands: Array) -> tuple[Array]:
        product = _product(left.decode(operands), right.decode(operands).swapaxes(-1, -2))
        return (narrow(product + operands[2], op.type.element),)

    return step
