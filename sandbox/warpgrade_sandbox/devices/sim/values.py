"""What an IR value holds while a chunk of the grid runs.

A value is an array whose first axis is the program, followed by the tensor's own axes. Any axis
along which it does not vary may have length 1, so splats and broadcasts cost nothing.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpgrade_sandbox.devices.sim.through_torch import converted
from warpgrade_sandbox.kernels.ir.model import E4M3, E5M2, Numbers, Type

Array = NDArray[Any]

# NumPy has no bfloat16 or float8: each is held in a wider type, and rounded after each operation.
DTYPES: dict[str, np.dtype[Any]] = {
    element: np.dtype(name)
    for element, name in {
        "i1": "bool", "i8": "int8", "i16": "int16", "i32": "int32", "i64": "int64",
        E4M3: "float16", E5M2: "float16", "f16": "float16", "bf16": "float32", "f32": "float32", "f64": "float64",
    }.items()
}  # fmt: skip
# The bits of the fraction, the exponent of the least normal number, and the largest number.
_FLOAT8 = {E4M3: (3, -6, 448.0), E5M2: (2, -14, 57344.0)}
_E4M3_TO_HALF = np.float16(2**-8)  # this makes its exponent that of a float16


@dataclass(slots=True)
class Pointers:
    """An argument of the kernel, plus `base + lanes` bytes.

    The parts stay apart so that the usual `row * stride + arange` needs no array of addresses.
    """

    argument: Array
    base: Array
    lanes: Array
    figures: tuple[Array, ...] = ()  # those of a tensor descriptor that the kernel made

    @property
    def parts(self) -> tuple[Array, ...]:
        return self.argument, self.base, self.lanes, *self.figures


_NO_FIGURE = np.zeros(1, np.int64)

Value = Any  # an Array, or Pointers; the IR's types say which


def transform(function: Callable[..., Array], *values: Value) -> Value:
    """Applies a function that only moves elements about, to arrays and pointers alike."""
    if isinstance(first := values[0], Pointers):
        if len(values) == 1 and not first.figures:
            return Pointers(function(first.argument), function(first.base), function(first.lanes))
        parts = itertools.zip_longest(*(value.parts for value in values), fillvalue=_NO_FIGURE)
        argument, base, lanes, *figures = itertools.starmap(function, parts)
        return Pointers(argument, base, lanes, tuple(figures))
    return function(*values)


def take_programs(value: Value, rows: Array) -> Value:
    return transform(lambda array: array if len(array) == 1 else array[rows], value)


def merge_programs(count: int, pieces: Sequence[tuple[Array, Sequence[Value]]]) -> list[Value]:
    """Joins the values of programs that took different paths. Each piece is (rows, values)."""

    def merge(*arrays: Array) -> Array:
        shape = np.broadcast_shapes(*(array.shape[1:] for array in arrays))
        merged = np.empty((count, *shape), arrays[0].dtype)
        for (rows, _), array in zip(pieces, arrays, strict=True):
            merged[rows] = array
        return merged

    return [transform(merge, *values) for values in zip(*(values for _, values in pieces), strict=True)]


def spread(array: Array, shape: tuple[int, ...], programs: int | None = None) -> Array:
    """The array at its type's full shape, without copying."""
    full = (programs or len(array), *shape)
    return array if array.shape == full else np.broadcast_to(array, full)


def unsigned(array: Array) -> Array:
    return array if array.dtype == bool else array.view(f"u{array.itemsize}")


def signed(array: Array) -> Array:
    return -array.astype(np.int8) if array.dtype == bool else array


def to_bits(array: Array, element: str) -> Array:
    if element == "bf16":
        return (array.view(np.int32) >> 16).astype(np.int16)
    if element == E5M2:
        return (array.view(np.int16) >> 8).astype(np.int8)
    if element == E4M3:
        size = np.where(np.isnan(array), 0x7F, (np.abs(array) * _E4M3_TO_HALF).view(np.int16) >> 7)
        return np.where(np.signbit(array), size | 0x80, size).astype(np.int8)
    return array.view(f"i{array.itemsize}")


def from_bits(bits: Array, element: str) -> Array:
    if element == "bf16":
        return (bits.astype(np.int32) << 16).view(np.float32)
    if element == E5M2:
        return (bits.astype(np.int16) << 8).view(np.float16)
    if element == E4M3:
        values: Array = _e4m3_values().take(bits.view(np.uint8))
        return values
    return bits != 0 if element == "i1" else bits.view(DTYPES[element])


@functools.cache
def _e4m3_values() -> Array:
    sizes = (np.arange(128, dtype=np.int16) << 7).view(np.float16) / _E4M3_TO_HALF
    sizes[-1] = np.nan
    return np.concatenate([sizes, -sizes])


def _nearest_float8(array: Array, element: str) -> Array:
    """Beyond the largest number, and at infinity too, the GPU's conversion gives that number."""
    fraction_bits, least_exponent, largest = _FLOAT8[element]
    wide = np.clip(array.astype(np.float64), -largest, largest)
    last_place = np.maximum(np.frexp(wide)[1] - 1, least_exponent) - fraction_bits
    rounded: Array = np.ldexp(np.rint(np.ldexp(wide, -last_place)), last_place)
    return rounded.astype(np.float16)


def narrow(array: Array, element: str) -> Array:
    """Wraps or rounds a result to its type."""
    if element == "i1" and array.dtype != bool:
        return (array & 1).astype(bool)
    if element in _FLOAT8:
        return _nearest_float8(array, element)
    array = converted(array, DTYPES[element])
    if element != "bf16":
        return array
    bits = array.view(np.uint32)
    nearest_even = (bits + (0x7FFF + ((bits >> 16) & 1))) & 0xFFFF0000
    return np.where(np.isnan(array), np.float32("nan"), nearest_even.view(np.float32))


def from_python(numbers: Sequence[float], element: str) -> Array:
    if element.startswith("i"):
        return narrow(np.array([int(number) % (1 << 64) for number in numbers], np.uint64), element)
    with np.errstate(over="ignore"):
        return narrow(np.array(numbers, np.float64), element)


def constant(value: Numbers | bool, type_: Type) -> Array:
    if isinstance(value, bool):
        return np.array([value])
    items = np.concatenate([_literal(literal, type_) for literal in value.literals])
    return items.reshape(1, *(type_.shape if len(items) > 1 else (1,) * len(type_.shape)))


def _literal(literal: str, type_: Type) -> Array:
    if literal in ("true", "false"):
        return np.array([literal == "true"])
    if "x" in literal and type_.is_float:
        return from_bits(from_python([int(literal, 16)], f"i{8 * type_.element_bytes}"), type_.element)
    number = float(literal) if type_.is_float else int(literal, 16 if "x" in literal else 10)
    return from_python([number], type_.element)
