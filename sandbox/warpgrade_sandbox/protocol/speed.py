"""What bears on a right kernel's speed, operation by operation."""

from typing import Annotated, Literal

from pydantic import Field

from warpgrade_sandbox.protocol.base import Line, Message, Name, Size
from warpgrade_sandbox.protocol.kernels import Resources

SECTOR_BYTES = 32
MAX_COSTLY = 512  # a kernel's costly operations are its loads, stores, atomics and dots, numbered in order


class Instructions(Message):
    """What the compiler made of one costly operation."""

    vector_bytes: int | None = Field(None, ge=1, le=64)  # what a thread moves at once
    is_bulk: bool = False  # the copy engine moves the whole tile
    is_pipelined: bool = False
    uses_tensor_cores: bool = False


class Build(Message):
    """What a kernel's binary shows."""

    resources: Resources
    instructions: Annotated[tuple[Instructions, ...], Field(max_length=MAX_COSTLY)]


class _Costly(Message):
    number: Size
    line: Line | None
    turns: int | None  # how often the program runs it, if its arguments alone decide that


class Transfer(_Costly):
    """Its sectors are those of one turn. Where the data decide the addresses, those touched are unknown."""

    kind: Literal["load", "store", "atomic"]
    tensor: Name  # the kernel's parameter
    element_bytes: int
    sectors_needed: Size
    sectors_touched: Size | None


class Product(_Costly):
    tile: tuple[int, int, int]  # rows, columns and depth
    element: Name
    is_widened: bool  # from 16 bits or fewer
    loop: Literal["for", "while"] | None  # the innermost around it
    stages: int  # that loop's
    loads: list[Size]  # those in that loop which it multiplies


class Study(Message):
    """The middle program of a launch, which stands for all launches of that kernel with that grid."""

    kernel: Name
    name: Name
    line: Line | None
    config: Name | None
    launches: int
    programs: int  # in one launch
    warps: int
    widest_line: Line | None  # where its largest tile of values is first made
    transfers: list[Transfer]
    products: list[Product]
    build: Build | None = None  # where replay compiles
