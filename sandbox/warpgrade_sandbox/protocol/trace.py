"""What one call of the student's code did."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from warpgrade_sandbox.protocol.base import KIB, Message, Name, Remark, Size
from warpgrade_sandbox.protocol.task import Layout

MAX_LAUNCHES = 16_384
MAX_CONFIGS = 128
MAX_VIEWS = 16
MAX_KEPT_INTEGER_BYTES = 64 * KIB


Hex = Annotated[str, Field(pattern=r"^(?:[0-9a-f]{2})+$")]


class Buffer(Message):
    """One allocation. With neither `fill` nor `integers`, replay poisons it."""

    nbytes: Size
    views: Annotated[list[Layout], Field(max_length=MAX_VIEWS)]
    argument: Name | None = None  # the tensor of `solve` that lives here
    fill: Annotated[Hex, Field(max_length=16)] | None = None
    integers: Annotated[Hex, Field(max_length=2 * MAX_KEPT_INTEGER_BYTES)] | None = None

    @model_validator(mode="after")
    def _holds_its_contents(self) -> Self:
        if any(view.end_bytes > self.nbytes for view in self.views):
            raise ValueError("a view leaves its buffer")
        if self.fill and self.nbytes % (len(self.fill) // 2):
            raise ValueError("the fill does not divide the buffer")
        if self.integers and len(self.integers) != 2 * self.nbytes:
            raise ValueError("the integers do not fill the buffer")
        return self


class Pointer(Message):
    buffer: Size
    offset: Size  # in bytes
    views: Annotated[
        tuple[Size, ...], Field(max_length=2)
    ]  # of the buffer's: the tensor passed, and its base


Argument = Pointer | bool | Annotated[int, Field(ge=-(1 << 63), lt=1 << 64)] | float
_MinorAxis = Annotated[int, Field(ge=0, le=65_535)]


class Config(Message):
    kernel: Name
    grid: tuple[Annotated[int, Field(ge=0, lt=1 << 31)], _MinorAxis, _MinorAxis]
    arguments: Annotated[tuple[Argument, ...], Field(max_length=128)]


# A launch has one config, or one for each of the autotuner's.
Launch = Annotated[tuple[Config, ...], Field(min_length=1, max_length=MAX_CONFIGS)]


class Recording(Message):
    """The launches of one call of the entry function."""

    type: Literal["recording"] = "recording"
    case: Name
    buffers: Annotated[list[Buffer], Field(max_length=2 * MAX_LAUNCHES)]
    launches: Annotated[list[Launch], Field(max_length=MAX_LAUNCHES)]
    failure: Remark | None = None

    @model_validator(mode="after")
    def _points_into_its_buffers(self) -> Self:
        for config in (config for launch in self.launches for config in launch):
            for pointer in (argument for argument in config.arguments if isinstance(argument, Pointer)):
                if pointer.buffer >= len(self.buffers):
                    raise ValueError("a pointer names no buffer")
                buffer = self.buffers[pointer.buffer]
                if pointer.offset > buffer.nbytes or any(view >= len(buffer.views) for view in pointer.views):
                    raise ValueError("a pointer leaves its buffer")
        return self
