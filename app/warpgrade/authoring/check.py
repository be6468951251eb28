"""Checks a problem, and lists all its faults at once."""

import itertools
import time
import tokenize
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from warpgrade.authoring import spec_faults
from warpgrade.authoring.contents import faults_of_contents, faults_of_prose, solutions_in
from warpgrade.authoring.findings import (
    CheckReport,
    MutantResult,
    ProblemFault,
    SolutionResult,
    error,
    warning,
)
from warpgrade.authoring.loops import Unbounded
from warpgrade.authoring.mutants import MAX_SOURCE_CHARS, Mutant, mutants_of
from warpgrade.authoring.own_files import REFERENCE, STARTER, OwnFiles, variant
from warpgrade.authoring.sizes import faults_of_sizes
from warpgrade.errors import InvalidProblemError, UsageError
from warpgrade.grading.grader import Grader
from warpgrade.problems.archive import check_files
from warpgrade.problems.folder import FileError, Problem
from warpgrade.report import Verdict
from warpgrade_sandbox.protocol.problem_check import ProblemRemark

MAX_MUTANTS = 16
MUTATION_SECONDS = 60  # after which no further mutant is started


def check_problem(
    slug: str,
    files: dict[str, str],
    grader: Grader,
    *,
    on_progress: Callable[[str], object] | None = None,
    mutate: bool = True,
    slots: int | None = None,
) -> CheckReport:
    """A bad problem gives a report. Only a sandbox that cannot start raises, with SandboxError.

    `on_progress` is called on the caller's thread, with a line of text that may hold a file's name. It uses all
    of the grader's slots, or as many as `slots`.
    """
    try:
        files = check_files(files)
    except InvalidProblemError as refusal:
        return refused(slug, refusal, device_of(grader))
    check = _Check(slug, files, grader, on_progress or (lambda text: None))
    check.run(mutate, slots or grader.slots)
    faults = sorted(set(check.faults), key=lambda f: (f.severity, f.file or "", f.line or 0, f.message))
    return CheckReport(
        slug=slug, faults=faults, solutions=check.solutions, mutants=check.mutants, device=device_of(grader)
    )


def device_of(grader: Grader) -> str:
    return "cuda" if grader.machine.gpus else "sim"


def refused(slug: str, refusal: InvalidProblemError, device: str) -> CheckReport:
    """For a problem whose files cannot even be taken."""
    file, line = (refusal.file, refusal.line) if isinstance(refusal, FileError) else (None, None)
    return CheckReport(slug=slug, faults=[error(file, str(refusal), line)], device=device)


class _Check:
    def __init__(
        self, slug: str, files: dict[str, str], grader: Grader, say: Callable[[str], object]
    ) -> None:
        self._slug, self._files, self._grader, self._say = slug, files, grader, say
        text = files.get(spec_faults.FILE)
        self._reading = spec_faults.Reading() if text is None else spec_faults.read_spec(text)
        self.faults = [*faults_of_contents(slug, files), *self._reading.faults]
        if spec := self._reading.spec:
            self.faults += faults_of_prose(files, spec.entry)
            self.faults += faults_of_sizes(spec, self._reading.lines)
        self.solutions: list[SolutionResult] = []
        self.mutants: list[MutantResult] = []

    def run(self, mutate: bool, slots: int) -> None:
        problem = self._problem()
        self._say(f"Trying problem.py and {REFERENCE}")
        remarks = self._grader.check_authors_code(self._files, problem.spec if problem else None)
        self.faults += map(self._fault_from, remarks)
        broken = {remark.function or remark.file for remark in remarks if remark.severity == "error"}
        is_hopeless = (
            broken & {"problem.py", "make_inputs", "expected", "check"} or "problem.py" not in self._files
        )
        if (
            not problem
            or is_hopeless
            or any(remark.is_fatal and remark.file != REFERENCE for remark in remarks)
        ):
            return
        working = _without(broken, problem)
        solutions = solutions_in(self._files)
        if len(working.spec.rules) < len(problem.spec.rules):  # they would only echo the broken rule
            solutions = {
                file: folder for file, folder in solutions.items() if folder != Verdict.RULE_VIOLATION
            }
        has_reference = REFERENCE in self._files and not broken & {REFERENCE, "solve"}
        own_files = OwnFiles(working, self._reading.lines, self._grader)
        threads = ThreadPoolExecutor(slots, thread_name_prefix="warpgrade-check")
        try:
            if self._grade_files(own_files, threads, solutions, has_reference) and mutate:
                self._mutate(own_files, threads)
        finally:
            threads.shutdown(cancel_futures=True)

    def _problem(self) -> Problem | None:
        if not self._reading.spec:
            return None
        problem = Problem(self._slug, {STARTER: ""} | self._files, self._reading.spec)
        try:
            self._grader.check_device(problem)
        except UsageError as refusal:
            self.faults.append(
                error(spec_faults.FILE, str(refusal), self._reading.lines.line(["requires_gpu"]))
            )
            return None
        return problem

    def _fault_from(self, remark: ProblemRemark) -> ProblemFault:
        line = self._reading.lines.line(remark.key) if remark.key else remark.line
        return ProblemFault(severity=remark.severity, file=remark.file, line=line, message=remark.message)

    def _grade_files(
        self, own_files: OwnFiles, threads: ThreadPoolExecutor, solutions: dict[str, str], has_reference: bool
    ) -> bool:
        """Returns whether the reference is right."""
        reference = threads.submit(own_files.reference) if has_reference else None
        starter = threads.submit(own_files.starter) if STARTER in self._files else None
        results = threads.map(own_files.solution, solutions, solutions.values())
        self._say("Grading the reference and the starter")
        is_right, faults = reference.result() if reference else (False, [])
        self.faults += [*faults, *(starter.result() if starter else ())]
        for file in solutions:
            self._say(f"Grading {file}")
            result, faults = next(results)
            self.solutions.append(result)
            self.faults += faults
        return is_right

    def _mutants(self, names: list[str]) -> list[Mutant]:
        source, line = self._files[REFERENCE], None
        reason = f"it is longer than {MAX_SOURCE_CHARS:,} characters"
        try:
            if len(source) <= MAX_SOURCE_CHARS:
                return list(itertools.islice(mutants_of(source, names), MAX_MUTANTS))
        except Unbounded as loop:
            reason, line = f"{loop.reason}, and a mutant might never end", loop.line
        except (tokenize.TokenError, SyntaxError):
            reason = "it has syntax that this version of Python lacks"
        self.faults.append(warning(REFERENCE, f"The reference was not mutated: {reason}.", line))
        return []

    def _mutate(self, own_files: OwnFiles, threads: ThreadPoolExecutor) -> None:
        mutants, deadline, late = (
            self._mutants(own_files.entry_names),
            time.monotonic() + MUTATION_SECONDS,
            [],
        )

        def try_in_time(mutant: Mutant) -> MutantResult | None:
            if time.monotonic() < deadline:
                return own_files.mutant(mutant)
            late.append(mutant)
            return None

        results = threads.map(try_in_time, mutants)
        for number in range(1, len(mutants) + 1):
            self._say(f"Grading mutant {number} of {len(mutants)}")
            if result := next(results):
                self.mutants.append(result)
        self.mutants.sort(key=lambda result: result.line)
        for missed in (result for result in self.mutants if not result.caught):
            message = (
                f"No case catches {missed.change}. Unless that is harmless, add a case or a draw that does."
            )
            self.faults.append(warning(REFERENCE, message, missed.line))
        if late:
            message = (
                f"{len(late)} of {len(mutants)} mutants were not tried: their {MUTATION_SECONDS} s ran out."
            )
            self.faults.append(warning(REFERENCE, message))


def _without(functions: set[str], problem: Problem) -> Problem:
    """Without the rules and mistakes whose functions these are, so that the rest can still be checked."""
    kept = {
        f"{kind}s": {
            code: table
            for code, table in tables.items()
            if f"{kind}_{code.replace('-', '_')}" not in functions
        }
        for kind, tables in (("rule", problem.spec.rules), ("mistake", problem.spec.mistakes))
    }
    return variant(problem, **kept)
