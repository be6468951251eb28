"""A fixed number of slots of one plan, refilled and replaced in the background."""

import contextlib
import logging
import threading
from collections import deque
from collections.abc import Iterator

from warpgrade.errors import SandboxError
from warpgrade.isolation.launcher import Launcher, SlotPlan
from warpgrade.isolation.slot import Event, Job, Slot
from warpgrade_sandbox.protocol import FROM_REPLAY, Ending, Replayed, ReplayJob

log = logging.getLogger(__name__)

_WAIT_SECONDS = 600


class Pool:
    def __init__(self, launcher: Launcher, plan: SlotPlan, size: int) -> None:
        self._launcher, self._plan, self._size = launcher, plan, size
        self._changed = threading.Condition()
        self._slots: set[Slot] = set()
        self._idle: deque[Slot] = deque()
        self._launching = self._waiting = 0
        self._failure: SandboxError | None = None
        self._closed = False
        self.rehearsal: ReplayJob | None = None  # what a new child does before it is offered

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
        # On a GPU a rehearsal pays even in a rush: it keeps that work out of the timed sections' way.
        if self.rehearsal and (self._plan.gpu or not self._waiting):
            self._rehearse(slot, self.rehearsal)
        else:
            self._offer(slot)

    def _rehearse(self, slot: Slot, rehearsal: ReplayJob) -> None:
        job = Job(slot)

        def on_event(event: Event) -> None:
            if isinstance(event, bytes) and isinstance(FROM_REPLAY.validate_json(event), Replayed):
                job.stop_clock()
                self._offer(slot)
            elif isinstance(event, bytes | Ending):
                log.warning("A rehearsal failed, so there is none until the next grade: %r", event)
                self.rehearsal = None
                job.stop()

        job.start(rehearsal.task.limits.replay_seconds, rehearsal.task.limits, on_event)
        job.send(rehearsal)

    def _offer(self, slot: Slot) -> None:
        with self._changed:
            self._idle.append(slot)
            self._changed.notify_all()

    def _on_gone(self, slot: Slot) -> None:
        with self._changed:
            self._slots.discard(slot)
            if slot in self._idle:
                self._idle.remove(slot)
            if slot.has_worked and (self._waiting or not self._plan.once):
                self.fill()
            elif not (slot.has_worked or self._closed):  # tried again at the next lease, not in a loop
                self._failure = slot.failure
                log.debug("%s", slot.failure)
            self._changed.notify_all()

    def _wait_for_idle(self, count: int) -> None:
        if len(self._slots) < self._size:
            self.fill()
        self._changed.wait_for(
            lambda: len(self._idle) >= min(count, len(self._slots) + self._launching), _WAIT_SECONDS
        )
        if self._closed or not self._idle:
            raise self._failure or SandboxError("No sandbox became ready.")

    def wait_until_full(self) -> None:
        with self._changed:
            self._wait_for_idle(self._size)

    @contextlib.contextmanager
    def lease(self) -> Iterator[Job]:
        with self._changed:
            self._waiting += 1
            try:
                self._wait_for_idle(1)
            finally:
                self._waiting -= 1
            job = Job(self._idle.popleft())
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
