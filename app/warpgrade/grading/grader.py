"""Grades files, on slots that it keeps warm."""

import contextlib
import functools
import logging
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import Self, get_args

from warpgrade.debug_run import DebugRequest, DebugRun
from warpgrade.errors import SandboxError, UsageError
from warpgrade.grading.basics import DEFAULT_PROBLEM, MAX_SEED
from warpgrade.grading.findings.codes import Rejected, finding
from warpgrade.grading.reading.entry_file import sources_for
from warpgrade.grading.reading.files import read_files
from warpgrade.grading.reading.packing import pack, read_paths
from warpgrade.grading.reading.statements import about_breakpoints
from warpgrade.grading.reporting.concealment import reached_its_end, with_hidden_cases
from warpgrade.grading.reporting.failure import describe_failure
from warpgrade.grading.reporting.headline import headline
from warpgrade.grading.reporting.judgement import ranked
from warpgrade.grading.reporting.located import symptom_of, with_search
from warpgrade.grading.reporting.performance import describe_performance
from warpgrade.grading.reporting.placing import placed, without_package_paths
from warpgrade.grading.reporting.profile import describe_profile
from warpgrade.grading.reporting.speed import Speed
from warpgrade.grading.running import neighbours
from warpgrade.grading.running.debugging import Debugger, Room
from warpgrade.grading.running.exchange import BrokenProblemError
from warpgrade.grading.running.problem_check import OnTick, check_authors_code, rule_out_the_problem
from warpgrade.grading.running.replay_jobs import rehearsal_of
from warpgrade.grading.running.run import MadeWay, Request, Result, run_on_station
from warpgrade.grading.running.search import Searcher
from warpgrade.grading.running.survey import survey_task
from warpgrade.isolation.machine import Machine, examine
from warpgrade.isolation.mishaps import BusyError, KilledError
from warpgrade.isolation.pool import Pool
from warpgrade.isolation.stations import Stations
from warpgrade.problems.folder import Problem, find_problem
from warpgrade.problems.hidden import hidden_part, visible_part
from warpgrade.problems.spec import ProblemSpec
from warpgrade.report import CaseResult, Finding, Mode, Report, Timing, Verdict
from warpgrade.settings import Settings
from warpgrade_sandbox.protocol.cards import CARDS
from warpgrade_sandbox.protocol.problem_check import ProblemRemark
from warpgrade_sandbox.protocol.survey import Survey, SurveyJob, Unsuited

log = logging.getLogger(__name__)

_TRIES = 2


def new_seed() -> int:
    return secrets.randbelow(MAX_SEED + 1)


def _found(problem: str | Path | Problem) -> Problem:
    return problem if isinstance(problem, Problem) else find_problem(problem)


def _encoded(source: bytes | str) -> bytes:
    return source.encode(errors="surrogatepass") if isinstance(source, str) else source


def _packed(source: bytes | str | Mapping[str, bytes | str]) -> bytes:
    if isinstance(source, Mapping):
        return pack((path, _encoded(one)) for path, one in source.items())
    return _encoded(source)


class Grader:
    """Safe to share between threads. Close it, or use it in a `with` block, to end its sandboxes.

    With `once`, it starts one slot and spends nothing on making later grades quick. `machine` is private: it
    takes the place of the sandbox and device that the settings would choose.
    """

    def __init__(
        self, settings: Settings | None = None, *, once: bool = False, machine: Machine | None = None
    ) -> None:
        self.settings = settings or Settings()
        self.machine = machine or examine(self.settings)
        self._stations = Stations(self.settings, self.machine, once)

    @property
    def slots(self) -> int:
        """How many files it grades at once."""
        return self._stations.slots

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        for station in self._stations.all:
            station.close()

    def check_device(self, problem: Problem) -> None:
        """Raises UsageError if the problem cannot be graded on this grader's device."""
        if problem.spec.requires_gpu and not self.machine.gpus:
            raise UsageError(
                f"The problem {problem.slug} sets requires_gpu, and this grader runs on the simulator. "
                "Grade it on a machine with an NVIDIA GPU, with the device cuda."
            )

    def warm_up(self, problem: str | Path | Problem = DEFAULT_PROBLEM) -> None:
        """Returns once every slot is ready for this problem. Raises SandboxError if none can start."""
        problem = _found(problem)
        self.check_device(problem)
        with contextlib.ExitStack() as stack:
            pools: list[Pool] = []
            for station in self._stations.all:
                opened = stack.enter_context(station.pools(problem.spec.limits))
                # Replay puts the real card in this one's place.
                opened.replay.rehearsal = rehearsal_of(problem, station, CARDS[self.settings.sim_gpu])
                pools += opened.all
                if station.binaries:
                    station.binaries.start()
            for pool in pools:
                pool.fill()
            for pool in pools:
                pool.wait_until_full()

    def grade(
        self,
        source: bytes | str | Mapping[str, bytes | str],
        problem: str | Path | Problem = DEFAULT_PROBLEM,
        *,
        mode: Mode = "full",
        seed: int | None = None,
        on_case: Callable[[CaseResult], object] | None = None,
    ) -> Report:
        """`source` is a file, a zip, or several files by their paths.

        `on_case` is called with each case as it finishes; after a retry, it may see one again.
        """
        if mode not in get_args(Mode) or not 0 <= (seed or 0) <= MAX_SEED:
            raise UsageError(f"The mode must be sample, full or profile, and the seed from 0 to {MAX_SEED}.")
        request = Request(_found(problem), mode, new_seed() if seed is None else seed, on_case)
        self.check_device(request.problem)
        return self.grade_request(_packed(source), request)

    def find_mistake(
        self,
        source: bytes | str | Mapping[str, bytes | str],
        problem: str | Path | Problem,
        report: Report,
    ) -> Report:
        """The report of that source's grade, with the smallest failing case and the mistake's line, if it finds them.

        It may take some seconds, and never changes the verdict.
        """
        return self.search(_packed(source), _found(problem), report, lambda: None)

    def search(self, data: bytes, problem: Problem, report: Report, on_tick: OnTick) -> Report:
        """Private. `on_tick` may end it by raising MadeWay."""
        if report.problem_version != problem.version:
            raise UsageError(
                f"The report is of another problem than {problem.slug}, or another version of it."
            )
        if report.search == "done" or not (symptom := symptom_of(report)):
            return report
        problem, done = visible_part(problem), report.model_copy(update={"search": "done"})
        try:
            sources, _ = sources_for(read_files(data, problem.spec.limits.source_kib), problem)
            with self._stations.reserve(is_urgent=False) as station:
                card = station.real_card(problem.spec.limits) or CARDS[self.settings.sim_gpu]
                found = Searcher(problem, report, sources, station, card, on_tick).search(symptom)
        except (Rejected, SandboxError) as error:
            log.warning("The search for a mistake's line ended early: %s", error)
            return done
        return with_search(done, found.searched, found.case, problem.spec, sources) if found else done

    def debug(
        self,
        data: bytes,
        problem: Problem,
        request: DebugRequest,
        seed: int,
        room: Room,
        on_tick: OnTick = lambda: None,
    ) -> DebugRun:
        """Private. Raises UsageError for a request that the problem or the run cannot meet."""
        with self._stations.reserve(is_urgent=False) as station:
            card = CARDS[self.settings.sim_gpu]
            return Debugger(station, card, room, on_tick).run(data, problem, request, seed)

    def check_authors_code(self, files: dict[str, str], spec: ProblemSpec | None) -> list[ProblemRemark]:
        """Private. What is wrong with a problem's own Python."""
        with self._stations.reserve() as station:
            check = functools.partial(check_authors_code, files, spec, station, CARDS[self.settings.sim_gpu])
            try:
                return check()
            except KilledError as error:
                log.warning("%s", error)
                return check()

    def survey_task(self, job: SurveyJob) -> Survey | Unsuited:
        """Private. What a KernelBench task's problem needs."""
        with self._stations.reserve() as station:
            return survey_task(job, station)

    def grade_request(
        self, data: bytes, request: Request, must_make_way: Callable[[], bool] | None = None
    ) -> Report:
        """Private. Once the file has proved slow, it asks `must_make_way`, and if so raises MadeWay."""
        # The file can put whatever it is told into its messages. So the sandboxes whose words are shown
        # never hear of a hidden case, and have ended before any other does.
        problem = request.problem
        shown = self._grade_once(data, replace(request, problem=visible_part(problem)), must_make_way)
        has_more = any(
            case.hidden and (self.machine.gpus or case.timed != "only") for case in problem.spec.cases
        )
        if not (request.mode == "full" and has_more and reached_its_end(shown, problem.spec)):
            return shown
        unseen = Request(
            hidden_part(problem), "full", request.seed, None, on_error=request.on_error, is_part=True
        )
        report = with_hidden_cases(shown, self._grade_once(data, unseen, must_make_way), problem.spec)
        for case in report.cases:
            if case.hidden and request.on_case:
                request.on_case(case)
        return report

    def _grade_once(self, data: bytes, request: Request, must_make_way: Callable[[], bool] | None) -> Report:
        try:
            self.check_device(request.problem)
            sources, notes = sources_for(
                read_files(data, request.problem.spec.limits.source_kib), request.problem
            )
        except UsageError as error:  # a stored submission must get a report, and one that costs no attempt
            return self._report(request, [finding("grader-error", str(error))])
        except Rejected as rejection:
            return self._report(request, [rejection.finding])

        station, failure = None, Exception()
        for tries_left in reversed(range(_TRIES)):
            try:
                with self._stations.reserve(avoid=station, is_urgent=request.mode != "profile") as station:
                    result = run_on_station(request, sources, station, self.settings, must_make_way)
                if not neighbours.are_to_blame(result, station, not tries_left):
                    if result.judgement.outcome.replay_ending:
                        with self._stations.reserve() as station:
                            rule_out_the_problem(request, station, CARDS[self.settings.sim_gpu])
                    return self._report(
                        request, [*result.judgement.findings, *notes, *about_breakpoints(sources)], result
                    )
                failure = BusyError("A grade ran out of time or GPU memory while others were using the GPU.")
                log.warning("%s", failure)
            except MadeWay:
                raise
            except SandboxError as error:
                (request.on_error or log.error)(failure := error)
                # A broken problem fails again, and a host that starved one try is given time to recover.
                if isinstance(error, BrokenProblemError | BusyError) and not isinstance(error, KilledError):
                    break
            except Exception as error:
                log.exception("The grader failed.")
                failure = error
        return self._report(request, [_failure_finding(failure)])

    def _report(self, request: Request, findings: list[Finding], result: Result | None = None) -> Report:
        gpus, sandbox = self.machine.gpus, self.machine.launcher.name
        judgement = result.judgement if result else None
        outcome = judgement.outcome if judgement else None
        cases, kernels = (judgement.cases, judgement.kernel_timings()) if judgement else ([], [])
        if disturbed := bool(kernels and result and result.disturbed):
            findings.append(
                finding("timing-disturbed", "Other work ran on the GPU, so the times may be too long.")
            )
        if sandbox == "none":
            findings.append(
                finding("no-sandbox", "The file ran with no sandbox, so it could forge this report.")
            )
        if result and not result.judgement.is_passing and request.problem.is_starter(result.sources.text):
            findings.append(finding("starter-unchanged", "This is still the starter's code."))
        speed = Speed(judgement) if judgement and judgement.is_passing else None
        findings += speed.advice() if speed else []
        spec = request.problem.spec
        findings = [placed(item, result.sources) if result else item for item in ranked(findings, spec)]
        verdict, summary = headline(findings, cases, spec)
        returned = outcome.returned if outcome and spec.entry.function == "run" else None
        right = judgement if verdict is Verdict.ACCEPTED else None
        card = judgement.task.card if judgement else gpus[0] if gpus else CARDS[self.settings.sim_gpu]
        report = Report(
            problem=request.problem.slug,
            problem_version=request.problem.version,
            mode=request.mode,
            verdict=verdict,
            summary=summary,
            run_result=returned.text if returned and returned.is_known else None,
            stdout=without_package_paths(outcome.capture_ending.output)
            if outcome and outcome.capture_ending
            else "",
            cases=cases,
            findings=findings,
            failure=describe_failure(judgement) if judgement else None,
            performance=describe_performance(right) if right else [],
            launches=speed.launches(result.sources) if right and speed and result else [],
            profile=describe_profile(right, result.sources)
            if right and result and request.mode == "profile"
            else None,
            timing=Timing(
                device=card.name,
                simulated=not gpus,
                wall_ms=round(1000 * (time.monotonic() - request.started)),
                stages_ms=request.stages_ms,
                kernels=kernels,
                disturbed=disturbed,
            ),
            seed=request.seed,
            sandbox=sandbox,
            versions={"triton": result.ready.triton, "torch": result.ready.torch} if result else {},
        )
        return report.model_copy(update={"search": "pending"}) if symptom_of(report) else report


def _failure_finding(error: Exception) -> Finding:
    """The error's own words may hold an author's code, or the host's paths."""
    if isinstance(error, BrokenProblemError):
        return finding("problem-broken", "The problem's own code failed.")
    if isinstance(error, BusyError):
        return finding("grader-busy", "The grader's machine was too busy to run your file.")
    return finding("grader-error", "The grader failed; its log has the cause.")


def grade_file(
    path: str | Path | Sequence[str | Path],
    problem: str | Path | Problem = DEFAULT_PROBLEM,
    *,
    mode: Mode = "full",
    seed: int | None = None,
    settings: Settings | None = None,
    search: bool = True,
    on_search: Callable[[Verdict], object] | None = None,
) -> Report:
    """Grades a file, a folder or a list of them as one submission, on sandboxes of its own.

    With `search`, it then looks for a wrong kernel's mistake; `on_search` gets the verdict before that.
    For many submissions, a `Grader` is far quicker.
    """
    paths = path if isinstance(path, Sequence) and not isinstance(path, str) else [path]
    data, found = read_paths(paths), _found(problem)
    with Grader(settings, once=True) as grader:
        report = grader.grade(data, found, mode=mode, seed=seed)
        if not (search and report.search):
            return report
        if on_search:
            on_search(report.verdict)
        return grader.find_mistake(data, found, report)
