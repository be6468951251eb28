"""Between the service and replay."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from warpgrade_sandbox.protocol.base import Message, Name, Remark
from warpgrade_sandbox.protocol.binaries import FoundBinary, WantsBinary, Whose
from warpgrade_sandbox.protocol.kernels import Kernel, Resources
from warpgrade_sandbox.protocol.speed import Study
from warpgrade_sandbox.protocol.task import Draw, Task
from warpgrade_sandbox.protocol.trace import Recording


class ReplayJob(Message):
    task: Task
    seed: int | None  # None for a rehearsal, which is answered with Replayed and followed by a job
    draws: list[Draw]
    rules: list[str]
    mistakes: list[str]
    allow_torch: list[str]
    allow_torch_in_backward: list[str] | None = None
    alternatives: list[str] | None  # for a profile, the problem's other references
    only_studied: list[str] = []  # cases that are too large to run here, of which a profile gives the facts
    files: dict[str, str]  # the problem's Python, by file name
    cached: list[Whose] = []  # the kernels for which the service may have a binary
    may_time_early: bool = False  # while other cases still compile
    times_baselines: bool = True  # or the service has their times from elsewhere
    is_for_baselines: bool = False  # a rehearsal that answers with their times, at its one case


class Finish(Message):
    """No more recordings will come. If `timed`, the times are wanted."""

    type: Literal["finish"] = "finish"
    timed: bool


GpuUse = Literal["none", "shared", "alone"]


class WantsGpu(Message):
    """Gives up any turn that it has."""

    type: Literal["wants-gpu"] = "wants-gpu"
    use: GpuUse


class GpuNews(Message):
    type: Literal["gpu"] = "gpu"
    turn: Literal["granted", "recalled"]


ANSWERS = TypeAdapter[GpuNews | FoundBinary](Annotated[GpuNews | FoundBinary, Field(discriminator="type")])
ANSWER_STARTS = (b'{"type":"gpu"', b'{"type":"binary"')

ReplayInput = Kernel | Recording | Finish
TO_REPLAY = TypeAdapter[ReplayInput](Annotated[ReplayInput, Field(discriminator="type")])


class Traffic(Message):
    bytes_moved: int
    bytes_in_kernels: int
    naive_bytes: int | None
    padding_share: float  # of the lanes that load an input, those that are masked off


class Checked(Message):
    type: Literal["checked"] = "checked"
    case: Name
    failure: Remark | None = None
    max_error: float | None = None
    reference_error: float | None = None
    breaches: list[Remark] = []  # of the problem's rules
    notes: list[Remark] = []
    traffic: Traffic | None = None
    kernels: list[Name] = []  # the configs of the problem's kernel
    # The required kernels without which some result so far would be wrong. None if this one is not right.
    needed_kernels: list[Name] | None = None
    after: Name | None = None  # as in the recording
    was_run: bool = True


class KernelTime(Message):
    case: Name
    name: Name
    microseconds: float = Field(gt=0, allow_inf_nan=False)


class Overview(Message):
    """An output in blocks of equal size. Its last axis gives the columns, and the others together the rows."""

    shape: list[int]
    block: list[int]  # its rows and columns
    wrong: int
    unwritten: int
    # A character for each block, which gives a share in tenths: "0" only for none, and "a" only for all.
    wrong_tenths: list[str]
    unwritten_tenths: list[str]


class Mismatch(Message):
    tensor: str
    index: list[int]
    actual: str
    expected: str
    map: list[str]
    overview: Overview


# Causes whose message is about one case, which the report must then show.
NAMING_THEIR_CASE = ("grid-too-small", "block-too-small", "wrong-stride")


class FailingCase(Message):
    case: Name
    draw: Name
    mismatch: Mismatch | None = None


class ListedLine(Message):
    line: int
    ir: list[str]
    ptx: list[str]


class Replayed(Message):
    """Replay's last message. `failed` is a case whose timed launch went wrong."""

    type: Literal["replayed"] = "replayed"
    times: list[KernelTime] = []
    disturbed: bool = False
    failed: Checked | None = None
    resources: dict[str, Resources] = {}  # by case
    torch_shares: dict[str, float] = {}  # by case: of the time, that of torch's steps
    # By case, for each config that may be the fastest, of each of its launches.
    studies: dict[str, list[list[Study]]] = {}
    smallest_failure: FailingCase | None = None
    causes: list[Remark] = []
    listing: list[ListedLine] = []


class ProblemBroken(Message):
    """The problem's own Python failed: no fault of the student's."""

    type: Literal["problem-broken"] = "problem-broken"
    detail: str


ReplayMessage = Checked | Replayed | ProblemBroken | WantsGpu | WantsBinary
FROM_REPLAY = TypeAdapter[ReplayMessage](Annotated[ReplayMessage, Field(discriminator="type")])
