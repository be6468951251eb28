"""The debugger's one question to replay, and its answer. Lines count in all of a submission's files together."""

import base64
import math
import struct
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from warpgrade_sandbox.protocol.base import Line, Message, Name, Remark, Size
from warpgrade_sandbox.protocol.inspection import Inspection
from warpgrade_sandbox.protocol.replay import Overview

Sizes = Annotated[tuple[Size, ...], Field(max_length=16)]
Words = Annotated[str, Field(max_length=2000)]
# As in Python's `struct`.
NumberType = Literal["B", "b", "h", "i", "q", "e", "f", "d"]
RIGHT, WRONG, UNWRITTEN = range(3)


class Statement(Message):
    """Replay never sees the source, so it is told how the lines belong together."""

    first: Line
    last: Line
    function: Name = ""  # in which it lies
    counter: Name = ""  # of a `for`


class ProgramId(Message):
    launch: Size  # its place among the launches
    number: Size  # in the grid, along whose first axis the numbers run fastest


class Element(Message):
    tensor: Name
    index: Sizes


class DebugJob(Message):
    """At the one case of the inspection. What is not chosen is taken from the first failure."""

    inspection: Inspection
    statements: list[Statement]
    draw: Name | None
    config: Size | None
    launch: Size | None
    program: Sizes | None  # its coordinates
    element: Element | None
    most_programs: int
    most_bytes: int  # of numbers


class Numbers(Message):
    """Little-endian, in row-major order. An axis of size 1 stands for any size: nothing varies along it."""

    type: NumberType
    shape: Sizes
    data: str  # base64

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        nbytes = math.prod(self.shape) * struct.calcsize(f"<{self.type}")
        if len(self.data) != -(-nbytes // 3) * 4:
            raise ValueError("the data do not fill the shape")
        return self

    def values(self) -> tuple[float, ...]:
        return struct.unpack(f"<{math.prod(self.shape)}{self.type}", base64.b64decode(self.data))

    def plain(self) -> dict[str, object]:
        """JSON has no NaN or infinity, so those are given as text."""
        values = [one if math.isfinite(one) else str(one) for one in self.values()]
        return {"shape": list(self.shape), "values": values}


class Tensor(Message):
    """An input before the call, or any other tensor after it. The numbers are those of its kept part."""

    name: Name
    role: Literal["input", "output", "scratch"]
    dtype: Name
    shape: Sizes
    strides: Sizes
    bounds: tuple[int, int]  # the offsets at which its buffer starts and ends
    corner: Sizes  # of the kept part
    values: Numbers
    expected: Numbers | None = None
    states: Numbers | None = None  # RIGHT, WRONG or UNWRITTEN
    writers: Numbers | None = None  # places in the answer's list, or -1
    programs: Numbers | None = None
    wrong: Size = 0  # in the whole tensor, as is the next
    unwritten: Size = 0
    overview: Overview | None = None  # of an output of which only a part is kept


class Writer(Message):
    line: Line | None
    launch: Size | None = None
    torch: Name | None = None  # the operation, if no kernel wrote


class Argument(Message):
    name: Name
    text: Name


class KernelLaunch(Message):
    number: Size
    kernel: Name
    line: Line | None
    grid: tuple[Size, Size, Size]
    is_trial: bool  # of the autotuner's
    arguments: list[Argument]


class Tile(Message):
    """A value of one program. Its numbers are given by their places in the walk's list, as are a transfer's."""

    name: Name
    dtype: Name
    shape: Sizes
    values: Size  # of pointers, their offsets in the tensor
    masked: Size | None = None  # the lanes that come from lanes which a load left out
    tensor: Size | None = None  # into which pointers lead
    origin: Size | None = None


class Transfer(Message):
    """A load, a store or an atomic."""

    kind: Literal["load", "store", "atomic"]
    tensor: Size
    dtype: Name
    shape: Sizes
    offsets: Size
    values: Size | None  # None for a load at which the run ended
    masked: Size | None = None
    outside: Size = 0  # how many live lanes leave the buffer
    origin: Size | None = None  # of what it writes


class Source(Message):
    origin: Size
    ignored: Size | None = None  # the lanes that have no part in the result


class Origin(Message):
    """How a value's lanes follow from those of earlier ones. Only values that rest on a load have one."""

    kind: Literal["load", "lanewise", "move", "reduce", "scan", "dot", "all", "lost"]
    shape: Sizes
    sources: list[Source | None] = []
    axis: int = 0  # of a scan that runs backwards, counted from the end
    places: Size | None = None  # of a move: for each lane, its place among all lanes of the sources
    shapes: list[Sizes] = []  # of the sources
    zeros: list[Size] = []  # of a dot: in each factor, the lanes whose products add nothing
    transfer: tuple[Size, Size] | None = None  # of a load: its stop, and its place there


class Stop(Message):
    """One statement, just after one program has run it."""

    line: Line
    last_line: Line
    function: Name
    turns: list[tuple[Line, Size]]  # of the loops around it, outermost first, from 0
    note: Words = ""
    tiles: list[Tile] = []
    transfers: list[Transfer] = []
    printed: str = ""
    skipped: Size = 0  # how many stops before this one were not kept


class Walk(Message):
    """All that one program did."""

    program: ProgramId
    stops: list[Stop]
    origins: list[Origin]
    numbers: list[Numbers]
    skipped: Size = 0  # in all
    is_finished: bool = True


class Needed(Message):
    """The elements of an input on which the right value of the chosen element depends."""

    tensor: Size
    count: Size
    ranges: list[list[tuple[Size, Size]]]  # by axis


class Inside(Message):
    """What the executor saw in one run."""

    type: Literal["inside"] = "inside"
    draw: Name
    configs: list[Name]  # the autotuner's
    config: Size
    is_right: bool
    faults: list[Remark]
    ran_to_the_end: bool
    printed: str
    tensors: list[Tensor]
    writers: list[Writer]
    launches: list[KernelLaunch]
    launch_count: Size
    element: tuple[Size, Sizes] | None  # the chosen tensor, and the index
    needed: list[Needed]
    walks: list[Walk]  # the chosen program's is the first


class NotShown(Message):
    """The question cannot be answered, for a reason that is fit for the student."""

    type: Literal["not-shown"] = "not-shown"
    fault: Remark | None = None
    usage: Words = ""


class Debugged(Message):
    answer: Annotated[Inside | NotShown, Field(discriminator="type")]
