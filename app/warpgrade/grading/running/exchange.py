"""One grade's conversation with capture and replay. Each recording goes on to replay as it arrives."""

import logging
import queue
import time
from collections.abc import Callable, Iterator

from pydantic import ValidationError

from warpgrade.errors import SandboxError
from warpgrade.grading.findings.codes import CAPTURE_CAVEATS, CAPTURE_FAILURES, CAPTURE_NOTES
from warpgrade.grading.reporting.outcome import Outcome
from warpgrade.isolation.mishaps import BusyError, raise_for_mishap
from warpgrade.isolation.slot import TICK_SECONDS, Event, Job
from warpgrade.isolation.stations import Station
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.binaries import WantsBinary
from warpgrade_sandbox.protocol.capture import (
    FROM_CAPTURE,
    Captured,
    CaptureJob,
    CaptureMessage,
    Compiled,
    Noted,
    Returned,
)
from warpgrade_sandbox.protocol.kernels import Kernel
from warpgrade_sandbox.protocol.replay import (
    FROM_REPLAY,
    Checked,
    Finish,
    ProblemBroken,
    Replayed,
    ReplayJob,
    WantsGpu,
)
from warpgrade_sandbox.protocol.slots import Ending, Role
from warpgrade_sandbox.protocol.trace import Recording

log = logging.getLogger(__name__)


class BrokenProblemError(SandboxError):
    """The problem's own code failed, and would fail again. The message is not for students."""


class Exchange:
    def __init__(
        self,
        capture: Job,
        replay: Job,
        capture_job: CaptureJob,
        replay_job: ReplayJob,
        station: Station,
        on_capture_ended: Callable[[], object],
    ) -> None:
        self._capture, self._replay = capture, replay
        self._task = capture_job.task
        self._events: queue.SimpleQueue[tuple[Role, Event] | None] = queue.SimpleQueue()
        self.attendant = station.attendant(replay, lambda: self._events.put(None))
        self._on_capture_ended = on_capture_ended
        self._forwarded_any = False
        self.outcome = Outcome()
        limits = self._task.limits
        self.capture_ended_at: float | None = None
        capture.start(limits.capture_seconds, limits, lambda event: self._events.put(("capture", event)))
        capture.send(capture_job)
        # Replay's own time starts to count when capture has ended.
        replay.start(None, limits, lambda event: self._events.put(("replay", event)))
        replay.send(replay_job)

    def spent_seconds(self) -> float:
        """The grade's own time so far: capture's, and then replay's."""
        after_capture = self._replay.spent_seconds() if self.outcome.capture_ending else 0.0
        return self._capture.spent_seconds() + after_capture

    def check(self) -> Iterator[str | None]:
        """Until capture has ended and all is checked: each case's name as it is, and None before each wait."""
        outcome, reported = self.outcome, 0

        def is_all_checked() -> bool:
            return reported == len(outcome.claims) and len(outcome.checked_later) == len(outcome.later_calls)

        while not (outcome.capture_ending and (is_all_checked() or outcome.replay_ending)):
            if self._events.empty():
                yield None
            self._handle_next()
            yield from list(outcome.checked)[reported:]
            reported = len(outcome.checked)

    def finish(self, timed: bool) -> None:
        self._replay.send(Finish(timed=timed))
        has_ended = self.outcome.replay_ending is not None
        while not (self.outcome.replayed or self.outcome.replay_ending):
            self._handle_next()
        if (ending := self.outcome.replay_ending) and not (timed or has_ended):
            # It was only explaining a verdict that already stands.
            self.outcome.replay_ending, self.outcome.replayed = None, Replayed()
        elif ending and timed and ending.limit == "time" and ending.lap != self._replay.lap:
            raise BusyError(
                "Replay had checked everything, and its time ran out while it waited for the grader."
            )

    def _handle_next(self) -> None:
        try:
            news = self._events.get(timeout=TICK_SECONDS)
        except queue.Empty:
            news = None
            (self._replay if self.outcome.capture_ending else self._capture).abandon_if_overdue()
        self.attendant.attend()
        if news is None:
            return
        role, event = news
        if isinstance(event, SandboxError):
            raise event
        (self._from_capture if role == "capture" else self._from_replay)(event)

    def _from_capture(self, event: bytes | Ending) -> None:
        outcome = self.outcome
        if isinstance(event, Ending):
            if not (outcome.captured or outcome.is_malformed or outcome.replay_ending):
                raise_for_mishap(event, "Capture")
            outcome.capture_ending, self.capture_ended_at = event, time.monotonic()
            self._capture.stop()
            self._on_capture_ended()
            self._replay.restart_clock(self._task.limits.replay_seconds, self._task.limits)
        elif not (outcome.captured or outcome.is_malformed):
            try:
                outcome.is_malformed = not self._accept(FROM_CAPTURE.validate_json(event))
            except ValidationError:
                outcome.is_malformed = True
            if outcome.captured or outcome.is_malformed:
                self._capture.stop()

    def _accept(self, message: CaptureMessage) -> bool:
        outcome, waiting = self.outcome, self._task.cases[len(self.outcome.claims) :]
        match message:
            case Recording(failure=Remark(code=code)) | Captured(failure=Remark(code=code)) if (
                code not in CAPTURE_FAILURES
            ):
                return False
            case Recording(caveats=caveats) if any(one.code not in CAPTURE_CAVEATS for one in caveats):
                return False
            case Kernel():
                self._forward(message)
            case Recording(after=str(first)):
                is_known = {first, message.case} <= outcome.claims.keys()
                if not is_known or len(outcome.later_calls) >= 2 * len(self._task.cases):
                    return False
                outcome.later_calls.append(message.model_copy(update={"calls": ()}))
                self._forward(message)
            case Recording() if waiting and message.case == waiting[0].name:
                outcome.claims[message.case] = message.failure
                outcome.caveats[message.case] = list(message.caveats)
                outcome.launched.update(message.launched)
                self._forward(message)
            case Returned() if outcome.returned is None:
                outcome.returned = message
            case Compiled():
                outcome.builds[message.kernel] = message.build
            case Noted(note=note) if note.code in CAPTURE_NOTES:
                outcome.notes.setdefault(note.code, note)
            case Captured():
                outcome.captured = message
            case _:
                return False
        return True

    def _forward(self, message: Kernel | Recording) -> None:
        self._forwarded_any = True
        self._replay.send(message)

    def _from_replay(self, event: bytes | Ending) -> None:
        outcome = self.outcome
        if isinstance(event, Ending):
            self.attendant.close()
            if not outcome.replayed:
                raise_for_mishap(event, "Replay")
            if not self._forwarded_any and not outcome.replayed:
                raise SandboxError(f"Replay ended with status {event.status} before its work: {event.output}")
            if not outcome.replayed:
                log.info("Replay ended with status %s, limit %s: %r", event.status, event.limit, event.output)
                outcome.replay_ending = event
                self._capture.stop()
            return
        match FROM_REPLAY.validate_json(event):
            case WantsGpu() | WantsBinary() as question:
                self.attendant.hear(question)
            case ProblemBroken(detail=detail):
                raise BrokenProblemError(f"The problem's own code failed:\n{detail}")
            case Checked(after=str()) as checked:
                outcome.checked_later.append(checked)
            case Checked() as checked:
                outcome.checked[checked.case] = checked
            case Replayed() as replayed:
                outcome.replayed = replayed
                if replayed.failed:
                    outcome.checked[replayed.failed.case] = replayed.failed
