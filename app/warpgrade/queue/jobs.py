"""Puts jobs on the queue, and back on it. The `jobs` table is the truth; DBOS delivers its rows to workers.

A job is offered to every crew that can do it, and the first worker to claim it has it. So it never waits behind
one crew's work while another has a free slot, and every crew sees the same order.
"""

import uuid
from datetime import timedelta
from typing import Any, get_args

from sqlalchemy import ColumnElement, bindparam, false, func, insert, literal, or_, select, update
from sqlalchemy.orm import Session

from warpgrade.queue import priorities
from warpgrade.queue.engine import Crew, Offer, Producer
from warpgrade.report import Mode
from warpgrade.store.database import Database
from warpgrade.store.tables import Event, Job, ProblemCheck, Submission, UtcTime, Worker, now

NEW_JOBS, NEW_ERRANDS = "jobs", "errands"  # signals; a submission's id is one too, for each of its events
DONE = "done:"  # before the id, in the signal that it has its grade
SUBMITTED = Job.kind.in_([literal(mode) for mode in get_args(Mode)])
TIMING, SEARCH = "timing", "search"  # the kinds of job that follow a grade
KINDS = (*get_args(Mode), "check", "debug", TIMING, SEARCH, "rejudge")
IS_IN_LINE = Job.worker_id.is_(None) & or_(
    Job.retry_at.is_(None), Job.retry_at <= bindparam("now", callable_=now, type_=UtcTime)
)
_HANDED_AT_ONCE = 50
_CREWS = select(Worker.has_gpu, Worker.slots).where(Worker.slots > 0).distinct()
_SET_STATUS = update(Submission).where(Submission.number == bindparam("its_number"))
_LAST_EVENT = (
    select(Submission.id, func.max(Event.number))
    .join(Event)
    .where(Submission.number == bindparam("submission_number"))
    .group_by(Submission.id)
)
_NEW_EVENT = insert(Event)


def offers_of(job: Job) -> list[Offer]:
    return [Offer(job.ticket, crew) for crew in job.offered_to.split()] if job.ticket else []


def _crews(session: Session) -> list[Crew]:
    return [Crew(*row) for row in session.connection().execute(_CREWS)]


def _lacks_offer_to(crew: Crew) -> ColumnElement[bool]:
    lacks = Job.ticket.is_(None) | ~Job.offered_to.contains(f"{crew.name} ")
    return lacks if crew.has_gpu else lacks & ~Job.needs_gpu


class Queue:
    def __init__(self, database: Database) -> None:
        self.database, self.producer = database, Producer(database)

    def close(self) -> None:
        self.producer.close()

    def add(self, session: Session, job: Job) -> None:
        self._offer(session, job, _crews(session))
        session.add(job)

    def _offer(self, session: Session, job: Job, crews: list[Crew]) -> None:
        if job.ticket is None:
            job.ticket, job.offered_to = uuid.uuid4().hex, ""
        for crew in crews:
            if crew.name not in job.offered_to.split() and (crew.has_gpu or not job.needs_gpu):
                self.producer.enqueue(session, Offer(job.ticket, crew.name), job.priority)
                job.offered_to += f"{crew.name} "
        self.database.signals.send(session, NEW_JOBS)

    def put_back(self, session: Session, job: Job, after_seconds: float = 0) -> None:
        """Under a new ticket, so that whoever held the old one can no longer write."""
        if job.worker_id:
            self.set_status(session, job, "queued", {"retry_seconds": after_seconds} if after_seconds else {})
        job.priority = priorities.on_return(job.priority, job.is_slow)
        job.worker_id = job.ticket = None
        job.retry_at = now() + timedelta(seconds=after_seconds) if after_seconds else None
        if not after_seconds:
            self.add(session, job)

    def hand_over(self) -> bool:
        """Makes some of the offers that are lacking, as after a rejudge, a pause or a new crew. Says if any were."""
        with self.database.reading() as session:
            crews = _crews(session)
            lacking = select(Job).where(IS_IN_LINE, or_(false(), *map(_lacks_offer_to, crews)))
            if session.scalar(lacking.limit(1)) is None:
                return False
        first = lacking.order_by(Job.priority, Job.id).limit(_HANDED_AT_ONCE)
        with self.database.writing() as session:
            for job in session.scalars(first.with_for_update(skip_locked=True)).all():
                self._offer(session, job, crews)
        return True

    def set_status(self, session: Session, job: Job, status: str, data: dict[str, Any] | None = None) -> None:
        if job.check_id:
            session.get_one(ProblemCheck, job.check_id).status = status
        elif job.kind in get_args(Mode):
            session.connection().execute(_SET_STATUS, {"its_number": job.submission_number, "status": status})
            self.add_events(session, job, [(status, data or {})])

    def add_events(self, session: Session, job: Job, events: list[tuple[str, dict[str, Any]]]) -> None:
        """To the job's submission. The caller holds the lock on the job."""
        connection, own = session.connection(), {"submission_number": job.submission_number}
        submission_id, last = connection.execute(_LAST_EVENT, own).one()
        numbered = enumerate(events, last + 1)
        connection.execute(
            _NEW_EVENT, [own | {"number": at, "kind": kind, "data": data} for at, (kind, data) in numbered]
        )
        self.database.signals.send(session, submission_id)
        if events[-1][0] == "done":
            self.database.signals.send(session, DONE + submission_id)
