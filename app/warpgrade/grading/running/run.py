"""One try at a grade, on one station."""

import contextlib
import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from warpgrade.errors import SandboxError
from warpgrade.grading.reporting.judgement import Judgement
from warpgrade.grading.running.choosing import DATA_SECONDS, needs_a_careful_try, virtual_pool_for
from warpgrade.grading.running.exchange import Exchange
from warpgrade.grading.running.replay_jobs import (
    ask_for_baselines,
    authors_code,
    python_of,
    rehearsal_of,
    replay_job,
)
from warpgrade.isolation.stations import Pools, Station
from warpgrade.problems.folder import Problem
from warpgrade.report import CaseResult, Mode
from warpgrade.settings import Settings
from warpgrade_sandbox.protocol.capture import CaptureJob
from warpgrade_sandbox.protocol.cards import CARDS
from warpgrade_sandbox.protocol.replay import Replayed
from warpgrade_sandbox.protocol.slots import Ready
from warpgrade_sandbox.protocol.sources import Sources

# Past this much of its own time, a grade that others are waiting behind may be asked to make way.
SLOW_SECONDS = 5.0


class MadeWay(Exception):
    """The grade was slow while others waited, and was given up."""


@dataclass
class Request:
    problem: Problem
    mode: Mode
    seed: int
    on_case: Callable[[CaseResult], object] | None
    started: float = field(default_factory=time.monotonic)
    stages_ms: dict[str, int] = field(default_factory=dict)
    on_error: Callable[[SandboxError], object] | None = None  # hears the cause in place of the log
    is_part: bool = False  # the problem has other cases, which are graded apart

    def end_stage(self, name: str, at: float | None = None) -> None:
        elapsed_ms = round(1000 * ((at or time.monotonic()) - self.started))
        self.stages_ms[name] = self.stages_ms.get(name, 0) + max(0, elapsed_ms - sum(self.stages_ms.values()))


@dataclass(frozen=True)
class Result:
    judgement: Judgement
    sources: Sources
    ready: Ready
    disturbed: bool
    captured_on_gpu: bool


def run_on_station(
    request: Request,
    sources: Sources,
    station: Station,
    settings: Settings,
    must_make_way: Callable[[], bool] | None,
) -> Result:
    """A quick try stands unless it may have failed where a careful one would not."""
    with station.pools(request.problem.spec.limits) as pools:
        attempt = functools.partial(_try, request, sources, station, pools, settings, must_make_way)
        if virtual := virtual_pool_for(request.problem, pools):
            virtual.fill()
        asked = ask_for_baselines(request.problem, request.mode, request.seed, station, pools)
        result = attempt(is_quick=virtual is not None, times_baselines=not asked)
        if virtual and needs_a_careful_try(result.judgement, pools, station.assistants > 0):
            result = attempt(is_quick=False, times_baselines=not asked)
        if not (asked and result.judgement.kernel_timings()):
            return result
        shared = [found for one in asked if (found := one.result())]
        request.end_stage("baselines")
        # What failed there will fail here too, and be reported.
        return (
            _with(shared, result)
            if len(shared) == len(asked)
            else attempt(is_quick=False, times_baselines=True)
        )


def _with(baselines: list[Replayed], result: Result) -> Result:
    outcome = result.judgement.outcome
    assert outcome.replayed
    times = [time for one in (outcome.replayed, *baselines) for time in one.times]
    outcome.replayed = outcome.replayed.model_copy(update={"times": times})
    return replace(result, disturbed=result.disturbed or any(one.disturbed for one in baselines))


def _try(
    request: Request,
    sources: Sources,
    station: Station,
    pools: Pools,
    settings: Settings,
    must_make_way: Callable[[], bool] | None,
    is_quick: bool,
    times_baselines: bool,
) -> Result:
    problem, has_gpu = request.problem, station.gpu is not None
    spec = problem.spec.for_mode(request.mode)
    capture_pool = pools.capture if is_quick else pools.capture_on_gpu or pools.capture
    assert capture_pool
    is_on_gpu = capture_pool is pools.capture_on_gpu
    with contextlib.ExitStack() as stack:
        captures_turn = stack.enter_context(contextlib.ExitStack())
        capture = stack.enter_context(capture_pool.lease())
        replay = stack.enter_context(
            pools.replay.lease(authors_code(problem.files), python_of(problem.files))
        )
        if is_on_gpu:
            captures_turn.enter_context(station.turns.checking())
        request.end_stage("waiting")
        card = replay.ready.card or CARDS[settings.sim_gpu]
        job = replay_job(problem, request.mode, request.seed, station, card)
        changes = {
            "may_time_early": not (is_on_gpu or request.mode == "profile" or station.is_crowded()),
            "times_baselines": times_baselines,
            # How soon a later try is compiled would tell what a hidden case had compiled.
            "cached": [whose for whose in job.cached if whose == "problem" or not request.is_part],
        }
        job = job.model_copy(update=changes)
        exchange = Exchange(
            capture,
            replay,
            CaptureJob(
                task=job.task,
                sources=sources,
                replay_compiles=has_gpu,
                calls_again=request.mode == "full",
                only_timed=[case.name for case in spec.cases if case.timed == "only"],
                starter_entry=problem.starter_entry,
                adapter=problem.spec.entry.adapter,
                is_quick=is_quick,
                data_seconds=DATA_SECONDS if is_quick and pools.capture_on_gpu else None,
            ),
            job,
            station,
            on_capture_ended=captures_turn.close,
        )
        attendant = stack.enter_context(contextlib.closing(exchange.attendant))

        has_every_case = spec.cases == problem.spec.cases and not request.is_part

        def judge() -> Judgement:
            return Judgement(spec, job.task, sources.text, exchange.outcome, has_every_case)

        for checked in exchange.check():
            if checked and request.on_case:
                request.on_case(next(case for case in judge().cases if case.name == checked))
            if must_make_way and not checked and exchange.spent_seconds() > SLOW_SECONDS and must_make_way():
                raise MadeWay
        request.end_stage("capture", at=exchange.capture_ended_at)
        request.end_stage("check")

        is_timed = has_gpu and any(case.timed for case in job.task.cases) and judge().is_passing
        if is_timed:
            replay.restart_clock(job.task.limits.replay_seconds, job.task.limits)
        exchange.finish(is_timed)
        if is_timed:
            request.end_stage("waiting_to_time", at=attendant.timing_began_at)
        request.end_stage("timing" if is_timed else "diagnosis")
        if replayed := exchange.outcome.replayed:
            pools.replay.expect(rehearsal_of(problem, station, card))
    disturbed = attendant.was_overlapped or bool(replayed and replayed.disturbed)
    return Result(judge(), sources, replay.ready, disturbed, is_on_gpu)
