"""NVIDIA's libdevice. Results are wrapped or rounded to their type afterwards."""

import ctypes
import functools
import math
from typing import Any

import numpy as np
import torch

from warpgrade_sandbox.devices.sim.arithmetic import (
    ELEMENTWISE,
    Function,
    from_torch,
    in_float64,
    multiply_high,
    narrowed,
    on,
)
from warpgrade_sandbox.devices.sim.frame import Planner, Step, operation
from warpgrade_sandbox.devices.sim.rounding import (
    TO_WHOLE,
    round_float,
    round_integer,
    rounded_once,
    saturate,
)
from warpgrade_sandbox.devices.sim.values import Array, unsigned
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.ir.model import Operation

_LIBM = ctypes.CDLL("libm.so.6")
_INT32 = np.iinfo(np.int32)


def _from_libm(name: str, *types: Any) -> Function:
    function = ctypes.CFUNCTYPE(ctypes.c_double, *types)((name, _LIBM))
    return np.vectorize(function, otypes=[np.float64])


def _bessel(name: str) -> Function:
    function = _from_libm(name, ctypes.c_int, ctypes.c_double)
    return lambda order, x: np.where(order < 0, np.nan, function(np.maximum(order, 0), x))


def _round(x: Array) -> Array:
    """Halves go away from zero."""
    fraction, whole = np.modf(x)
    rounded: Array = whole + np.trunc(2 * fraction)
    return rounded


def _sin_pi(x: Array, quarter_turns: int = 0) -> Array:
    """Exact at the multiples of a half, which sin(pi * x) is not."""
    halves = np.rint(2 * np.fmod(x, 2))
    angle, quadrant = np.pi * (np.fmod(x, 2) - halves / 2), (halves + quarter_turns) % 4
    sines: Array = np.where(quadrant % 2 == 0, np.sin(angle), np.cos(angle)) * np.where(quadrant < 2, 1, -1)
    return sines


def _norm(*sides: Array) -> Array:
    return functools.reduce(np.hypot, (side.astype(np.float64) for side in sides))


def _logb(x: Array) -> Array:
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log(np.abs(x)))


def _ilogb(x: Array) -> Array:
    return np.where(np.isnan(x), _INT32.min, saturate(_logb(x), "i4"))


_erfc, _normal_quantile = from_torch(torch.erfc), from_torch(torch.special.ndtri)
_BOTH_PRECISIONS: dict[str, Function] = {
    **{
        name: getattr(np, name)
        for name in """exp exp2 expm1 log log2 log10 log1p pow sqrt cbrt hypot sin cos tan asin acos atan atan2
        sinh cosh tanh asinh acosh atanh fabs floor ceil trunc rint fmod copysign nextafter ldexp""".split()  # noqa: SIM905
    },
    **{name: _from_libm(name, ctypes.c_double) for name in ("j0", "j1", "y0", "y1", "tgamma")},
    **{name: _bessel(name) for name in ("jn", "yn")},
    **{name: from_torch(getattr(torch.special, name)) for name in ("erf", "erfinv", "erfcx")},
    "cyl_bessel_i0": from_torch(lambda x: torch.where(x.isinf(), x.abs(), torch.special.i0(x))),
    "cyl_bessel_i1": from_torch(lambda x: torch.where(x.isinf(), x, torch.special.i1(x))),
    **dict.fromkeys(("norm3d", "norm4d"), _norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *sides: 1 / _norm(*sides)),
    "erfc": _erfc,
    "erfcinv": in_float64(lambda x: -_normal_quantile(x / 2) / math.sqrt(2)),
    "normcdf": in_float64(lambda x: _erfc(-x / math.sqrt(2)) / 2),
    "normcdfinv": _normal_quantile,
    "lgamma": from_torch(torch.lgamma),
    "remainder": _from_libm("remainder", ctypes.c_double, ctypes.c_double),
    "rsqrt": in_float64(ELEMENTWISE["math.rsqrt"]),
    "rcbrt": in_float64(lambda x: 1 / np.cbrt(x)),
    "exp10": in_float64(lambda x: 10**x),
    "powi": in_float64(np.pow),
    "sinpi": in_float64(_sin_pi),
    "cospi": in_float64(lambda x: _sin_pi(x, 1)),
    "fma": functools.partial(rounded_once, "fma", "n"),
    "fdim": lambda x, y: np.where(x <= y, 0, x - y),
    "scalbn": np.ldexp,
    "logb": _logb,
    "ilogb": _ilogb,
    "nearbyint": np.rint,
    "round": _round,
    "llrint": lambda x: _to_integer("i8", "n", x),
    "llround": lambda x: _to_integer("i8", "z", _round(x)),
}


def _to_integer(dtype: str, direction: str, x: Array) -> Array:
    whole = saturate(TO_WHOLE[direction](x), dtype)
    if x.itemsize == whole.itemsize == 4:
        return whole
    return np.where(np.isnan(x), whole.dtype.type(1) << (8 * whole.itemsize - 1), whole)  # as PTX has it


def _from_integer(source: str, dtype: type[np.floating[Any]], direction: str, x: Array) -> Array:
    return round_integer(x.view(source), dtype, direction)


_INTEGERS = {"int": "i4", "uint": "u4", "ll": "i8", "ull": "u8"}
_FLOATS: dict[str, type[np.floating[Any]]] = {"float": np.float32, "double": np.float64}


def _rounded(to: str) -> dict[str, Function]:
    table: dict[str, Function] = {"double2float": lambda x: round_float(x, np.float32, to)}
    for name in ("add", "sub", "mul", "div", "rcp", "sqrt"):
        table[f"f{name}"] = table[f"d{name}"] = functools.partial(rounded_once, name, to)
    table["fmaf"] = table["fma"] = functools.partial(rounded_once, "fma", to)
    for integer, code in _INTEGERS.items():
        for real, dtype in _FLOATS.items():
            table[f"{real}2{integer}"] = functools.partial(_to_integer, code, to)
            table[f"{integer}2{real}"] = functools.partial(_from_integer, code, dtype, to)
    return {f"{name}_r{to}": function for name, function in table.items()}


def _leading_zeros(x: Array) -> Array:
    smeared = unsigned(x)
    for shift in (1, 2, 4, 8, 16, 32):
        smeared = smeared | smeared >> shift
    zeros: Array = np.bitwise_count(~smeared)
    return zeros


def _reverse_bits(x: Array) -> Array:
    bits = np.unpackbits(np.ascontiguousarray(x)[..., None].view(np.uint8), -1)
    return np.packbits(bits[..., ::-1], -1).view(x.dtype)[..., 0]


def _wide(x: Array) -> Array:
    return x.astype(np.int64)


def _join_words(high: Array, low: Array) -> Array:
    joined: Array = _wide(high) << 32 | _wide(unsigned(low))
    return joined


def _permute_bytes(x: Array, y: Array, selector: Array) -> Array:
    picked = ((_join_words(y, x) >> 8 * (selector >> 4 * at & 7) & 0xFF) << 8 * at for at in range(4))
    return functools.reduce(np.bitwise_or, picked)


def _multiply_high_signed(a: Array, b: Array) -> Array:
    high: Array = multiply_high(a, b).astype(a.dtype) - np.where(a < 0, b, 0) - np.where(b < 0, a, 0)
    return high


def _high_word_only(x: Array) -> Array:
    return (x.view(np.int64) >> 32 << 32).view(np.float64)


def _viewed(dtype: str) -> Function:
    return lambda x: x.view(dtype)


_SIGNED_OR_NOT: dict[str, Function] = {
    "hadd": lambda a, b: (_wide(a) + b) >> 1,
    "rhadd": lambda a, b: (_wide(a) + b + 1) >> 1,
    "mul24": lambda a, b: (a << 8 >> 8) * (b << 8 >> 8),
    "sad": lambda a, b, c: np.abs(_wide(a) - b) + c,
}
_BOTH_WIDTHS: dict[str, Function] = {
    "clz": _leading_zeros,
    "popc": on(unsigned, np.bitwise_count),
    "brev": _reverse_bits,
    "ffs": on(unsigned, lambda x: np.where(x == 0, 0, np.bitwise_count(x ^ (x - 1)))),
}
_FUNCTIONS: dict[str, Function] = {
    **{name + suffix: function for name, function in _BOTH_PRECISIONS.items() for suffix in ("", "f")},
    **{name + suffix: function for name, function in _BOTH_WIDTHS.items() for suffix in ("", "ll")},
    **{name: function for to in TO_WHOLE for name, function in _rounded(to).items()},
    **_SIGNED_OR_NOT,
    **{f"u{name}": on(unsigned, function) for name, function in _SIGNED_OR_NOT.items()},
    **{
        f"fast_{name}f": _BOTH_PRECISIONS[name]
        for name in ("exp", "exp10", "log", "log2", "log10", "sin", "cos", "tan")
    },
    **dict.fromkeys(("isnanf", "isnand"), np.isnan),
    **dict.fromkeys(("isinff", "isinfd"), np.isinf),
    **dict.fromkeys(("finitef", "isfinited"), np.isfinite),
    **dict.fromkeys(("signbitf", "signbitd"), np.signbit),
    **dict.fromkeys(("abs", "llabs"), np.abs),
    **dict.fromkeys(("mulhi", "mul64hi"), _multiply_high_signed),
    **dict.fromkeys(("umulhi", "umul64hi"), multiply_high),
    **dict.fromkeys(("float_as_int", "float_as_uint"), _viewed("i4")),
    **dict.fromkeys(("int_as_float", "uint_as_float"), _viewed("f4")),
    **dict.fromkeys(("double_as_longlong", "double2loint"), _viewed("i8")),
    "longlong_as_double": _viewed("f8"),
    "double2hiint": lambda x: x.view(np.int64) >> 32,
    "hiloint2double": lambda high, low: _join_words(high, low).view(np.float64),
    "byte_perm": _permute_bytes,
    "fast_powf": in_float64(lambda x, y: np.exp2(y * np.log2(x))),  # so NaN for a negative x
    "fast_fdividef": np.divide,
    "frsqrt_rn": _BOTH_PRECISIONS["rsqrt"],
    "rcp64h": lambda x: _high_word_only(1 / _high_word_only(x)),
    "saturatef": lambda x: np.fmin(np.fmax(x, 0), 1),
}


@operation("tt.extern_elementwise")
def _libdevice(op: Operation, planner: Planner) -> Step:
    name = op.properties["symbol"].removeprefix("__nv_")
    if name not in _FUNCTIONS:  # a newer Triton may have more
        raise Fault("unsupported-call", f"The grader lacks libdevice's `{name}`.", op.line)
    return narrowed(_FUNCTIONS[name], op)
