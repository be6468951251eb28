"""Has a replay sandbox try an author's own Python."""

import contextlib
import queue
from collections.abc import Callable

from warpgrade.errors import SandboxError
from warpgrade.grading.findings.endings import death_finding, limit_finding
from warpgrade.grading.running.exchange import BrokenProblemError
from warpgrade.grading.running.replay_jobs import authors_code, python_of, replay_job
from warpgrade.grading.running.run import Request
from warpgrade.isolation.mishaps import raise_for_mishap
from warpgrade.isolation.slot import Event, Job
from warpgrade.isolation.stations import Station
from warpgrade.problems.folder import Problem
from warpgrade.problems.spec import ProblemSpec
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.problem_check import FROM_PROBLEM_CHECK, Doing, ProblemCheckJob, ProblemRemark
from warpgrade_sandbox.protocol.slots import Ending, Limits

OnTick = Callable[[], None]  # called now and then during a wait, which it may end by raising


def check_authors_code(
    files: dict[str, str], spec: ProblemSpec | None, station: Station, sim_card: Card, seed: int = 0
) -> list[ProblemRemark]:
    """With no spec, the files are only imported."""
    limits = station.limits_within_share(spec.limits if spec else Limits())
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(station.pools(spec.limits if spec else Limits())).replay
        job = stack.enter_context(pool.lease(authors_code(files)))
        if station.gpu:
            stack.enter_context(station.turns.checking())
        card, replay = job.ready.card or sim_card, None
        if spec:
            replay = replay_job(Problem("", files, spec), "full", seed, station, card)
            alternatives = list(spec.profile.alternatives) if spec.profile else []
            replay = replay.model_copy(update={"alternatives": alternatives})
        events = queue.SimpleQueue[Event]()
        job.start(limits.replay_seconds, limits, events.put)
        beyond = [name for name, mistake in spec.mistakes.items() if mistake.beyond_example] if spec else []
        job.send(ProblemCheckJob(files=python_of(files), card=card, replay=replay, beyond_the_example=beyond))
        return _collect(job, events, limits)


def rule_out_the_problem(request: Request, station: Station, sim_card: Card) -> None:
    """After replay has died or hit a limit: raises BrokenProblemError if it does so with no student's kernel too."""
    problem = request.problem
    if authors_code(problem.files):
        for remark in check_authors_code(problem.files, problem.spec, station, sim_card, request.seed):
            if remark.is_fatal:
                raise BrokenProblemError(f"The problem's own code failed:\n{remark.message}")


def next_event(
    job: Job, events: queue.SimpleQueue[Event], doing: str, on_tick: OnTick = lambda: None
) -> bytes | Ending:
    """Raises what is the host's fault."""
    while (event := job.next_event(events)) is None:
        on_tick()
    if isinstance(event, SandboxError):
        raise event
    if isinstance(event, Ending):
        raise_for_mishap(event, doing)
    return event


def _collect(job: Job, events: queue.SimpleQueue[Event], limits: Limits) -> list[ProblemRemark]:
    remarks, step = [], Doing(file="problem.py", doing="Loading the problem")
    while True:
        event = next_event(job, events, "The check of the problem's code")
        if isinstance(event, Ending):
            if event.limit:
                text = limit_finding(event, step.doing, limits.replay_seconds, limits).message
            else:
                text = f"{step.doing} did not finish. " + death_finding(event.status, "in it").message
            break
        try:
            message = FROM_PROBLEM_CHECK.validate_json(event)
        except ValueError:
            text = f"{step.doing} wrote to the grader's own channel."
            break
        if isinstance(message, Doing):
            step = message
        elif isinstance(message, ProblemRemark):
            remarks.append(message)
        else:
            return remarks
    return [*remarks, ProblemRemark(severity="error", file=step.file, message=text, is_fatal=True)]
