"""Puts jobs on the queue, and back on it. The `jobs` table is the truth; DBOS delivers its rows to workers."""

import uuid
from typing import Any, get_args

from sqlalchemy import bindparam, func, insert, literal, select, update
from sqlalchemy.orm import Session

from warpgrade.queue import priorities
from warpgrade.queue.engine import Producer
from warpgrade.report import Mode
from warpgrade.store.database import Database
from warpgrade.store.tables import Event, Job, ProblemCheck, Submission

NEW_JOBS = "jobs"  # a signal; the others are submissions' ids
SUBMITTED = Job.kind.in_([literal(mode) for mode in get_args(Mode)])
_HANDED_AT_ONCE = 50
_SET_STATUS = update(Submission).where(Submission.number == bindparam("its_number"))
_LAST_EVENT = (
    select(Submission.id, func.max(Event.number))
    .join(Event)
    .where(Submission.number == bindparam("submission_number"))
    .group_by(Submission.id)
)
_NEW_EVENT = insert(Event)


class Queue:
    def __init__(self, database: Database) -> None:
        self.database, self.producer = database, Producer(database)

    def close(self) -> None:
        self.producer.close()

    def add(self, session: Session, job: Job) -> None:
        job.workflow_id = uuid.uuid4().hex
        session.add(job)
        self.producer.enqueue(session, job.workflow_id, job.priority, bool(job.needs_gpu), bool(job.is_slow))
        self.database.signals.send(session, NEW_JOBS)

    def put_back(self, session: Session, job: Job) -> None:
        """Under a new workflow, so that whoever held the old one can no longer write."""
        if job.worker_id:
            self.set_status(session, job, "queued")
        if job.priority < priorities.CHECK:  # it has stood in line once
            job.priority = priorities.RESUMED
        job.worker_id = None
        self.add(session, job)

    def hand_over(self) -> bool:
        """Gives DBOS some of the jobs that a rejudge, a migration or a restore wrote. Says if there were any."""
        waiting = select(Job).where(Job.workflow_id.is_(None)).order_by(Job.priority, Job.id)
        with self.database.reading() as session:
            if session.scalar(waiting.limit(1)) is None:
                return False
        with self.database.writing() as session:
            for job in session.scalars(
                waiting.limit(_HANDED_AT_ONCE).with_for_update(skip_locked=True)
            ).all():
                self.put_back(session, job) if job.worker_id else self.add(session, job)
        return True

    def set_status(self, session: Session, job: Job, status: str, data: dict[str, Any] | None = None) -> None:
        if job.check_id:
            session.get_one(ProblemCheck, job.check_id).status = status
        elif not job.rejudge_id:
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
