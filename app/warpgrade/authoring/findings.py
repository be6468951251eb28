"""The report of one check of a problem."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, computed_field

from warpgrade.report import Text


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True)


class ProblemFault(_Model):
    severity: Literal["error", "warning"]
    file: Text | None = None
    line: int | None = None
    message: Text


class SolutionResult(_Model):
    file: Text
    expected: str
    actual: str
    code: Text | None = None  # of the first finding


class MutantResult(_Model):
    line: int  # in reference.py
    change: Text
    caught: bool


class CheckReport(_Model):
    slug: Text
    faults: list[ProblemFault] = []
    solutions: list[SolutionResult] = []
    mutants: list[MutantResult] = []
    device: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not any(fault.severity == "error" for fault in self.faults)


def error(file: str | None, message: str, line: int | None = None) -> ProblemFault:
    return ProblemFault(severity="error", file=file, line=line, message=message)


def warning(file: str | None, message: str, line: int | None = None) -> ProblemFault:
    return ProblemFault(severity="warning", file=file, line=line, message=message)
