"""Results that are rounded as asked: "n" to nearest, "z" towards zero, "d" down and "u" up."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from warpgrade_sandbox.devices.sim.values import Array

TO_WHOLE: dict[str, Callable[..., Array]] = {"n": np.rint, "z": np.trunc, "d": np.floor, "u": np.ceil}
# These work on arrays and on fractions alike.
FORMULAS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "rcp": lambda a: 1 / a,
    "fma": lambda a, b, c: a * b + c,
}


def _directed(nearest: Array, excess: Array, direction: str) -> Array:
    """`excess` has the sign of the exact result less `nearest`."""
    if direction == "n":
        return nearest
    upwards = np.signbit(nearest) if direction == "z" else np.array(direction == "u")
    neighbour = np.nextafter(nearest, np.where(upwards, np.inf, -np.inf).astype(nearest.dtype))
    return np.where(np.where(upwards, excess > 0, excess < 0), neighbour, nearest)


def round_float(array: Array, dtype: type[np.floating[Any]], direction: str, rest: Array | int = 0) -> Array:
    """`rest` is what the array is too narrow to hold of the exact value."""
    nearest = array.astype(dtype)
    return _directed(nearest, (array.astype(np.float64) - nearest) + rest, direction)


def round_integer(array: Array, dtype: type[np.floating[Any]], direction: str) -> Array:
    nearest, low = array.astype(dtype), array & 0xFFFF
    return _directed(nearest, ((array - low).astype(np.float64) - nearest) + low, direction)


def saturate(array: Array, dtype: np.dtype[Any] | str) -> Array:
    """From float to integer, as the GPU does it."""
    limits, wide = np.iinfo(np.dtype(dtype).name), np.nan_to_num(array.astype(np.float64))
    inside = np.maximum(wide, limits.min).astype(limits.dtype)
    return np.where(wide >= limits.max, limits.dtype.type(limits.max), inside)


def rounded_once(name: str, direction: str, *operands: Array) -> Array:
    """One of FORMULAS, or "sqrt", computed exactly and then rounded to its operands' type."""
    formula = np.sqrt if name == "sqrt" else FORMULAS[name]
    if direction == "n" and name != "fma":
        return np.asarray(formula(*operands))
    if operands[0].dtype == np.float64:
        return _by_fractions(name, direction, formula(*operands), operands)
    wide = [operand.astype(np.float64) for operand in operands]
    if name not in ("add", "sub", "fma"):  # float64 is so much wider that it cannot hide an error
        return round_float(formula(*wide), np.float32, direction)
    a, b = wide[0] * wide[1] if name == "fma" else wide[0], -wide[1] if name == "sub" else wide[-1]
    total = a + b
    rest = (a - (total - (total - a))) + (b - (total - a))  # Knuth's exact error of a sum
    return round_float(total, np.float32, direction, rest)


def _by_fractions(name: str, direction: str, estimates: Array, operands: tuple[Array, ...]) -> Array:
    def nearest_and_excess(estimate: float, *numbers: float) -> tuple[float, int]:
        if not all(map(math.isfinite, numbers)) or math.isnan(estimate):
            return estimate, 0
        if name == "sqrt":
            excess = Fraction(numbers[0]) - Fraction(estimate) ** 2
            return estimate, (excess > 0) - (excess < 0)
        try:
            exact = FORMULAS[name](*map(Fraction, numbers))
            nearest = float(exact) if exact else estimate
        except ZeroDivisionError:
            return estimate, 0
        except OverflowError:
            return (math.inf, -1) if exact > 0 else (-math.inf, 1)
        return nearest, (exact > nearest) - (exact < nearest)

    nearest, excess = np.vectorize(nearest_and_excess, [np.float64, np.int8])(estimates, *operands)
    return _directed(nearest, excess, direction)
