"""The report of one grade. Fields are only ever added, and readers must accept unknown ones."""

import re
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, FiniteFloat, computed_field

GradeMode = Literal["sample", "full"]
Mode = Literal["sample", "full", "profile"]

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
Text = Annotated[str, AfterValidator(lambda text: _UNSTORABLE.sub("\ufffd", text))]


class Verdict(StrEnum):
    """In order of rank: of two that apply, a report gives the earlier."""

    INVALID_SUBMISSION = "invalid_submission"
    OUT_OF_BOUNDS = "out_of_bounds"
    COMPILE_ERROR = "compile_error"
    RULE_VIOLATION = "rule_violation"
    MEMORY_LIMIT = "memory_limit"
    TIME_LIMIT = "time_limit"
    RUNTIME_ERROR = "runtime_error"
    WRONG_ANSWER = "wrong_answer"
    GRADER_ERROR = "grader_error"
    ACCEPTED = "accepted"


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True)


class Finding(_Model):
    code: str
    severity: Literal["error", "warning", "note"]
    line: int | None = None
    file: Text | None = None  # only where the submission has several
    message: Text
    hint: Text | None = None
    source_line: Text | None = None
    fix: Text | None = None


class CaseResult(_Model):
    name: str
    group: str
    shape: dict[str, int]
    passed: bool
    skipped: bool = False
    hidden: bool = False
    max_error: FiniteFloat | None = None
    reference_error: FiniteFloat | None = None


class KernelTiming(_Model):
    shape: dict[str, int]
    name: str
    us: FiniteFloat
    gbps: FiniteFloat
    tflops: FiniteFloat | None = None
    case: str | None = None


class Timing(_Model):
    device: str
    simulated: bool
    wall_ms: int
    stages_ms: dict[str, int] = {}
    kernels: list[KernelTiming] = []
    disturbed: bool = False


class Overview(_Model):
    """An output in blocks of equal size. Its last axis gives the columns, and the others together the rows."""

    shape: list[int]
    block: list[int]  # its rows and columns
    wrong: int
    unwritten: int
    # A character for each block, which gives a share in tenths: "0" only for none, and "a" only for all.
    wrong_tenths: list[str]
    unwritten_tenths: list[str]


class Failure(_Model):
    """The smallest failing case. The output's details are there if the kernel ran to its end."""

    case: str
    shape: dict[str, int]
    inputs: str
    reproduce: str
    apart: Text | None = None  # what the cases that fail have in common, and no other has
    tensor: str | None = None
    index: list[int] | None = None
    actual: str | None = None
    expected: str | None = None
    map: list[str] = []  # "." right, "x" wrong, "_" never written
    overview: Overview | None = None


class Performance(_Model):
    """A right kernel at one shape. What was not measured there is None."""

    shape: dict[str, int]
    warps: int | None = None
    registers: int | None = None
    spills: int | None = None
    shared_bytes: int | None = None
    occupancy: FiniteFloat | None = None
    occupancy_limit: str | None = None
    padding_share: FiniteFloat | None = None
    flops: int | None = None
    bytes_minimum: int
    bytes_moved: int | None = None
    bytes_naive: int | None = None
    share_of_copy: FiniteFloat | None = None
    speed_vs_reference: FiniteFloat | None = None
    speed_vs_torch: FiniteFloat | None = None
    torch_share: FiniteFloat | None = None
    triton_share_of_bytes: FiniteFloat | None = None
    roof: str | None = None
    share_of_roof: FiniteFloat | None = None


class _OnALine(_Model):
    line: int | None = None
    file: Text | None = None
    source_line: Text | None = None


class AccessFacts(_OnALine):
    """One load, store or atomic, in one turn of one program."""

    kind: str
    tensor: Text
    sectors_touched: int | None
    sectors_needed: int
    vector_bytes: int | None
    bulk: bool


class DotFacts(_OnALine):
    tile: tuple[int, int, int]
    dtype: str
    tensor_cores: bool | None
    pipelined: bool | None


class LaunchFacts(_OnALine):
    """The launches of one kernel with one grid, at one shape. What only a binary shows is None without one."""

    shape: dict[str, int]
    kernel: Text
    config: Text | None
    launches: int
    programs: int
    waves: FiniteFloat | None
    busy_share: FiniteFloat
    spills: int | None
    accesses: list[AccessFacts]
    dots: list[DotFacts]


class ProfilePoint(_Model):
    size: int
    warps: int | None
    gbps: dict[str, FiniteFloat]
    tflops: dict[str, FiniteFloat] = {}


class SourceLine(_Model):
    line: int
    file: Text | None = None
    source: Text
    ir: list[Text]
    ptx: list[Text]


class Profile(_Model):
    dimension: str | None
    fixed: dict[str, int]
    points: list[ProfilePoint]
    advice: list[str]
    listing: list[SourceLine]


class Report(_Model):
    format: int = 1
    problem: str
    problem_version: str
    mode: Mode
    verdict: Verdict
    summary: Text
    run_result: Text | None = None
    stdout: Text = ""
    cases: list[CaseResult] = []
    findings: list[Finding] = []
    failure: Failure | None = None
    performance: list[Performance] = []
    launches: list[LaunchFacts] = []
    profile: Profile | None = None
    search: Literal["pending", "done"] | None = None  # for the mistake's line; None if there is none to make
    timing: Timing
    seed: int
    sandbox: str
    versions: dict[str, str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.ACCEPTED
