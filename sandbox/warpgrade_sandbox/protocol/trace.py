"""A trace: the ordered steps on which one call's outputs depend. All of it is a claim by the student's code."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from warpgrade_sandbox.protocol.base import KIB, Line, Message, Name, Remark, Size
from warpgrade_sandbox.protocol.task import Layout, TorchType

MAX_STEPS = 65_536
MAX_CONFIGS = 128
MAX_READINGS = 24
MAX_KEPT_BYTES = 64 * KIB
MAX_LISTED = 16_384  # values in one argument of a torch step
_MAX_ELEMENTS = 1 << 32


class View(Layout):
    buffer: Size

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if max((self.elements, *self.shape)) > _MAX_ELEMENTS:
            raise ValueError("a view is too large")
        return self


class Pointer(Message):
    """Where an integer belongs, it stands for that address."""

    buffer: Size
    offset: Size  # in bytes


class Buffer(Message):
    """One allocation. Without `contents`, replay poisons it."""

    nbytes: Size
    # Repeated until the buffer is full.
    contents: Annotated[str, Field(pattern=r"^(?:[0-9a-f]{2})+$", max_length=2 * MAX_KEPT_BYTES)] | None = (
        None
    )
    # Addresses that are written over the contents, each with its place, which counts 64-bit words.
    addresses: Annotated[tuple[tuple[Size, Pointer], ...], Field(max_length=MAX_KEPT_BYTES // 8)] = ()

    @model_validator(mode="after")
    def _holds_its_contents(self) -> Self:
        if self.contents and self.nbytes % (len(self.contents) // 2):
            raise ValueError("the contents do not divide the buffer")
        if any(8 * (place + 1) > self.nbytes for place, _ in self.addresses):
            raise ValueError("an address lies outside the buffer")
        return self


Argument = Pointer | bool | Annotated[int, Field(ge=-(1 << 63), lt=1 << 64)] | float
_MinorAxis = Annotated[int, Field(ge=0, le=65_535)]
_Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9_]*$", max_length=80)]


class _Step(Message):
    line: Line | None = None
    is_trial: bool = False  # it is the autotuner's, which is still choosing


class Launch(_Step):
    kernel: Name
    grid: tuple[Annotated[int, Field(ge=0, lt=1 << 31)], _MinorAxis, _MinorAxis]
    arguments: Annotated[tuple[Argument, ...], Field(max_length=128)]
    # The buffers to which a pointer that the kernel makes from an integer may lead.
    reachable: Annotated[tuple[Size, ...], Field(max_length=MAX_LISTED)] = ()
    config: Name | None = None  # the autotuner's, in words

    @property
    def buffers(self) -> list[int]:
        return [*(one.buffer for one in self.arguments if isinstance(one, Pointer)), *self.reachable]


class TypeName(Message):
    dtype: TorchType


_Item = Argument | View | TypeName | _Word | None
Value = _Item | Annotated[tuple[_Item, ...], Field(max_length=MAX_LISTED)]


class TorchStep(_Step):
    """It reads the views among its arguments, and writes its results. One that is off the table is never run."""

    operation: _Word
    overload: _Word = "default"
    arguments: Annotated[tuple[tuple[_Word, Value], ...], Field(max_length=32)]
    results: Annotated[tuple[View, ...], Field(max_length=MAX_LISTED)]
    called: _Word = ""  # the name in the student's code, as `reshape` for a copy

    @property
    def name(self) -> str:
        return self.called or self.operation

    def values(self) -> Iterator[_Item]:
        for _, value in self.arguments:
            yield from value if isinstance(value, tuple) else (value,)

    @property
    def sources(self) -> list[View]:
        return [value for value in self.values() if isinstance(value, View)]

    @property
    def buffers(self) -> list[int]:
        return [one.buffer for one in (*self.values(), *self.results) if isinstance(one, View | Pointer)]


Step = Launch | TorchStep


class Trace(Message):
    """The inputs are there before the first step, and the outputs after the last."""

    buffers: Annotated[dict[Size, Buffer], Field(max_length=2 * MAX_STEPS)]
    steps: Annotated[tuple[Step, ...], Field(max_length=MAX_STEPS)]
    inputs: dict[Name, View]
    outputs: dict[Name, View]
    # For an input that is the first corner of a larger tensor, that tensor's shape.
    corner_of: dict[Name, Annotated[tuple[Size, ...], Field(max_length=8)]] = {}

    @property
    def launches(self) -> list[Launch]:
        return [step for step in self.steps if isinstance(step, Launch)]

    def _places(self) -> Iterator[object]:
        yield from (*self.inputs.values(), *self.outputs.values())
        for buffer in self.buffers.values():
            yield from (pointer for _, pointer in buffer.addresses)
        for step in self.steps:
            if isinstance(step, Launch):
                yield from step.arguments
                yield from (Pointer(buffer=number, offset=0) for number in step.reachable)
            else:
                yield from (*step.values(), *step.results)

    @model_validator(mode="after")
    def _stays_in_its_buffers(self) -> Self:
        for place in self._places():
            if isinstance(place, Pointer | View):
                end = place.offset if isinstance(place, Pointer) else max(place.start_bytes, place.end_bytes)
                if place.buffer not in self.buffers or end > self.buffers[place.buffer].nbytes:
                    raise ValueError("a view or a pointer leaves its buffer")
        return self


# The readings of one call, the likeliest first. They differ in which views are the inputs and outputs.
Readings = Annotated[tuple[Trace, ...], Field(min_length=1, max_length=MAX_READINGS)]


class Recording(Message):
    """What the entry function did at one case. It is called once for each of the autotuner's configs."""

    type: Literal["recording"] = "recording"
    case: Name
    calls: Annotated[tuple[Readings, ...], Field(max_length=MAX_CONFIGS)]
    launched: Annotated[tuple[Name, ...], Field(max_length=32)]  # as the contract counts them
    failure: Remark | None = None
    caveats: Annotated[tuple[Remark, ...], Field(max_length=8)] = ()  # what may explain a failure in replay
    after: Name | None = None  # if this was not the file's first call, the case that was
