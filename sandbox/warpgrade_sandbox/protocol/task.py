"""The problem, as far as sandboxes need it."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from warpgrade_sandbox.protocol.base import Message, Scalar, Size
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.contract import Contract, PrescribedLaunch, Roles
from warpgrade_sandbox.protocol.slots import Limits

DType = Literal[
    "float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64",
    "bool", "uint8", "int8", "int16", "int32", "int64",
]  # fmt: skip
# A trace's tensors may have more types than a problem's.
TorchType = Literal[DType, "float8_e4m3fnuz", "float8_e5m2fnuz", "uint16", "uint32", "uint64"]
ITEM_BYTES: dict[TorchType, int] = {
    "float16": 2, "bfloat16": 2, "float32": 4, "float64": 8,
    "bool": 1, "uint8": 1, "int8": 1, "int16": 2, "int32": 4, "int64": 8,
    "float8_e4m3fn": 1, "float8_e5m2": 1, "float8_e4m3fnuz": 1, "float8_e5m2fnuz": 1,
    "uint16": 2, "uint32": 4, "uint64": 8,
}  # fmt: skip


class Layout(Message):
    """A tensor's place in its allocation. The offset and strides count elements."""

    dtype: TorchType
    shape: Annotated[tuple[Size, ...], Field(max_length=8)]
    strides: Annotated[tuple[Size, ...], Field(max_length=8)]
    offset: Size = 0

    @model_validator(mode="after")
    def _has_a_stride_per_dimension(self) -> Self:
        if len(self.shape) != len(self.strides):
            raise ValueError("shape and strides differ in length")
        return self

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def start_bytes(self) -> int:
        return self.offset * ITEM_BYTES[self.dtype]

    @property
    def distinct(self) -> tuple[slice, ...]:
        """An index that takes one slice of each axis along which the tensor is broadcast."""
        return tuple(slice(None if stride else 1) for stride in self.strides)

    @property
    def nbytes(self) -> int:
        return self.elements * ITEM_BYTES[self.dtype]

    @property
    def end_bytes(self) -> int:
        if not self.elements:
            return 0
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return (self.offset + last + 1) * ITEM_BYTES[self.dtype]


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Tolerance(Message):
    rtol: float
    atol: float
    is_scaled: bool = False  # atol counts in root mean squares of the expected output


class Case(Message):
    name: str
    shape: dict[str, int]
    scalars: dict[str, Scalar]
    inputs: dict[str, Layout]
    outputs: dict[str, Layout]
    timed: bool
    optional: bool
    unchecked: list[str] = []  # outputs
    tolerances: dict[str, Tolerance] = {}  # of the outputs that have their own
    roles: Roles = Roles()
    init: str = ""  # a module's arguments, as Python writes them
    launch: PrescribedLaunch | None = None
    traits: list[str] = []  # what else sets it apart, in words
    own_inputs: dict[str, list[float]] = {}  # those that a student gave the debugger, flat

    @property
    def checked(self) -> dict[str, Layout]:
        return {name: layout for name, layout in self.outputs.items() if name not in self.unchecked}

    @property
    def returned(self) -> dict[str, Layout]:
        """The outputs that an entry which returns must return."""
        others = {*self.inputs, *self.roles.saved, *self.roles.gradients}
        return {name: layout for name, layout in self.outputs.items() if name not in others}

    @property
    def needs_backward(self) -> bool:
        return any(name not in self.unchecked for name in self.roles.gradients)

    @property
    def label(self) -> str:
        """With the scalars that choose what is computed, such as an axis or a flag."""
        choices = {name: value for name, value in self.scalars.items() if not isinstance(value, float)}
        return ", ".join(
            [*(f"{name}={value}" for name, value in (self.shape | choices).items()), *self.traits]
        )

    @property
    def minimum_bytes(self) -> int:
        idle = () if self.needs_backward else self.roles.upstream
        read = (layout for name, layout in self.inputs.items() if name not in idle)
        return sum(tensor.nbytes for tensor in (*read, *self.checked.values()))


class Task(Message):
    """What both stages are told. The first case is the example."""

    contract: Contract
    cases: list[Case]
    card: Card
    limits: Limits


class Draw(Tolerance):
    """One kind of input, tried at every shape."""

    name: str
    description: str
    has_own_tolerance: bool = False

    def tolerance_of(self, output: str, case: Case) -> Tolerance:
        """The loosest of those that were set for it. The problem's counts only if there is none."""
        if (own := case.tolerances.get(output)) and self.has_own_tolerance:
            return own.model_copy(update={"rtol": max(own.rtol, self.rtol), "atol": max(own.atol, self.atol)})
        return own or self
