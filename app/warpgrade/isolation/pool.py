"""A fixed number of slots of one plan, refilled and replaced in the background.

A rehearsal runs an author's Python, which can change whatever the child does next. So such a child serves only
a job that would run the same Python anyway.
"""

import contextlib
import logging
import queue
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from warpgrade.errors import SandboxError
from warpgrade.isolation.attendant import Attendant
from warpgrade.isolation.launcher import Launcher, SlotPlan
from warpgrade.isolation.mishaps import BusyError
from warpgrade.isolation.slot import Event, Job, Slot
from warpgrade_sandbox.protocol.binaries import WantsBinary
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.replay import FROM_REPLAY, Replayed, ReplayJob, WantsGpu

log = logging.getLogger(__name__)

_WAIT_SECONDS = 600

Code = frozenset[tuple[str, str]]  # an author's Python files, each a name and its text
Files = dict[str, str]  # all of a problem's Python


@dataclass(frozen=True)
class Rehearsal:
    job: ReplayJob
    code: Code  # those of its files that are not trusted
    attendant: Callable[[Job, Callable[[], object]], Attendant]


def _perform(job: Job, rehearsal: Rehearsal) -> object:
    """Returns how it ended: Replayed, if well."""
    limits, events = rehearsal.job.task.limits, queue.SimpleQueue[Event | None]()
    job.start(limits.replay_seconds, limits, events.put)
    job.send(rehearsal.job)
    attendant = rehearsal.attendant(job, lambda: events.put(None))
    try:
        while True:
            event = job.next_event(events)
            message = FROM_REPLAY.validate_json(event) if isinstance(event, bytes) else event
            if isinstance(message, WantsGpu | WantsBinary):
                attendant.hear(message)
            elif message is None:
                attendant.attend()
            elif isinstance(message, Replayed) and attendant.was_overlapped:
                return message.model_copy(update={"disturbed": True})
            else:
                return message
    except (SandboxError, ValueError) as error:
        return error
    finally:
        attendant.close()


class Pool:
    def __init__(
        self, launcher: Launcher, plan: SlotPlan, size: int, is_crowded: Callable[[], bool] = lambda: False
    ) -> None:
        self._is_crowded = is_crowded
        self._launcher, self._plan, self._size = launcher, plan, size
        self._changed = threading.Condition()
        self._slots: set[Slot] = set()
        self._idle: dict[Slot, Code] = {}  # with what its child has run, the longest idle first
        self._rehearsed: dict[Slot, Files | None] = {}
        self._renewing: set[Slot] = set()  # whose child was ended for what it had run
        self._waiting: list[Code] = []  # for each lease that waits, what its child may have run
        self._launching = 0
        self._failure: SandboxError | None = None
        self._closed = False
        self._card: Card | None = None
        self._last_files: Files | None = None
        self.rehearsal: Rehearsal | None = None  # what a new child does before it is offered

    def fill(self) -> None:
        with self._changed:
            self._failure = None
            while not self._closed and len(self._slots) + self._launching < self._size:
                self._launching += 1
                threading.Thread(target=self._launch, name="warpgrade-launch", daemon=True).start()

    def _launch(self) -> None:
        slot = None
        try:
            slot = Slot(self._launcher.launch(self._plan), self._on_ready, self._on_gone)
        except (SandboxError, OSError) as error:
            self._failure = SandboxError(str(error))
        with self._changed:
            self._launching -= 1
            if slot:
                self._slots.add(slot)
                slot.open()
            self._changed.notify_all()

    def _on_ready(self, slot: Slot) -> None:
        with self._changed:
            rehearsal = self.rehearsal if slot.is_warm and not self._waiting else None
        if rehearsal:
            threading.Thread(
                target=self._rehearse,
                args=(slot, Job(slot), rehearsal),
                name="warpgrade-rehearsal",
                daemon=True,
            ).start()
        else:
            self._offer(slot, Code())

    def _rehearse(self, slot: Slot, job: Job, rehearsal: Rehearsal) -> None:
        if isinstance(last := _perform(job, rehearsal), Replayed):
            job.stop_clock()
            self._offer(slot, rehearsal.code, rehearsal.job.files)
        elif not isinstance(last, SandboxError):
            log.warning("A rehearsal failed, so there is none until the next grade: %r", last)
            self.rehearsal = None
            job.stop()

    def rehearse_once(self, rehearsal: Rehearsal) -> Replayed | None:
        """In a child that does nothing else."""
        with contextlib.suppress(SandboxError), self.lease(rehearsal.code, rehearsal.job.files) as job:
            if isinstance(last := _perform(job, rehearsal), Replayed):
                return last
        return None

    def _offer(self, slot: Slot, has_run: Code, files: Files | None = None) -> None:
        with self._changed:
            self._renewing.discard(slot)
            if slot in self._slots:
                self._idle[slot], self._rehearsed[slot] = has_run, files
            self._card = self._card or (slot.ready.card if slot.ready else None)
            self._changed.notify_all()

    def _on_gone(self, slot: Slot) -> None:
        with self._changed:
            self._slots.discard(slot)
            self._renewing.discard(slot)
            self._idle.pop(slot, None)
            self._rehearsed.pop(slot, None)
            if slot.has_worked and (self._waiting or not self._plan.once):
                self.fill()
            elif not (slot.has_worked or self._closed):  # tried again at the next lease, not in a loop
                self._failure = slot.failure
                log.debug("%s", slot.failure)
            self._changed.notify_all()

    def _wait_until(self, is_met: Callable[[], bool]) -> None:
        if len(self._slots) < self._size:
            self.fill()
        is_over = self._changed.wait_for(
            lambda: is_met() or not (self._slots or self._launching), _WAIT_SECONDS
        )
        if not (is_over or self._closed or self._idle):
            raise BusyError(f"No sandbox became ready in {_WAIT_SECONDS} s.")
        if self._closed or not self._idle:
            raise self._failure or SandboxError("No sandbox became ready.")

    def expect(self, rehearsal: Rehearsal) -> None:
        """After a grade. While problems take turns, a rehearsal would mostly be of the wrong one."""
        last, self._last_files = self._last_files, rehearsal.job.files
        self.rehearsal = rehearsal if last in (None, rehearsal.job.files) else None

    def wait_until_full(self) -> None:
        with self._changed:
            self._wait_until(lambda: len(self._idle) >= len(self._slots) + self._launching)

    def card(self) -> Card | None:
        """The GPU that its children have opened."""
        with self._changed:
            if not self._card:
                self._wait_until(lambda: bool(self._idle))
            return self._card

    def _fit_for(self, code: Code, files: Files | None) -> Slot | None:
        """If there is none, makes room for a new child, so that one is on its way for each who waits."""
        if fit := [slot for slot, has_run in self._idle.items() if has_run <= code]:
            return max(
                fit,
                key=lambda slot: (
                    len(self._idle[slot]),
                    bool(files) and self._rehearsed[slot] == files,
                    slot.is_warm,
                ),
            )
        unwanted = (slot for slot, ran in self._idle.items() if not any(ran <= c for c in self._waiting))
        if len(self._renewing) < len(self._waiting) and (stale := next(unwanted, None)):
            del self._idle[stale]
            self._renewing.add(stale)
            Job(stale).stop()
        return None

    @contextlib.contextmanager
    def lease(self, code: Code = frozenset(), files: Files | None = None) -> Iterator[Job]:
        """A child that has run no author's Python but `code`, and if possible has rehearsed `files`."""
        with self._changed:
            self._waiting.append(code)
            try:
                self._wait_until(lambda: self._fit_for(code, files) is not None)
                if (slot := self._fit_for(code, files)) is None:
                    raise BusyError(f"No sandbox became ready in {_WAIT_SECONDS} s.")
            finally:
                self._waiting.remove(code)
                self._changed.notify_all()  # another may now end a child that only this one could use
            del self._idle[slot]
            job = Job(slot, self._is_crowded)
        try:
            yield job
        finally:
            job.stop()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not self._launching)
            slots = list(self._slots)
        for slot in slots:
            slot.hang_up()
        for slot in slots:
            slot.join()
