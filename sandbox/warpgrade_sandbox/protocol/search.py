"""The search for a mistake's line, after the grade."""

from typing import Annotated, Literal

from pydantic import Field

from warpgrade_sandbox.protocol.base import Line, Message, Name, Remark
from warpgrade_sandbox.protocol.inspection import Inspection
from warpgrade_sandbox.protocol.replay import FailingCase

KernelChange = Literal[
    "operation", "operand", "operands", "variables", "addition", "removal", "mask", "padding", "precision"
]
HostChange = Literal["number", "tensor", "swap", "grid", "block", "fill", "results", "torch-step"]


class Screening(Message):
    """Asks which of the cases fail with this code."""

    inspection: Inspection
    code: Name
    origin: Name  # the problem's case that they were shrunk from


class Screened(Message):
    failing: list[Name]


class Search(Message):
    inspection: Inspection
    code: Name
    origin: Name
    specimens: list[Name]  # cases that may fail with that code, the smallest first
    trials: list[Name]  # the cases at which a repair must be right


class Repair(Message):
    """Where an edit made the file right. The edit is the answer, and stays in the sandbox."""

    change: KernelChange | HostChange
    cost: float  # the lower, the likelier a slip
    line: Line
    kernel: Name = ""
    parameters: Annotated[list[Name], Field(max_length=2)] = []  # of the kernel, whose arguments changed
    uses: Annotated[
        list[Line], Field(max_length=32)
    ] = []  # the kernel's lines that use those, or make the block


class Searched(Message):
    smallest: FailingCase | None = None
    failure: Remark | None = None  # at that case
    repairs: list[Repair] = []
    trials: int = 0
    config: Annotated[str, Field(max_length=500)] | None = None  # that fails there, while another is right
