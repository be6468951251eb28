"""Operations that work lane by lane. To add one, add a row here and its name to the allow-list."""

from collections.abc import Callable

import numpy as np
import torch

from warpgrade_sandbox.devices.sim.frame import Planner, Step, operation
from warpgrade_sandbox.devices.sim.through_torch import converted, from_numpy, unwatched
from warpgrade_sandbox.devices.sim.values import (
    DTYPES,
    Array,
    Value,
    constant,
    narrow,
    signed,
    transform,
    unsigned,
)
from warpgrade_sandbox.kernels.ir.model import Operation

Function = Callable[..., Array]


def on(view: Callable[[Array], Array], function: Function) -> Function:
    return lambda *arrays: function(*map(view, arrays))


def in_float64(function: Function) -> Function:
    return on(lambda array: array.astype(np.float64), function)


def from_torch(function: Callable[[torch.Tensor], torch.Tensor]) -> Function:
    def apply(array: Array) -> Array:
        with unwatched():
            return function(from_numpy(array.astype(np.float64))).numpy()

    return apply


def _divide_towards_zero(a: Array, b: Array) -> Array:
    quotient: Array = (a - np.fmod(a, b)) // b
    return quotient


def multiply_high(a: Array, b: Array) -> Array:
    wide = np.uint64 if a.itemsize <= 4 else object
    high: Array = (unsigned(a).astype(wide) * unsigned(b).astype(wide)) >> (8 * a.itemsize)
    return high.astype(np.uint64)


_fused_multiply_add = in_float64(lambda a, b, c: a * b + c)
_IN_FLOAT32 = (np.add, np.subtract, np.multiply, np.divide)

# Results are wrapped or rounded to the result's type afterwards.
ELEMENTWISE: dict[str, Function] = {
    "arith.addi": on(signed, np.add),
    "arith.subi": on(signed, np.subtract),
    "arith.muli": np.multiply,
    "arith.divsi": on(signed, _divide_towards_zero),
    "arith.divui": on(unsigned, np.floor_divide),
    "arith.remsi": on(signed, np.fmod),
    "arith.remui": on(unsigned, np.fmod),
    "arith.ceildivsi": on(signed, lambda a, b: -(-a // b)),
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.shli": on(unsigned, np.left_shift),
    "arith.shrsi": on(signed, np.right_shift),
    "arith.shrui": on(unsigned, np.right_shift),
    "arith.maxsi": on(signed, np.maximum),
    "arith.maxui": on(unsigned, np.maximum),
    "arith.minsi": on(signed, np.minimum),
    "arith.minui": on(unsigned, np.minimum),
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.negf": np.negative,
    "arith.maxnumf": np.fmax,  # ignores NaN, as tl.max does
    "arith.minnumf": np.fmin,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.extsi": signed,
    "arith.extui": unsigned,
    "arith.trunci": np.asarray,
    "arith.extf": np.asarray,
    "arith.truncf": np.asarray,
    "arith.sitofp": signed,
    "arith.uitofp": unsigned,
    "math.absf": np.abs,
    "math.absi": np.abs,
    "math.ceil": np.ceil,
    "math.floor": np.floor,
    "math.exp": np.exp,
    "math.exp2": np.exp2,
    "math.log": np.log,
    "math.log2": np.log2,
    "math.sin": np.sin,
    "math.cos": np.cos,
    "math.sqrt": np.sqrt,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
    "math.erf": from_torch(torch.erf),
    "math.fma": _fused_multiply_add,
    "tt.approx_divf": np.divide,
    "tt.precise_divf": np.divide,
    "tt.precise_sqrt": np.sqrt,
    "tt.mulhiui": multiply_high,
}

# Only an i1 needs `signed`.
_ON_WIDE_INTEGERS: dict[str, Function] = {"arith.addi": np.add, "arith.subi": np.subtract}

# Indexed by the predicate's number in MLIR.
_ORDERINGS: list[Function] = [np.less, np.less_equal, np.greater, np.greater_equal]
_INTEGER_PREDICATES: list[Function] = [
    np.equal,
    np.not_equal,
    *(on(signed, ordering) for ordering in _ORDERINGS),
    *(on(unsigned, ordering) for ordering in _ORDERINGS),
]
_FLOAT_PREDICATES: list[Function] = [
    lambda a, b: np.zeros_like(a, bool),
    np.equal,
    np.greater,
    np.greater_equal,
    np.less,
    np.less_equal,
    lambda a, b: (a < b) | (a > b),
    lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    lambda a, b: ~((a < b) | (a > b)),
    lambda a, b: ~(a <= b),
    lambda a, b: ~(a < b),
    lambda a, b: ~(a >= b),
    lambda a, b: ~(a > b),
    np.not_equal,
    lambda a, b: np.isnan(a) | np.isnan(b),
    lambda a, b: np.ones_like(a, bool),
]


def _plain_ufunc(op: Operation) -> np.ufunc | None:
    """The operation as one of NumPy's own functions, if that keeps its type."""
    if not isinstance(function := _ON_WIDE_INTEGERS.get(op.name) or ELEMENTWISE.get(op.name), np.ufunc):
        return None
    elements = {type_.element for type_ in (op.type, *op.signature.arguments)}
    return function if len(elements) == 1 and op.type.element in ("f32", "f64", "i32", "i64") else None


def rounding_to(element: str, function: Function) -> Function:
    def in_float32(a: Array, b: Array) -> Array:
        """As NumPy itself computes with float16, but with quicker conversions."""
        wide = function(converted(a, DTYPES["f32"]), converted(b, DTYPES["f32"]))
        return function(a, b) if np.isnan(wide.max()) else converted(wide, DTYPES["f16"])

    if element == "f16" and function in _IN_FLOAT32:
        return in_float32
    return lambda *operands: narrow(function(*operands), element)


def narrowed(function: Function, op: Operation) -> Step:
    rounded = rounding_to(op.type.element, function)
    return lambda frame, *operands: (rounded(*operands),)


@operation(*ELEMENTWISE)
def _elementwise(op: Operation, planner: Planner) -> Step:
    if ufunc := _plain_ufunc(op):  # a loop over scalars spends its time in calls
        return lambda frame, *operands: (ufunc(*operands),)
    return narrowed(ELEMENTWISE[op.name], op)


@operation("arith.cmpi", "arith.cmpf")
def _compare(op: Operation, planner: Planner) -> Step:
    predicates = _INTEGER_PREDICATES if op.name == "arith.cmpi" else _FLOAT_PREDICATES
    return narrowed(predicates[op.integer("predicate")], op)


@operation("tt.clampf")
def _clamp(op: Operation, planner: Planner) -> Step:
    low, high = (np.maximum, np.minimum) if op.integer("propagateNan") else (np.fmax, np.fmin)
    return narrowed(lambda x, least, most: high(low(x, least), most), op)


@operation("arith.constant")
def _constant(op: Operation, planner: Planner) -> Step:
    results = (constant(op.properties["value"], op.type),)
    return lambda frame: results


@operation("ub.poison")
def _undefined(op: Operation, planner: Planner) -> Step:
    results = (np.zeros((1,) * (1 + len(op.type.shape)), DTYPES[op.type.element]),)
    return lambda frame: results


@operation("arith.select")
def _select(op: Operation, planner: Planner) -> Step:
    # A scalar condition chooses between whole tensors.
    missing_axes = (..., *(None,) * (len(op.type.shape) - len(op.signature.arguments[0].shape)))

    def step(frame: object, condition: Array, chosen: Value, other: Value) -> tuple[Value]:
        if condition.size > 1 and condition.all():  # as a mask is, away from the edge
            return (chosen,)
        where: Function = np.where
        return (transform(lambda a, b: where(condition[missing_axes], a, b), chosen, other),)

    return step
