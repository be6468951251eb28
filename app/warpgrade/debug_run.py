"""What the debugger is asked, and what it shows."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictInt, computed_field

from warpgrade.report import Finding, Text
from warpgrade_sandbox.protocol.debugging import Inside

MAX_OWN_ELEMENTS = 4096
_Name = Annotated[Text, Field(max_length=200)]
_Place = Annotated[int, Field(ge=0, lt=1 << 31)]
_Places = Annotated[list[_Place], Field(max_length=8)]
_Scalar = StrictBool | Annotated[StrictInt, Field(ge=-(1 << 63), lt=1 << 63)] | float


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")


class OwnTensor(_Model):
    shape: _Places
    values: Annotated[list[float], Field(max_length=MAX_OWN_ELEMENTS)]  # in row-major order


class DebugRequest(_Model):
    """The shape, the scalars and the tensors change the case. What is not chosen is taken from the first failure."""

    case: _Name | None = None
    shape: Annotated[dict[_Name, Annotated[int, Field(ge=1, lt=1 << 31)]], Field(max_length=32)] = {}
    scalars: Annotated[dict[_Name, _Scalar], Field(max_length=32)] = {}
    tensors: Annotated[dict[_Name, OwnTensor], Field(max_length=32)] = {}
    draw: _Name | None = None
    config: _Place | None = None
    launch: _Place | None = None
    program: _Places | None = None
    output: _Name | None = None
    element: _Places | None = None

    @property
    def is_own(self) -> bool:
        return bool(self.shape or self.scalars or self.tensors)


class DebuggedFile(_Model):
    path: Text  # empty for a lone file
    text: Text
    lines_before: int  # in the numbering of `inside`


class DebugRun(_Model):
    """`inside` is missing if the file never got as far as a launch that could be run."""

    model_config = ConfigDict(extra="ignore")

    problem: str
    title: Text
    seed: int
    case: str
    is_own: bool  # the student changed the case
    shape: dict[str, int]
    scalars: dict[str, _Scalar]
    inputs: Text  # in words
    files: list[DebuggedFile]
    breakpoints: list[int]
    findings: list[Finding]
    stdout: Text
    inside: Inside | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def is_right(self) -> bool:
        """At this case alone, and whatever the problem's rules say of it."""
        return bool(self.inside and self.inside.is_right) and all(
            one.severity != "error" for one in self.findings
        )

    def with_plain_numbers(self) -> dict[str, Any]:
        """As JSON has it, but with each array as its shape and a flat list, in place of base64 and places in a list."""
        whole = self.model_dump(mode="json")
        if not self.inside:
            return whole
        for tensor, dumped in zip(self.inside.tensors, whole["inside"]["tensors"], strict=True):
            for key in ("values", "expected", "states", "writers", "programs"):
                dumped[key] = (numbers := getattr(tensor, key)) and numbers.plain()
        for walk, dumped in zip(self.inside.walks, whole["inside"]["walks"], strict=True):
            arrays = dict(enumerate(numbers.plain() for numbers in walk.numbers))
            del dumped["numbers"], dumped["origins"]
            for part in (part for stop in dumped["stops"] for part in (*stop["tiles"], *stop["transfers"])):
                part.pop("origin", None)
                part.update(
                    {key: arrays.get(part[key]) for key in ("values", "masked", "offsets") if key in part}
                )
        return whole
