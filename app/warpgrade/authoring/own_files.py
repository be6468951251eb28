"""Grades a problem's own files, against the problem or a variant of it."""

import dataclasses
import re
from dataclasses import dataclass
from typing import TypeVar

from warpgrade.authoring.findings import MutantResult, ProblemFault, SolutionResult, error, warning
from warpgrade.authoring.mutants import Mutant
from warpgrade.authoring.toml_lines import KeyLines
from warpgrade.errors import SandboxError
from warpgrade.grading.grader import Grader
from warpgrade.grading.running.run import Request
from warpgrade.isolation.mishaps import BusyError
from warpgrade.problems.folder import Problem
from warpgrade.problems.tables import Table
from warpgrade.report import Mode, Report, Verdict

Tolerant = TypeVar("Tolerant", bound=Table)
REFERENCE, STARTER = "reference.py", "starter.py"
MARGIN = 2  # by which the reference must beat the tolerance
_SEED = 1  # fixed, so that a server finds what the author's own machine did
_AUTHORS_FRAME = re.compile(r'^  File "(problem\.py|reference\.py)", line (\d+), in (\S+)', re.MULTILINE)


@dataclass(frozen=True)
class Graded:
    report: Report
    broken: ProblemFault | None  # why the verdict is grader_error

    @property
    def line(self) -> int | None:
        return None if self.report.passed else self.report.findings[0].line

    @property
    def why(self) -> str:
        return self.report.summary if self.report.passed else self.report.findings[0].message


def variant(problem: Problem, **changes: object) -> Problem:
    return dataclasses.replace(problem, spec=problem.spec.model_copy(update=changes))


class OwnFiles:
    """Each method may run on a thread of its own."""

    def __init__(self, problem: Problem, lines: KeyLines, grader: Grader) -> None:
        self._lines, self._grader = lines, grader
        # Without the reference, so that a fault in it is not blamed on every other file.
        self._at_home = dataclasses.replace(problem, files=problem.student_files())
        self._files = problem.files
        # A reference may always be a `solve`.
        entry = problem.spec.entry.model_copy(update={"function": "solve", "adapter": None})
        self._as_solve = variant(problem, entry=entry)
        self.entry_names = entry.names

    def _grade(self, file: str, source: str, problem: Problem, mode: Mode = "full") -> Graded:
        causes: list[SandboxError] = []
        request = Request(problem, mode, _SEED, None, on_error=causes.append)
        report = self._grader.grade_request(source.encode(), request)
        if report.verdict is not Verdict.GRADER_ERROR:
            return Graded(report, None)
        if report.findings[0].code == "grader-busy":  # it says nothing of the problem
            raise BusyError(str(causes[-1]) if causes else report.summary)
        cause = str(causes[-1]) if causes else report.summary
        last_words = cause.strip().rpartition("\n")[2][:2000]
        if frames := _AUTHORS_FRAME.findall(cause):
            culprit, line, function = frames[-1]
            return Graded(report, error(culprit, f"{function}() failed with {last_words}", int(line)))
        return Graded(report, error(file, f"The grader failed on this file: {last_words}"))

    def solution(self, file: str, expected: str) -> tuple[SolutionResult, list[ProblemFault]]:
        graded = self._grade(file, self._files[file], self._at_home)
        actual, findings = graded.report.verdict, graded.report.findings
        code = next((one.code for one in findings if one.code != "timing-disturbed"), None)
        result = SolutionResult(file=file, expected=expected, actual=actual, code=code)
        if actual == expected:
            return result, []
        message = f"It is filed under {expected}, and its verdict is {actual}. {graded.why}"
        return result, [graded.broken or error(file, message, graded.line)]

    def starter(self) -> list[ProblemFault]:
        source = self._files[STARTER]
        graded = self._grade(STARTER, source, self._at_home, "sample")
        if graded.report.passed and (graded := self._grade(STARTER, source, self._at_home)).report.passed:
            return [error(STARTER, "The starter is accepted as it stands. Leave something to write.")]
        if graded.broken:
            return [graded.broken]
        if graded.report.mode == "full":
            return [warning(STARTER, "The starter passes the example, so a sample run accepts it unchanged.")]
        if graded.report.verdict not in (Verdict.WRONG_ANSWER, Verdict.RULE_VIOLATION):
            message = f"A student who runs the starter unchanged gets {graded.report.verdict}. {graded.why}"
            return [warning(STARTER, message, graded.line)]
        return []

    def reference(self) -> tuple[bool, list[ProblemFault]]:
        """Whether it is right, and its faults."""
        source = self._files[REFERENCE]
        strict = self._grade(REFERENCE, source, _tightened(self._as_solve))
        if strict.report.passed:
            return True, []
        graded = self._grade(REFERENCE, source, self._as_solve)
        if not graded.report.passed:
            message = f"Graded as a solution, the reference gets {graded.report.verdict}. {graded.why}"
            return False, [graded.broken or error(REFERENCE, message, graded.line)]
        spec, failure = self._as_solve.spec, strict.report.failure
        name = next(
            (n for n, draw in spec.draws.items() if failure and draw.description == failure.inputs), ""
        )
        has_its_own = name and (spec.draws[name].rtol or spec.draws[name].atol)
        where = f" in the case {failure.case!r}, on {failure.inputs}" if failure else ""
        message = (
            f"The reference meets the tolerance with less than {MARGIN}× to spare{where}. "
            "Loosen it, or right kernels that round another way will fail."
        )
        line = self._lines.line(("draws", name) if has_its_own else ("tolerance",))
        return True, [error("problem.toml", message, line)]

    def mutant(self, mutant: Mutant) -> MutantResult | None:
        """None if it does not compile, which says nothing about the cases."""
        spec = self._as_solve.spec
        cases = [case.model_copy(update={"timed": False}) for case in spec.cases if case.timed != "only"]
        problem = variant(self._as_solve, cases=cases, rules={}, mistakes={})
        problem = dataclasses.replace(problem, files=self._at_home.files)
        report = self._grade(REFERENCE, mutant.source, problem, "sample").report  # most fall here, and sooner
        if report.passed:
            report = self._grade(REFERENCE, mutant.source, problem).report
        if report.verdict in (Verdict.COMPILE_ERROR, Verdict.GRADER_ERROR):
            return None
        return MutantResult(line=mutant.line, change=mutant.change, caught=not report.passed)


def _tightened(problem: Problem) -> Problem:
    def tighter(table: Tolerant) -> Tolerant:
        if own := getattr(table, "tolerance", None):
            return table.model_copy(update={"tolerance": tighter(own)})
        limits = {name: getattr(table, name, None) for name in ("rtol", "atol")}
        return table.model_copy(update={name: limit / MARGIN for name, limit in limits.items() if limit})

    spec = problem.spec
    return variant(
        problem,
        tolerance=tighter(spec.tolerance),
        draws={name: tighter(draw) for name, draw in spec.draws.items()},
        outputs={name: tighter(output) for name, output in spec.outputs.items()},
        cases=list(map(tighter, spec.cases)),
    )
