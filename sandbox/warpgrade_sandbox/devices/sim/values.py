"""What an IR value holds while a chunk of the grid runs.

A value is an array whose first axis is the program, followed by the tensor's own axes. Any axis
along which it does not vary may have length 1, so splats and broadcasts cost nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpgrade_sandbox.kernels.ir.model import Numbers, Type

Array = NDArray[Any]

# NumPy has no bfloat16: it is held in float32, and rounded after each operation.
DTYPES: dict[str, np.dtype[Any]] = {
    element: np.dtype(name)
    for element, name in {
        "i1": "bool", "i8": "int8", "i16": "int16", "i32": "int32", "i64": "int64",
        "f16": "float16", "bf16": "float32", "f32": "float32", "f64": "float64",
    }.items()
}  # fmt: skip


@dataclass(slots=True)
class Pointers:
    """An argument of the kernel, plus `base + lanes` bytes.

    The parts stay apart so that the usual `row * stride + arange` needs no array of addresses.
    """

    argument: Array
    base: Array
    lanes: Array

    @property
    def parts(self) -> tuple[Array, Array, Array]:
        return self.argument, self.base, self.lanes


Value = Any  # an Array, or Pointers; the IR's types say which


def transform(function: Callable[..., Array], *values: Value) -> Value:
    """Applies a function that only moves elements about, to arrays and pointers alike."""
    if isinstance(values[0], Pointers):
        return Pointers(*map(function, *(value.parts for value in values)))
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
    return array.view(f"i{array.itemsize}")


def from_bits(bits: Array, element: str) -> Array:
    if element == "bf16":
        return (bits.astype(np.int32) << 16).view(np.float32)
    return bits != 0 if element == "i1" else bits.view(DTYPES[element])


def narrow(array: Array, element: str) -> Array:
    """Wraps or rounds a result to its type."""
    if element == "i1" and array.dtype != bool:
        return (array & 1).astype(bool)
    array = array.astype(DTYPES[element], copy=False)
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
