"""The two halves of a look inside a submission: a literal capture, and one question to replay. No verdict rests on them."""

import contextlib
import logging
import queue
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from warpgrade.grading.findings.codes import CAPTURE_FAILURES, Rejected, finding, from_remark
from warpgrade.grading.findings.endings import death_finding, limit_finding
from warpgrade.grading.running.choosing import DATA_SECONDS, virtual_pool_for
from warpgrade.grading.running.exchange import BrokenProblemError
from warpgrade.grading.running.problem_check import OnTick, next_event
from warpgrade.grading.running.replay_jobs import authors_code
from warpgrade.isolation.pool import Pool
from warpgrade.isolation.slot import Event, Job
from warpgrade.isolation.stations import Station
from warpgrade.isolation.turns import Turns
from warpgrade.problems.folder import Problem
from warpgrade.report import Finding
from warpgrade_sandbox.protocol.base import Message, Remark
from warpgrade_sandbox.protocol.capture import FROM_CAPTURE, Captured, CaptureJob
from warpgrade_sandbox.protocol.inspection import Inspection
from warpgrade_sandbox.protocol.kernels import MAX_KERNELS, Kernel
from warpgrade_sandbox.protocol.replay import ProblemBroken, ReplayJob
from warpgrade_sandbox.protocol.slots import Ending
from warpgrade_sandbox.protocol.sources import Sources
from warpgrade_sandbox.protocol.trace import Recording

log = logging.getLogger(__name__)

Answer = TypeVar("Answer", bound=Message)
_DISTURBED = "Your file disturbed the grader's record of its launches."


@dataclass
class LiteralCapture:
    """All of it is a claim by the student's code."""

    replay: ReplayJob
    kernels: list[Kernel] = field(default_factory=list)
    recordings: dict[str, Recording] = field(default_factory=dict)  # by case
    failure: Finding | None = None  # why the file could not be loaded, or did not finish
    output: str = ""  # of the import, and of the first case, which is the only one that runs

    @property
    def inspection(self) -> Inspection:
        return Inspection(replay=self.replay, kernels=self.kernels, recordings=self.recordings)


def capture_literally(
    problem: Problem, replay: ReplayJob, sources: Sources, station: Station, on_tick: OnTick = lambda: None
) -> LiteralCapture:
    """At the cases of `replay`, which the file gets to see: none may be a hidden one."""
    with station.pools(problem.spec.limits) as pools:
        if pool := virtual_pool_for(problem, pools):
            found = _capture(
                problem, replay, sources, pool, on_tick, DATA_SECONDS if pools.capture_on_gpu else None
            )
            has_failed = found.failure or any(one.failure for one in found.recordings.values())
            if not (has_failed and pools.capture_on_gpu):
                return found
        assert pools.capture_on_gpu
        return _capture(problem, replay, sources, pools.capture_on_gpu, on_tick, turns=station.turns)


def _capture(
    problem: Problem,
    replay: ReplayJob,
    sources: Sources,
    pool: Pool,
    on_tick: OnTick,
    data_seconds: float | None = None,
    turns: Turns | None = None,
) -> LiteralCapture:
    task, found = replay.task, LiteralCapture(replay)
    request = CaptureJob(
        task=task,
        sources=sources,
        replay_compiles=False,
        calls_again=False,
        only_timed=[],
        starter_entry=problem.starter_entry,
        adapter=problem.spec.entry.adapter,
        is_literal=True,
        data_seconds=data_seconds,
    )
    with contextlib.ExitStack() as stack:
        job = stack.enter_context(pool.lease())
        if card := job.ready.card:  # what capture runs on a GPU must be compiled for it
            request = request.model_copy(update={"task": task.model_copy(update={"card": card})})
        if turns:
            stack.enter_context(turns.checking())
        events, is_over = _start(job, request, replay, task.limits.capture_seconds, on_tick), False
        while not isinstance(event := next(events), Ending):
            if not is_over and (is_over := _take(event, found)):
                job.stop()
    found.output = event.output
    if event.limit:
        found.failure = limit_finding(event, "Your file", task.limits.capture_seconds, task.limits)
    elif not is_over:
        found.failure = death_finding(event.status, f"before {task.contract.call} returned")
    return found


def _take(line: bytes, found: LiteralCapture) -> bool:
    """Returns whether that was capture's last word."""
    try:
        message = FROM_CAPTURE.validate_json(line)
    except ValidationError:
        message = None
    match message:
        case Recording(failure=Remark(code=code)) | Captured(failure=Remark(code=code)) if (
            code not in CAPTURE_FAILURES
        ):
            message = None
        case Kernel() if len(found.kernels) < MAX_KERNELS:
            found.kernels.append(message)
        case Recording(after=None) if any(case.name == message.case for case in found.replay.task.cases):
            found.recordings.setdefault(message.case, message)
        case Captured(failure=failure):
            found.failure = from_remark(failure) if failure else None
    if message is None:
        found.failure = finding("malformed-recording", _DISTURBED)
    return message is None or isinstance(message, Captured)


def ask_replay(
    problem: Problem,
    replay: ReplayJob,
    question: Message,
    answer: type[Answer],
    station: Station,
    on_tick: OnTick = lambda: None,
    seconds: float | None = None,
) -> Answer:
    """Raises Rejected if replay dies of the kernel or reaches a limit, and SandboxError for what is not the file's fault."""
    limits = replay.task.limits
    seconds = seconds or limits.replay_seconds
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(station.pools(problem.spec.limits)).replay
        job = stack.enter_context(pool.lease(authors_code(problem.files)))
        event = next(_start(job, question, replay, seconds, on_tick))
    if isinstance(event, Ending):
        if event.limit:
            ended = limit_finding(event, "Running your kernel", seconds, limits)
            raise Rejected(ended.code, ended.message)
        log.info("Replay ended with status %s: %r", event.status, event.output)
        raise Rejected("kernel-crashed", "The executor crashed on your kernel.")
    either: Any = answer | ProblemBroken
    message: Answer | ProblemBroken = TypeAdapter(either).validate_json(event)
    if isinstance(message, ProblemBroken):
        raise BrokenProblemError(f"The problem's own code failed:\n{message.detail}")
    return message


def _start(
    job: Job, request: Message, replay: ReplayJob, seconds: float, on_tick: OnTick
) -> Iterator[bytes | Ending]:
    events = queue.SimpleQueue[Event]()
    job.start(seconds, replay.task.limits, events.put)
    job.send(request)
    while True:
        yield next_event(job, events, "A look inside a submission", on_tick)
