"""Decides which long jobs make way for the quick grades that wait."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

from sqlalchemy import select

from warpgrade.queue import priorities
from warpgrade.queue.engine import Crew
from warpgrade.queue.jobs import IS_IN_LINE, SEARCH
from warpgrade.store.database import OUTAGES, Database
from warpgrade.store.tables import Job, now

_BACKLOG = timedelta(seconds=1)
_MOMENT = timedelta(seconds=0.1)  # in which a free slot takes a new job
_LOOK_SECONDS = 0.5  # long enough for the slot that was given up to be taken


class SlowLane:
    """Long jobs may use every slot that nobody wants, and keep half of them whoever does."""

    def __init__(self, database: Database, crew: Crew) -> None:
        self._database, self._crew = database, crew
        self._inside: set[int] = set()
        self._look_at = 0.0
        self._lock = threading.Lock()

    @property
    def is_full(self) -> bool:
        return len(self._inside) >= max(self._crew.slots // 2, 1)

    @contextlib.contextmanager
    def beside(self, job: Job) -> Iterator[Callable[[], bool]]:
        """Gives the question that the job asks once it has proved long: must it make way?"""
        if job.kind == SEARCH:  # it has no place here, and makes way for whatever a person waits for
            yield lambda: self._has_backlog(priorities.SEARCH, _MOMENT)
            return
        # With one slot, a job makes way once, and is then let finish.
        width = max(self._crew.slots // 2, job.is_slow)

        def must_make_way() -> bool:
            with self._lock:
                if job.id in self._inside or len(self._inside) < width:
                    self._inside.add(job.id)
                    return False
                if time.monotonic() < self._look_at:
                    return False
                self._look_at = time.monotonic() + _LOOK_SECONDS
            return self._has_backlog(priorities.SLOW, _BACKLOG)

        try:
            yield must_make_way
        finally:
            self._inside.discard(job.id)

    def _has_backlog(self, before: int, waited: timedelta) -> bool:
        waiting = select(Job.id).where(
            IS_IN_LINE,
            Job.priority < before,
            Job.needs_gpu.in_({False, self._crew.has_gpu}),
            Job.created_at < now() - waited,
        )
        with contextlib.suppress(*OUTAGES), self._database.reading() as session:
            return session.scalar(waiting.limit(1)) is not None
        return False
