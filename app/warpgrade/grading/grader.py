"""Grades files, on slots that it keeps warm."""

import logging
import re
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from warpgrade.errors import SandboxError, UsageError
from warpgrade.grading.catalogue import Rejected, finding
from warpgrade.grading.exchange import Exchange
from warpgrade.grading.judgement import Judgement, ranked, verdict_of
from warpgrade.grading.source import MAX_FILE_BYTES, Source, read_source
from warpgrade.isolation.launcher import SlotPlan
from warpgrade.isolation.machine import examine
from warpgrade.isolation.pool import Pool
from warpgrade.paths import BUNDLED_PROBLEMS, PACKAGE
from warpgrade.problems.folder import CODE_FILES, Problem, find_problem
from warpgrade.report import CaseResult, Finding, Mode, Report, Timing, Verdict
from warpgrade.settings import Settings
from warpgrade_sandbox.protocol import CARDS, CaptureJob, Limits, ReplayJob, Task

log = logging.getLogger(__name__)

MAX_SEED = 2**53 - 1  # so that JavaScript reads it whole
_TRIES = 2
_PACKAGE_PATH = re.compile(r"(?<!\S)(\"?)/\S{0,300}?-packages/")


def new_seed() -> int:
    return secrets.randbelow(MAX_SEED + 1)


@dataclass(frozen=True)
class _Request:
    problem: Problem
    mode: Mode
    seed: int
    started: float
    on_case: Callable[[CaseResult], object] | None


class Grader:
    """Safe to share between threads. Close it, or use it in a `with` block, to end its sandboxes."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.machine = examine(self.settings)
        self._pools: dict[Limits, tuple[Pool, Pool]] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            pools, self._pools = self._pools, {}
        for pair in pools.values():
            for pool in pair:
                pool.close()

    def warm_up(self) -> None:
        """Returns once a grade would start without waiting. Raises SandboxError if none can."""
        for pool in self._pools_for(Limits()):
            pool.wait_until_ready()

    def grade(
        self,
        source: bytes | str,
        problem: str | Path | Problem = "softmax",
        *,
        mode: Mode = "full",
        seed: int | None = None,
        on_case: Callable[[CaseResult], object] | None = None,
    ) -> Report:
        """`on_case` is called with each case as it finishes; after a retry, it may see one again."""
        if mode not in ("sample", "full") or not 0 <= (seed or 0) <= MAX_SEED:
            raise UsageError(f"The mode must be sample or full, and the seed from 0 to {MAX_SEED}.")
        problem = problem if isinstance(problem, Problem) else find_problem(problem)
        request = _Request(problem, mode, new_seed() if seed is None else seed, time.monotonic(), on_case)
        data = source.encode(errors="surrogatepass") if isinstance(source, str) else source
        try:
            decoded = read_source(data, problem.spec.limits.source_kib)
        except Rejected as rejection:
            return self._report(request, [rejection.finding])
        for _ in range(_TRIES):
            try:
                return self._run(request, decoded)
            except SandboxError as error:
                log.error("%s", error)
            except Exception:
                log.exception("The grader failed.")
        return self._report(request, [finding("grader-error", "The grader failed; its log has the cause.")])

    def _pools_for(self, limits: Limits) -> tuple[Pool, Pool]:
        # Problems share slots unless they need a container with more room than the default.
        roomy = ("memory_mib", "tasks", "scratch_mib")
        room = Limits(**{name: max(getattr(limits, name), getattr(Limits(), name)) for name in roomy})
        with self._lock:
            if room not in self._pools:
                hidden = [self.settings.data.resolve(), PACKAGE, BUNDLED_PROBLEMS]
                gpu = self.machine.gpus[0].uuid if self.machine.gpus else None
                capture, replay = (
                    Pool(
                        self.machine.launcher,
                        SlotPlan(role, gpu, room, tuple(map(str, hidden))),
                        self.settings.slots,
                    )
                    for role in ("capture", "replay")
                )
                capture.fill()
                replay.fill()
                self._pools[room] = capture, replay
            return self._pools[room]

    def _run(self, request: _Request, source: Source) -> Report:
        spec = request.problem.spec
        capture_pool, replay_pool = self._pools_for(spec.limits)
        with capture_pool.lease() as capture, replay_pool.lease() as replay:
            real_card = replay.ready.card
            cases = spec.cases if request.mode == "full" else spec.cases[:1]
            task = Task(
                entry=spec.entry.function,
                kernel=spec.entry.kernel,
                cases=[spec.case(case, request.seed) for case in cases if real_card or case.timed != "only"],
                card=real_card or CARDS[self.settings.sim_gpu],
                limits=spec.limits,
            )
            capture_job = CaptureJob(task=task, source=source.text, replay_compiles=real_card is not None)
            replay_job = ReplayJob(
                task=task,
                seed=request.seed,
                draws=spec.replay_draws(),
                rules=list(spec.rules),
                files={name: request.problem.files[name] for name in CODE_FILES},
            )

            def judge() -> Judgement:
                return Judgement(spec, task, source.text, outcome)

            exchange = Exchange(capture, replay, capture_job, replay_job)
            outcome = exchange.outcome
            for name in exchange.check():
                if request.on_case:
                    request.on_case(next(case for case in judge().cases if case.name == name))
            exchange.finish(timed=judge().is_passing)
        judgement = judge()
        assert outcome.capture_ending
        return self._report(
            request,
            [*judgement.findings, *source.notes],
            device=task.card.name,
            kernels=judgement.kernel_timings(),
            run_result=outcome.returned and outcome.returned.text,
            stdout=_PACKAGE_PATH.sub(r"\1", outcome.capture_ending.output),
            cases=judgement.cases,
            versions={"triton": replay.ready.triton, "torch": replay.ready.torch},
        )

    def _report(self, request: _Request, findings: list[Finding], **details: Any) -> Report:
        gpus, sandbox = self.machine.gpus, self.machine.launcher.name
        if sandbox == "none":
            findings = [
                *findings,
                finding("no-sandbox", "The file ran with no sandbox, so it could forge this report."),
            ]
        findings = ranked(findings)
        if findings and findings[0].severity == "error":
            verdict, summary = verdict_of(findings[0]), findings[0].message
            if findings[0].line and not summary.startswith("Line "):
                summary = f"Line {findings[0].line}: {summary}"
        else:
            count = sum(not case.skipped for case in details["cases"])
            verdict = Verdict.ACCEPTED
            summary = f"The kernel is right on {'the example' if count == 1 else f'all {count} cases'}."
        timing = Timing(
            device=details.pop("device", gpus[0].name if gpus else CARDS[self.settings.sim_gpu].name),
            simulated=not gpus,
            wall_ms=round(1000 * (time.monotonic() - request.started)),
            kernels=details.pop("kernels", []),
        )
        return Report(
            problem=request.problem.slug,
            problem_version=request.problem.version,
            mode=request.mode,
            verdict=verdict,
            summary=summary,
            findings=findings,
            timing=timing,
            seed=request.seed,
            sandbox=sandbox,
            **{"versions": {}} | details,
        )


def read_file(path: str | Path) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(MAX_FILE_BYTES + 1)  # enough to know that it is too large
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def grade_file(
    path: str | Path,
    problem: str | Path = "softmax",
    *,
    mode: Mode = "full",
    seed: int | None = None,
    settings: Settings | None = None,
) -> Report:
    """Grades one file on sandboxes of its own. For many files, a `Grader` is far quicker."""
    data, found = read_file(path), find_problem(problem)
    with Grader((settings or Settings()).model_copy(update={"slots": 1})) as grader:
        return grader.grade(data, found, mode=mode, seed=seed)
