"""The messages between the service, a slot's supervisor, capture and replay.

The service and a supervisor exchange frames. DATA frames carry the child's own channel, on which
each message is one line of JSON.
"""

import hashlib
import math
import struct
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, model_validator

KIB = 1 << 10
MIB = 1 << 20
MAX_KERNELS = 512
MAX_LAUNCHES = 16_384
MAX_CONFIGS = 128
MAX_VIEWS = 16
MAX_KEPT_INTEGER_BYTES = 64 * KIB
MAX_MESSAGE_CHARS = 2000
MAX_SCRATCH_FILES = 4096

DType = Literal[
    "float16", "bfloat16", "float32", "float64", "bool", "uint8", "int8", "int16", "int32", "int64"
]
ITEM_BYTES: dict[DType, int] = {
    "float16": 2, "bfloat16": 2, "float32": 4, "float64": 8,
    "bool": 1, "uint8": 1, "int8": 1, "int16": 2, "int32": 4, "int64": 8,
}  # fmt: skip

Role = Literal["capture", "replay"]
Severity = Literal["error", "warning", "note"]
Scalar = bool | int | float
Name = Annotated[str, Field(max_length=200)]
Size = Annotated[int, Field(ge=0, lt=1 << 48)]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, ser_json_inf_nan="constants")

    def to_line(self) -> bytes:
        return self.model_dump_json().encode() + b"\n"


PACKAGE_FOLDER = Path(__file__).parent


def code_digest() -> str:
    """Identifies this package's code, so that the service can refuse a stale sandbox image."""
    digest = hashlib.sha256()
    for path in sorted(PACKAGE_FOLDER.rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


# Between the service and a supervisor


class Frame(IntEnum):
    DATA = 1  # either way: bytes of the child's channel
    START = 2  # to the slot: a job begins, under this Allowance; sent again, it restarts the clock
    STOP = 3  # to the slot, last in every job: end it if need be, and make the next child
    IDLE = 6  # to the slot: stop the clock until the next START
    ENDED = 4  # to the service: an Ending
    REFUSED = 5  # to the service: why this slot cannot start, as text

    def pack(self, payload: bytes = b"") -> bytes:
        return FRAME_HEADER.pack(self, len(payload)) + payload


FRAME_HEADER = struct.Struct(">BI")


class Limits(Message):
    source_kib: int = Field(256, gt=0)
    output_kib: int = Field(64, gt=0, le=512)
    capture_seconds: float = Field(20, gt=0)
    replay_seconds: float = Field(20, gt=0)
    # Of the processor's, so that a busy host gives the same findings.
    diagnosis_seconds: float = Field(0.35, gt=0)
    memory_mib: int = Field(4096, gt=0)
    gpu_memory_mib: int = Field(4096, gt=0)
    tasks: int = Field(128, gt=0)
    scratch_mib: int = Field(512, gt=0)
    recording_mib: int = Field(8, gt=0)


class SlotConfig(Message):
    role: Role
    gpu: bool
    confinement: Literal["local", "container", "none"]
    scratch: str
    scratch_bytes: int  # the hard limit, above any job's
    hidden: list[str]
    once: bool  # serve one job, with no warming up
    nice: int
    code: str


class Allowance(Message):
    seconds: float
    limits: Limits


Limit = Literal["time", "memory", "gpu-memory", "tasks", "scratch", "recording"]


class Ending(Message):
    status: int  # the exit status, or minus the signal
    limit: Limit | None
    output: str
    output_cut: bool
    starved_seconds: float  # for which it could have run, had others not held the cores


class Card(Message):
    name: str
    capability: int
    multiprocessors: int
    shared_bytes: int
    threads_per_multiprocessor: int
    memory_bytes: int
    l2_bytes: int
    clock_khz: int
    memory_clock_khz: int
    memory_bus_bits: int


CARDS = {
    short_name: Card(**dict(zip(Card.model_fields, figures, strict=True)))  # type: ignore[arg-type]
    for short_name, figures in {
        "h100": ("NVIDIA H100", 90, 132, 227 * KIB, 2048, 80 << 30, 50 * MIB, 1_980_000, 2_619_000, 5120),
        "a100": ("NVIDIA A100", 80, 108, 163 * KIB, 2048, 40 << 30, 40 * MIB, 1_410_000, 1_215_000, 5120),
        "l4": ("NVIDIA L4", 89, 58, 99 * KIB, 1536, 24 << 30, 48 * MIB, 2_040_000, 6_251_000, 192),
        "t4": ("NVIDIA T4", 75, 40, 64 * KIB, 1024, 16 << 30, 4 * MIB, 1_590_000, 5_001_000, 256),
    }.items()
}


class Ready(Message):
    """A child's first message, sent before it has seen a job."""

    triton: str
    torch: str
    card: Card | None


# The problem, as far as sandboxes need it


class Layout(Message):
    """A tensor's place in its allocation. The offset and strides count elements."""

    dtype: DType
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
    def end_bytes(self) -> int:
        if not self.elements:
            return 0
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return (self.offset + last + 1) * ITEM_BYTES[self.dtype]


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Case(Message):
    name: str
    shape: dict[str, int]
    scalars: dict[str, Scalar]
    inputs: dict[str, Layout]
    outputs: dict[str, Layout]
    timed: bool
    optional: bool

    @property
    def label(self) -> str:
        """With the scalars that choose what is computed, such as an axis or a flag."""
        choices = {name: value for name, value in self.scalars.items() if not isinstance(value, float)}
        return ", ".join(f"{name}={value}" for name, value in (self.shape | choices).items())

    @property
    def minimum_bytes(self) -> int:
        tensors = (*self.inputs.values(), *self.outputs.values())
        return sum(tensor.elements * ITEM_BYTES[tensor.dtype] for tensor in tensors)


class Task(Message):
    """What both stages are told. The first case is the example."""

    entry: Literal["run", "solve"]
    kernel: str
    cases: list[Case]
    card: Card
    limits: Limits


class Draw(Message):
    """One kind of input, tried at every shape."""

    name: str
    description: str
    rtol: float
    atol: float


class Remark(Message):
    """A finding as a sandbox states it. The service's catalogue turns the code into a verdict."""

    code: Name
    message: Annotated[str, Field(max_length=MAX_MESSAGE_CHARS)]
    line: Annotated[int, Field(ge=1, le=10_000_000)] | None = None
    fix: Annotated[str, Field(max_length=MAX_MESSAGE_CHARS)] | None = None  # lines of code to write


class Resources(Message):
    registers: int = Field(ge=0, le=255)
    spills: Size
    shared_bytes: Size
    warps: int = Field(ge=1, le=32)


# Capture


class CaptureJob(Message):
    task: Task
    source: str
    replay_compiles: bool
    # For a file that lacks the entry function: the starter's, and one that calls the file's own {wrapper}.
    starter_entry: str
    adapter: str | None


class KernelOptions(Message):
    num_warps: Literal[1, 2, 4, 8, 16, 32]
    num_stages: int = Field(ge=0, le=32)
    maxnreg: int | None = Field(ge=1, le=255)
    enable_fp_fusion: bool
    enable_reflect_ftz: bool


class Kernel(Message):
    """Sent before any recording that uses it. Of two with one id, the first counts."""

    type: Literal["kernel"] = "kernel"
    id: Name
    name: Name
    ir: str
    options: KernelOptions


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


class Returned(Message):
    """What the entry function returned at the example."""

    type: Literal["returned"] = "returned"
    text: Name
    is_true: bool


class Compiled(Message):
    """Sent for the example's kernels where replay compiles none."""

    type: Literal["compiled"] = "compiled"
    kernel: Name
    resources: Resources


class Noted(Message):
    type: Literal["noted"] = "noted"
    note: Remark


class Captured(Message):
    """Capture's last message. A failure here means that the file could not be loaded."""

    type: Literal["captured"] = "captured"
    failure: Remark | None = None


CaptureMessage = Kernel | Recording | Returned | Compiled | Noted | Captured
FROM_CAPTURE = TypeAdapter[CaptureMessage](Annotated[CaptureMessage, Field(discriminator="type")])


# Replay


class ReplayJob(Message):
    task: Task
    seed: int | None  # None for a rehearsal, which is answered with Replayed and followed by a job
    draws: list[Draw]
    rules: list[str]
    mistakes: list[str]
    alternatives: list[str] | None  # for a profile, the problem's other references
    files: dict[str, str]  # the problem's Python, by file name


class Finish(Message):
    """No more recordings will come. If `timed`, replay now has the GPU for its timing."""

    type: Literal["finish"] = "finish"
    timed: bool


ReplayInput = Kernel | Recording | Finish
TO_REPLAY = TypeAdapter[ReplayInput](Annotated[ReplayInput, Field(discriminator="type")])


class Traffic(Message):
    bytes_moved: int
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


class KernelTime(Message):
    case: Name
    name: Name
    microseconds: float = Field(gt=0, allow_inf_nan=False)


class Mismatch(Message):
    tensor: str
    index: list[int]
    actual: str
    expected: str
    map: list[str]


class Failure(Message):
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
    smallest_failure: Failure | None = None
    causes: list[Remark] = []
    listing: list[ListedLine] = []


class ProblemBroken(Message):
    """The problem's own Python failed: no fault of the student's."""

    type: Literal["problem-broken"] = "problem-broken"
    detail: str


ReplayMessage = Checked | Replayed | ProblemBroken
FROM_REPLAY = TypeAdapter[ReplayMessage](Annotated[ReplayMessage, Field(discriminator="type")])


# An audit: replay tries the problem's own Python, for its author. It ends with Replayed.


class AuditJob(Message):
    files: dict[str, str]
    card: Card
    replay: ReplayJob | None  # None if problem.toml is too faulty to make one


class AuditStep(Message):
    """Sent before each call of the author's code, which may never return."""

    type: Literal["audit-step"] = "audit-step"
    file: Name
    doing: str


class Flaw(Message):
    type: Literal["flaw"] = "flaw"
    severity: Literal["error", "warning"]
    file: Name
    message: str
    line: int | None = None
    key: tuple[str, ...] = ()  # its place in problem.toml
    function: str | None = None
    is_fatal: bool = False  # it ended the audit


FIRST_TO_REPLAY = TypeAdapter[ReplayJob | AuditJob](ReplayJob | AuditJob)
FROM_AUDIT = TypeAdapter[AuditStep | Flaw | Replayed](AuditStep | Flaw | Replayed)
