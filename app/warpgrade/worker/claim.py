"""A worker's hold on one job. Each write first checks that the job is still its own, so none can double."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, TypeVar

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from warpgrade.queue.jobs import Queue
from warpgrade.store.database import OUTAGES, cause_of
from warpgrade.store.scope import confine
from warpgrade.store.tables import Job, ProblemCheck

log = logging.getLogger(__name__)

T = TypeVar("T")
_RETRY_SECONDS = 0.5
_GATHER_SECONDS = 0.08  # news that comes within this shares one commit, which may be the result's
_JOB = select(Job).where(
    Job.ticket == bindparam("ticket"), Job.worker_id.is_(None) | (Job.worker_id == bindparam("worker_id"))
)
_LOCKED_JOB = _JOB.with_for_update()


class Claim:
    def __init__(
        self, queue: Queue, ticket: str, worker_id: str, background: Executor, abandoned: threading.Event
    ) -> None:
        self._queue, self._background, self._abandoned = queue, background, abandoned
        self._own = {"ticket": ticket, "worker_id": worker_id}
        self._news: list[tuple[str, dict[str, Any]]] = []
        self._told = 0
        self.is_lost = False  # as far as the last write showed
        self._telling = threading.Lock()

    def read(self) -> Job | None:
        """None if it is done, or another worker has it."""
        return self._read(lambda session: session.scalar(_JOB, self._own))

    def take(self, choose: Callable[[Session, Job], Job]) -> Job | None:
        """The job that `choose` gives the ticket to, as it was before this try.

        The try is counted, and stands only if this worker dies with the job in hand.
        """

        def change(session: Session, job: Job) -> Job:
            if job.worker_id is None:  # or the answer to an earlier commit was lost
                job = choose(session, job)
                job.worker_id, job.tries = self._own["worker_id"], job.tries + 1
                self._queue.set_status(session, job, "running")
            return job

        # On PostgreSQL, a query that waited while the ticket changed jobs finds neither of them.
        if taken := self.write(change) or self.write(change):
            taken.tries -= 1
        return taken

    def load(self, job: Job, read: Callable[[Session], None]) -> bool:
        def query(session: Session) -> bool:
            read(confine(session, job.course_id))
            return True

        return bool(self._read(query))

    def finish(self, store: Callable[[Session], None]) -> None:
        def change(session: Session, job: Job) -> None:
            store(confine(session, job.course_id))
            session.delete(job)

        self.write(change)

    def _read(self, query: Callable[[Session], T]) -> T | None:
        def once() -> T:
            with self._queue.database.reading() as session:
                return query(session)

        return self._through_outages(once)

    def write(self, change: Callable[[Session, Job], T]) -> T | None:
        """None if the job is no longer ours."""
        return self._through_outages(lambda: self._write_once(change))

    def tell(self, kind: str, data: dict[str, Any]) -> None:
        """Progress is stored in the background, so that a slow database cannot run down a student's clock."""
        self._news.append((kind, data))
        self._background.submit(self._store_news, len(self._news), time.monotonic() + _GATHER_SECONDS)

    def _store_news(self, count: int, at: float) -> None:
        if self._told < count:
            time.sleep(max(0, at - time.monotonic()))
        if self._told < count:
            with contextlib.suppress(*OUTAGES):  # the next write carries them
                self._write_once(lambda session, job: None)

    def _write_once(self, change: Callable[[Session, Job], T]) -> T | None:
        with self._telling:
            news = self._news[self._told :]
            with self._queue.database.writing() as session:
                job = session.scalar(_LOCKED_JOB, self._own)
                self.is_lost = job is None
                if job and news and job.check_id:
                    session.get_one(ProblemCheck, job.check_id).progress = news[-1][1]["text"]
                elif job and news:
                    self._queue.add_events(session, job, news)
                result = change(session, job) if job else None
            self._told += len(news)
            return result

    def _through_outages(self, once: Callable[[], T]) -> T | None:
        has_failed = False
        while not self._abandoned.is_set():
            try:
                return once()
            except OUTAGES as error:
                if not has_failed:
                    log.warning("A job waits for the database: %s", cause_of(error))
                has_failed = True
                time.sleep(_RETRY_SECONDS)
        return None
