"""Puts back the jobs that nobody is working on. DBOS does not notice a dead worker; every process runs this."""

import logging
import time
from collections.abc import Collection

from sqlalchemy import delete, select

from warpgrade.queue.fleet import Fleet, has_exited
from warpgrade.queue.jobs import Queue
from warpgrade.store.tables import Job, Worker

log = logging.getLogger(__name__)

SECONDS = 1.0
_HANDOVERS = 4
_AUDIT_SECONDS, _AUDITED = 30, 200


class Reaper:
    def __init__(self, queue: Queue, fleet: Fleet) -> None:
        self._queue, self._fleet, self._database = queue, fleet, queue.database
        self._connected_since = time.monotonic()
        self._audit_at = 0.0
        self._own_id: str | None = None
        self._in_hand: Collection[str] = ()
        self._idle_before: set[str] = set()

    def watch(self, worker_id: str, in_hand: Collection[str]) -> None:
        """Also looks for workflows that DBOS gave this process's worker and then dropped, as on a full disk."""
        self._own_id, self._in_hand = worker_id, in_hand

    def __call__(self) -> None:
        try:
            self._reap()
        except BaseException:
            self._connected_since = float("inf")
            raise
        self._connected_since = min(self._connected_since, time.monotonic())

    def _reap(self) -> None:
        # Read before the workers, who sign in before they take anything.
        taken, ended = self._queue.producer.taken(), self._queue.producer.ended()
        alive = self._drop_dead_workers()
        idle = {one for one, holder in taken.items() if holder == self._own_id and one not in self._in_hand}
        lost = [
            *ended,
            *(idle & self._idle_before),
            *(one for one, holder in taken.items() if holder not in alive),
        ]
        self._idle_before = idle
        lost += self._unknown_to_dbos()
        if lost:
            self._put_back(lost)
            self._queue.producer.forget(lost)
        for _ in range(_HANDOVERS):
            if not self._queue.hand_over():
                break

    def _unknown_to_dbos(self) -> set[str]:
        """As after a dump of our schema alone. Such jobs gather at the head of the queue."""
        if time.monotonic() < self._audit_at:
            return set()
        handed_over = (
            select(Job.workflow_id).where(Job.workflow_id.is_not(None)).order_by(Job.priority, Job.id)
        )
        with self._database.reading() as session:
            first = [str(one) for one in session.scalars(handed_over.limit(_AUDITED))]
        missing = self._queue.producer.missing(first) if first else set()
        self._audit_at = time.monotonic() + (0 if missing else _AUDIT_SECONDS)
        return missing

    def _drop_dead_workers(self) -> set[str]:
        # After an outage everyone has been silent, and needs time to speak again.
        trusts_silence = time.monotonic() - self._connected_since > self._fleet.timeout.total_seconds()
        with self._database.reading() as session:
            workers = session.scalars(select(Worker)).all()
            silent_since = self._database.clock(session) - self._fleet.timeout
        dead = [
            one.id for one in workers if has_exited(one) or (trusts_silence and one.seen_at < silent_since)
        ]
        if dead:
            log.warning("Workers died.", extra={"workers": dead})
            with self._database.writing() as session:
                session.execute(delete(Worker).where(Worker.id.in_(dead)))
        return {worker.id for worker in workers}.difference(dead)

    def _put_back(self, workflow_ids: list[str]) -> None:
        unfinished = select(Job).where(Job.workflow_id.in_(workflow_ids)).order_by(Job.id)
        with self._database.reading() as session:
            if session.scalar(unfinished.limit(1)) is None:
                return
        with self._database.writing() as session:
            for job in (jobs := session.scalars(unfinished.with_for_update()).all()):
                self._queue.put_back(session, job)
        log.warning("Jobs were queued again.", extra={"count": len(jobs)})
