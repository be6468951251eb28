"""Puts back the jobs that nobody is working on. DBOS does not notice a dead worker; every process runs this."""

import logging
import time
from collections.abc import Callable, Collection

from sqlalchemy import ColumnElement, delete, select

from warpgrade.queue.engine import Offer
from warpgrade.queue.fleet import Fleet, has_exited
from warpgrade.queue.jobs import IS_IN_LINE, Queue, offers_of
from warpgrade.store.tables import Job, Worker

log = logging.getLogger(__name__)

SECONDS = 1.0
_HANDOVERS = 4
_AUDIT_SECONDS = 30
_AUDITED = 50  # few, since an API process answers nobody while it reads them


class Reaper:
    def __init__(self, queue: Queue, fleet: Fleet) -> None:
        self._queue, self._fleet, self._database = queue, fleet, queue.database
        self._connected_since = time.monotonic()
        self._audit_at = 0.0
        self._own_id: str | None = None
        self._in_hand: Collection[Offer] = ()
        self._idle_before: set[Offer] = set()

    def watch(self, worker_id: str, in_hand: Collection[Offer]) -> None:
        """Also looks for offers that DBOS gave this process's worker and then dropped, as on a full disk."""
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
        taken, spent = self._queue.producer.taken(), self._queue.producer.ended()
        with self._database.reading() as session:
            holders = set(session.scalars(select(Job.worker_id).where(Job.worker_id.is_not(None)).distinct()))
        alive = self._drop_dead_workers()
        if gone := holders - alive:
            self._put_back(Job.worker_id.in_(gone))
        idle = {one for one, taker in taken.items() if taker == self._own_id and one not in self._in_hand}
        dropped, self._idle_before = idle & self._idle_before, idle
        spent |= {one: taker for one, taker in taken.items() if taker not in alive or one in dropped}
        if time.monotonic() > self._audit_at:
            spent = dict.fromkeys(self._audit()) | spent
        if spent:
            takers = {(offer.ticket, taker) for offer, taker in spent.items()}
            self._put_back(
                Job.ticket.in_({offer.ticket for offer in spent}),
                # An offer also ends when another crew has claimed its job.
                lambda job: job.worker_id is None or (job.ticket, job.worker_id) in takers,
            )
            self._queue.producer.forget(spent)
        for _ in range(_HANDOVERS):
            if not self._queue.hand_over():
                break

    def _audit(self) -> set[Offer]:
        """Offers that DBOS lacks, as after a dump of our schema alone, and those whose job is gone."""
        oldest = self._queue.producer.longest_waiting(_AUDITED)
        head = select(Job).where(IS_IN_LINE).order_by(Job.priority, Job.id).limit(_AUDITED)
        with self._database.reading() as session:
            made = [offer for job in session.scalars(head) for offer in offers_of(job)]
            valid = set(session.scalars(select(Job.ticket).where(Job.ticket.in_({o.ticket for o in oldest}))))
        faults = self._queue.producer.missing(made) | {one for one in oldest if one.ticket not in valid}
        self._audit_at = time.monotonic() + (0 if faults else _AUDIT_SECONDS)
        return faults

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

    def _put_back(self, which: ColumnElement[bool], is_lost: Callable[[Job], bool] = bool) -> None:
        candidates = select(Job).where(which).order_by(Job.id)
        with self._database.reading() as session:
            if not any(map(is_lost, session.scalars(candidates).all())):
                return
        with self._database.writing() as session:
            for job in (jobs := list(filter(is_lost, session.scalars(candidates.with_for_update())))):
                self._queue.put_back(session, job)
        log.warning("Jobs were queued again.", extra={"count": len(jobs)})
