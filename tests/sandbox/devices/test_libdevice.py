"""Every function of libdevice that Triton offers."""

import inspect
import math
import operator
import re
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from triton.language.extra.cuda import libdevice

from support.kernels import kernel_source, launch
from warpgrade_sandbox.devices.sim.rounding import FORMULAS, round_integer, rounded_once
from warpgrade_sandbox.kernels.ir.library import LIBDEVICE

pytestmark = pytest.mark.internals

# Read from Triton's text, apart from the table under test: (function, operands' types, symbol, result's type).
OVERLOADS = [
    (name, re.findall(r'"(\w+)"', operands), symbol, result)
    for name, function in vars(libdevice).items()
    if inspect.isfunction(function)
    for operands, symbol, result in re.findall(
        r'\(((?:\s*core.dtype\("\w+"\),?)+)\s*\):\s*\("(\w+)", core.dtype\("(\w+)"\)',
        inspect.getsource(function),
    )
]
NAMES = sorted({name for name, *_ in OVERLOADS})
LANES = 16


def numpy_type(name):
    return np.dtype(name.replace("fp", "float"))


def inputs(name, position, type_):
    generator, dtype = np.random.default_rng(position), numpy_type(type_)
    if dtype.kind != "f":
        if name in ("jn", "yn", "pow", "ldexp", "scalbn"):
            return generator.integers(0, 6, LANES, dtype)
        values = generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, LANES, dtype)
        return values >> np.arange(LANES, dtype=dtype) * (position == 0 and "_as_" not in name)
    if re.search("log(?!b)|sqrt|pow|^y|acosh|lgamma|2u", name):
        return generator.uniform(1.1, 9, LANES).astype(dtype)
    if re.search("inv|asin|acos|atanh", name):
        return generator.uniform(0.02, 0.98, LANES).astype(dtype)
    return np.append(generator.uniform(-3, 3, LANES - 2), [2.5, -0.5]).astype(dtype)


def in_direction(exact, dtype, direction):
    """The float that this fraction rounds to."""
    with np.errstate(over="ignore"):
        near = dtype.type(float(exact))
        around = [np.nextafter(near, dtype.type(-np.inf)), near, np.nextafter(near, dtype.type(np.inf))]
    below = max(x for x in around if float(x) <= exact)
    above = min(x for x in around if float(x) >= exact)
    if direction == "n":
        return min(
            below, above, key=lambda x: (abs(Fraction(float(x)) - exact), int(x.view(f"u{x.itemsize}")) % 2)
        )
    return below if direction == "d" or (direction == "z" and exact > 0) else above


def norm(*sides):
    return math.hypot(*sides)


def away(x):
    return int(math.copysign(math.floor(abs(x) + 0.5), x))


def bits_of(x, type_):
    return int(np.array(x, type_).view(f"i{np.dtype(type_).itemsize}"))


def of_bits(bits, width):
    return float(np.array(bits % 2 ** (8 * width), f"u{width}").view(f"f{width}"))


def low_24(x, is_signed):
    return (x + 2**23 * is_signed) % 2**24 - 2**23 * is_signed


ORACLES = {
    **{name: getattr(math, name) for name in dir(math)},
    **dict.fromkeys(("hypot", "norm3d", "norm4d"), norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), lambda *sides: 1 / norm(*sides)),
    **dict.fromkeys(("rint", "nearbyint", "llrint"), round),
    **dict.fromkeys(("round", "llround"), away),
    **dict.fromkeys(("logb", "ilogb"), lambda x: math.frexp(x)[1] - 1),
    **dict.fromkeys(("finitef", "isfinited"), math.isfinite),
    **dict.fromkeys(("float_as_int", "float_as_uint"), lambda x: bits_of(x, "f4")),
    **dict.fromkeys(("int_as_float", "uint_as_float"), lambda x: of_bits(x, 4)),
    **dict.fromkeys(("double_as_longlong", "double2loint"), lambda x: bits_of(x, "f8")),
    **dict.fromkeys(("rsqrt", "rsqrt_rn"), lambda x: x**-0.5),
    **{f"j{n}": lambda x, n=n: mpmath.besselj(n, x) for n in (0, 1)},
    **{f"y{n}": lambda x, n=n: mpmath.bessely(n, x) for n in (0, 1)},
    **{f"cyl_bessel_i{n}": lambda x, n=n: mpmath.besseli(n, x) for n in (0, 1)},
    "jn": mpmath.besselj,
    "yn": mpmath.bessely,
    "sinpi": mpmath.sinpi,
    "cospi": mpmath.cospi,
    "erfinv": mpmath.erfinv,
    "erfcinv": lambda x: mpmath.erfinv(1 - x),
    "erfcx": lambda x: math.exp(x * x) * math.erfc(x),
    "normcdf": mpmath.ncdf,
    "normcdfinv": lambda x: math.sqrt(2) * mpmath.erfinv(2 * x - 1),
    "tgamma": math.gamma,
    "exp10": lambda x: 10**x,
    "rcbrt": lambda x: 1 / math.cbrt(x),
    "rcp64h": lambda x: 1 / x,
    "divide": operator.truediv,
    "saturatef": lambda x: min(max(x, 0), 1),
    "fdim": lambda x, y: max(x - y, 0),
    "fma": lambda a, b, c: Fraction(a) * Fraction(b) + Fraction(c),
    "scalbn": math.ldexp,
    "signbit": lambda x: x < 0,
    "abs": abs,
    "hadd": lambda a, b: (a + b) >> 1,
    "rhadd": lambda a, b: (a + b + 1) >> 1,
    "sad": lambda a, b, c: abs(a - b) + c,
    "ffs": lambda x: (x & -x).bit_length(),
    "double2hiint": lambda x: bits_of(x, "f8") >> 32,
    "longlong_as_double": lambda x: of_bits(x, 8),
    "hiloint2double": lambda high, low: of_bits(high << 32 | low % 2**32, 8),
    "byte_perm": lambda x, y, s: int.from_bytes(
        [(y % 2**32 << 32 | x % 2**32).to_bytes(8, "little")[s >> 4 * at & 7] for at in range(4)], "little"
    ),
}


def oracle(name, operand, result):
    width = 8 * operand.itemsize
    by_width = {
        "clz": lambda x: width - (x % 2**width).bit_length(),
        "popc": lambda x: (x % 2**width).bit_count(),
        "brev": lambda x: int(f"{x % 2**width:0{width}b}"[::-1], 2),
        "mulhi": lambda a, b: a * b >> width,
        "mul24": lambda a, b: low_24(a, operand.kind == "i") * low_24(b, operand.kind == "i"),
        "nextafter": lambda a, b: np.nextafter(operand.type(a), operand.type(b)),
    }
    if known := (ORACLES | by_width).get(re.sub(r"^fast_(.*)f$", r"\1", name)):
        return known
    stem, direction = name[:-3], name[-1]
    if result.kind != "f":
        return {"n": round, "z": math.trunc, "d": math.floor, "u": math.ceil}[direction]
    formula = FORMULAS.get(stem, lambda x: x)
    if stem == "sqrt":
        formula = lambda x: Fraction(math.isqrt(int(x * 4**200)), 2**200)  # noqa: E731
    return lambda *numbers: in_direction(formula(*map(Fraction, numbers)), result, direction)


def test_the_table_holds_all_that_triton_offers():
    symbols = set(re.findall(r"__nv_\w+", inspect.getsource(libdevice)))
    assert LIBDEVICE.keys() == {symbol for _, _, symbol, _ in OVERLOADS} == symbols


@pytest.mark.parametrize("part", range(8))
def test_each_function_gives_what_it_is_defined_to(device, part):
    overloads = [overload for overload in OVERLOADS if overload[0] in NAMES[part::8]]
    table, lines = np.zeros((len(overloads), 5, 8 * LANES), np.uint8), [f"lanes = tl.arange(0, {LANES})"]

    def slot(row, column, type_):
        return table[row, column].view(numpy_type(type_))[:LANES]

    def pointers(row, column, type_):
        return (
            f"(table + {(5 * row + column) * 8 * LANES}).to(tl.pointer_type(tl.{numpy_type(type_)})) + lanes"
        )

    for row, (name, operands, _, result) in enumerate(overloads):
        for column, type_ in enumerate(operands):
            slot(row, column, type_)[:] = inputs(name, column, type_)
        loads = ", ".join(f"tl.load({pointers(row, *operand)})" for operand in enumerate(operands))
        lines.append(f"tl.store({pointers(row, 4, result)}, libdevice.{name}({loads}))")
    launch(device, kernel_source("table", "\n".join(lines)), (1,), torch.from_numpy(table), num_warps=1)

    wrong = {}
    for row, (name, operands, symbol, result) in enumerate(overloads):
        actual, function = slot(row, 4, result), oracle(name, numpy_type(operands[0]), numpy_type(result))
        expected = list(map(function, *(slot(row, *operand).tolist() for operand in enumerate(operands))))
        if actual.dtype.kind != "f":
            is_right = np.array_equal(
                actual, np.array([x % 2**64 for x in expected], np.uint64).astype(actual.dtype)
            )
        else:
            is_exact = re.search("_r[nzdu]$|_as_|2double|nextafter", name)
            tolerance = 0 if is_exact else 1e-5 if result == "fp32" or name == "rcp64h" else 1e-12
            rounded = np.array(list(map(float, expected)), actual.dtype)
            is_right = np.allclose(
                actual, rounded, tolerance + 2e-7 * (name == "rsqrt_rn"), tolerance / 10, equal_nan=True
            )
        if not is_right:
            wrong[symbol] = actual.tolist(), expected
    assert not wrong


NAN, INF = math.nan, math.inf


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("float2int_ru", [0, 2**31 - 1, -(2**31), 0]),
        ("float2ll_rz", [-(2**63), 2**63 - 1, -(2**63), 0]),
        ("ilogb", [-(2**31), 2**31 - 1, 2**31 - 1, -(2**31)]),
        ("logb", [NAN, INF, INF, -INF]),
        ("round", [NAN, INF, -INF, 0]),
        ("saturatef", [0, 1, 0, 0]),
        ("rcp_rz", [NAN, 0, 0, INF]),
        ("tgamma", [NAN, INF, NAN, INF]),
        ("erfcinv", [NAN, NAN, NAN, INF]),
        ("cospi", [NAN, NAN, NAN, 1]),
    ],
)
def test_nan_infinity_and_zero(device, name, expected):
    body = f"lanes = tl.arange(0, 4)\ntl.store(out + lanes, libdevice.{name}(tl.load(x + lanes)))"
    out = torch.zeros(4, dtype=torch.float64)
    launch(device, kernel_source("out, x", body), (1,), out, torch.tensor([NAN, INF, -INF, 0]))
    torch.testing.assert_close(
        out, torch.tensor(expected, dtype=torch.float64), rtol=0, atol=0, equal_nan=True
    )


MODERATE = st.floats(-(2.0**40), 2.0**40, width=32).filter(lambda x: abs(x) > 2**-60)


@settings(max_examples=400)
@given(
    st.sampled_from(sorted(FORMULAS)),
    st.sampled_from("nzdu"),
    st.sampled_from("fd"),
    st.tuples(*[MODERATE] * 3),
)
def test_directed_arithmetic_is_exact(name, direction, code, numbers):
    numbers, dtype = numbers[: FORMULAS[name].__code__.co_argcount], np.dtype(code)
    actual = rounded_once(name, direction, *(np.array([number], dtype) for number in numbers))
    assert actual[0] == in_direction(FORMULAS[name](*map(Fraction, numbers)), dtype, direction)


@given(st.integers(-(2**63), 2**64 - 1), st.sampled_from("nzdu"), st.sampled_from("fd"))
def test_directed_conversion_of_integers_is_exact(number, direction, code):
    actual = round_integer(np.array([number]), np.dtype(code).type, direction)
    assert actual[0] == in_direction(Fraction(number), np.dtype(code), direction)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_towards_zero_never_overflows(dtype):
    largest = np.array([np.finfo(dtype).max])
    with np.errstate(all="ignore"):
        assert [rounded_once("mul", to, largest, -largest)[0] for to in "zud"] == [-largest, -largest, -INF]
