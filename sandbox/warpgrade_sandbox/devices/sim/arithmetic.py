"""Operations that work lane by lane. To add one, add a row here and its name to the allow-list."""

import math
from collections.abc import Callable

import numpy as np

from warpgrade_sandbox.devices.sim.frame import Planner, Step, operation
from warpgrade_sandbox.devices.sim.values import (
    DTYPES,
    Array,
    Pointers,
    Value,
    constant,
    from_bits,
    narrow,
    signed,
    to_bits,
    transform,
    unsigned,
)
from warpgrade_sandbox.kernels.ir.model import Operation

Function = Callable[..., Array]


def _on(view: Callable[[Array], Array], function: Function) -> Function:
    return lambda *arrays: function(*map(view, arrays))


def _in_float64(function: Function) -> Function:
    return _on(lambda array: array.astype(np.float64), function)


def _from_math(function: Callable[[float], float]) -> Function:
    return np.vectorize(function, otypes=[np.float64])


def _divide_towards_zero(a: Array, b: Array) -> Array:
    quotient: Array = (a - np.fmod(a, b)) // b
    return quotient


def _multiply_high(a: Array, b: Array) -> Array:
    wide = np.uint64 if a.itemsize <= 4 else object
    high: Array = (unsigned(a).astype(wide) * unsigned(b).astype(wide)) >> (8 * a.itemsize)
    return high.astype(np.uint64)


_fused_multiply_add = _in_float64(lambda a, b, c: a * b + c)

# Results are wrapped or rounded to the result's type afterwards.
ELEMENTWISE: dict[str, Function] = {
    "arith.addi": _on(signed, np.add),
    "arith.subi": _on(signed, np.subtract),
    "arith.muli": np.multiply,
    "arith.divsi": _on(signed, _divide_towards_zero),
    "arith.divui": _on(unsigned, np.floor_divide),
    "arith.remsi": _on(signed, np.fmod),
    "arith.remui": _on(unsigned, np.fmod),
    "arith.ceildivsi": _on(signed, lambda a, b: -(-a // b)),
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.shli": _on(unsigned, np.left_shift),
    "arith.shrsi": _on(signed, np.right_shift),
    "arith.shrui": _on(unsigned, np.right_shift),
    "arith.maxsi": _on(signed, np.maximum),
    "arith.maxui": _on(unsigned, np.maximum),
    "arith.minsi": _on(signed, np.minimum),
    "arith.minui": _on(unsigned, np.minimum),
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
    "math.erf": _from_math(math.erf),
    "math.fma": _fused_multiply_add,
    "tt.precise_divf": np.divide,
    "tt.precise_sqrt": np.sqrt,
    "tt.mulhiui": _multiply_high,
}

_BOTH_PRECISIONS: dict[str, Function] = {
    **{name: ELEMENTWISE[f"math.{name}"] for name in ("erf", "rsqrt", "fma")},
    **{
        name: getattr(np, name)
        for name in """exp exp2 expm1 log log2 log10 log1p pow sqrt cbrt hypot sin cos tan asin acos atan
        atan2 sinh cosh tanh asinh acosh atanh fabs floor ceil trunc rint fmod copysign""".split()  # noqa: SIM905
    },
    "exp10": _in_float64(lambda x: 10**x),
    "powi": _in_float64(np.pow),
    "erfc": _from_math(math.erfc),
    "nearbyint": np.rint,
    "round": lambda x: np.trunc(x) + np.trunc(2 * (x - np.trunc(x))),  # halves go away from zero
}
# All four directions round to nearest here, which is within one unit in the last place.
_ROUNDED: dict[str, Function] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
}
_LIBDEVICE: dict[str, Function] = {
    **{name + suffix: function for name, function in _BOTH_PRECISIONS.items() for suffix in ("", "f")},
    **{f"{p}{name}_r{to}": function for name, function in _ROUNDED.items() for p in "fd" for to in "nzdu"},
    **{
        f"fast_{name}f": _BOTH_PRECISIONS[name]
        for name in ("exp", "exp10", "log", "log2", "log10", "pow", "sin", "cos", "tan")
    },
    **{f"{name}_r{to}": _fused_multiply_add for name in ("fmaf", "fma") for to in "nzdu"},
    **dict.fromkeys(("isnanf", "isnand"), np.isnan),
    **dict.fromkeys(("isinff", "isinfd"), np.isinf),
    **dict.fromkeys(("finitef", "isfinited"), np.isfinite),
    **dict.fromkeys(("signbitf", "signbitd"), np.signbit),
    **dict.fromkeys(("abs", "llabs"), np.abs),
    "fast_fdividef": np.divide,
    "frsqrt_rn": _BOTH_PRECISIONS["rsqrt"],
    "saturatef": lambda x: np.fmin(np.fmax(x, 0), 1),
}
LIBDEVICE = {f"__nv_{name}": function for name, function in _LIBDEVICE.items()}

# Indexed by the predicate's number in MLIR.
_ORDERINGS: list[Function] = [np.less, np.less_equal, np.greater, np.greater_equal]
_INTEGER_PREDICATES: list[Function] = [
    np.equal,
    np.not_equal,
    *(_on(signed, ordering) for ordering in _ORDERINGS),
    *(_on(unsigned, ordering) for ordering in _ORDERINGS),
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


def _narrowed(function: Function, op: Operation) -> Step:
    element = op.type.element
    return lambda frame, *operands: (narrow(function(*operands), element),)


@operation(*ELEMENTWISE)
def _elementwise(op: Operation, planner: Planner) -> Step:
    return _narrowed(ELEMENTWISE[op.name], op)


@operation("tt.extern_elementwise")
def _libdevice(op: Operation, planner: Planner) -> Step:
    return _narrowed(LIBDEVICE[op.properties["symbol"]], op)


@operation("arith.cmpi", "arith.cmpf")
def _compare(op: Operation, planner: Planner) -> Step:
    predicates = _INTEGER_PREDICATES if op.name == "arith.cmpi" else _FLOAT_PREDICATES
    return _narrowed(predicates[op.integer("predicate")], op)


@operation("tt.clampf")
def _clamp(op: Operation, planner: Planner) -> Step:
    low, high = (np.maximum, np.minimum) if op.integer("propagateNan") else (np.fmax, np.fmin)
    return _narrowed(lambda x, least, most: high(low(x, least), most), op)


@operation("arith.fptosi", "arith.fptoui")
def _float_to_integer(op: Operation, planner: Planner) -> Step:
    kind = "i" if op.name == "arith.fptosi" else "u"
    limits = np.iinfo(f"{kind}{op.type.element_bytes}")

    def saturate(x: Array) -> Array:  # as the GPU's conversion does
        wide = np.nan_to_num(x.astype(np.float64))
        inside = np.maximum(wide, limits.min).astype(limits.dtype)
        return np.where(wide >= limits.max, limits.dtype.type(limits.max), inside)

    return _narrowed(saturate, op)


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
        where: Function = np.where
        return (transform(lambda a, b: where(condition[missing_axes], a, b), chosen, other),)

    return step


@operation("tt.bitcast", "arith.bitcast")
def _bitcast(op: Operation, planner: Planner) -> Step:
    source, target = op.signature.arguments[0], op.type
    if not source.pointer:
        return lambda frame, x: (from_bits(to_bits(x, source.element), target.element),)
    return lambda frame, pointers: (pointers,)


@operation("tt.addptr")
def _add_to_pointer(op: Operation, planner: Planner) -> Step:
    width = op.type.element_bytes

    def step(frame: object, pointers: Pointers, offsets: Array) -> tuple[Pointers]:
        added = np.multiply(signed(offsets), width, dtype=np.int64)
        if added.size == len(added):
            return (Pointers(pointers.argument, pointers.base + added, pointers.lanes),)
        return (Pointers(pointers.argument, pointers.base, pointers.lanes + added),)

    return step
