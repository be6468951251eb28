"""A batch's results, as CSV and as JSON Lines. Each row is on disk as soon as it is known."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from warpgrade.batch.runner import Graded
from warpgrade.errors import UsageError
from warpgrade.platforms.tables import Cell, write_table
from warpgrade.problems.hidden import as_reported
from warpgrade.problems.spec import ProblemSpec
from warpgrade.report import Verdict
from warpgrade.scoring import Credit, share, speed_vs

COLUMNS = (
    *("file", "id", "student", "late", "verdict", "score", "finding", "line", "summary"),
    *("speed_vs_torch", "speed_vs_reference", "disturbed", "seed", "problem"),
)


@dataclass(frozen=True)
class Scheme:
    spec: ProblemSpec | None  # None where each item has its own problem
    credit: Credit
    points: float


def describe(graded: Graded, scheme: Scheme) -> dict[str, Any]:
    """A value for each of COLUMNS."""
    item, report = graded.item, graded.report
    row: dict[str, Any] = dict.fromkeys(COLUMNS)
    row.update(file=item.file, id=item.id, verdict=graded.verdict.value, summary=graded.summary)
    if item.owner:
        row.update(student=item.owner.name, late=item.owner.late)
    if item.unmatched:
        row.update(finding=item.unmatched.code)
    if graded.problem:
        row.update(problem=graded.problem.slug)
    spec = as_reported(item.problem.spec) if item.problem else scheme.spec
    if spec and report and report.verdict is not Verdict.GRADER_ERROR:
        row.update(
            score=round(scheme.points * share(report, spec, scheme.credit), 4),
            speed_vs_torch=_rounded(speed_vs(report, "torch", spec)),
            speed_vs_reference=_rounded(speed_vs(report, "reference", spec)),
            disturbed=report.timing.disturbed if report.timing.kernels else None,
            seed=report.seed,
        )
        if not report.passed:
            row.update(finding=report.findings[0].code, line=report.findings[0].line)
    return row


def _rounded(ratio: float | None) -> float | None:
    return None if ratio is None else round(ratio, 3)


def csv_header() -> bytes:
    return write_table([COLUMNS])


def csv_row(row: dict[str, Any]) -> bytes:
    return write_table([[_cell(value) for value in row.values()]])


def _cell(value: object) -> Cell:
    # Integers go as text, since a long id would not survive as a float.
    return value if isinstance(value, str | float | None) else json.dumps(value, ensure_ascii=False)


def json_row(row: dict[str, Any], graded: Graded) -> bytes:
    report = graded.report.model_dump(mode="json") if graded.report else None
    passed = graded.verdict is Verdict.ACCEPTED
    return (
        json.dumps(row | {"passed": passed, "input": graded.item.fields, "report": report}).encode() + b"\n"
    )


class Output:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._explained():
            self._file = path.open("wb")

    def write(self, data: bytes) -> None:
        with self._explained():
            self._file.write(data)
            self._file.flush()

    def close(self) -> None:
        with self._explained():
            self._file.close()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(f"Cannot write {self._path}: {error.strerror}.") from None
