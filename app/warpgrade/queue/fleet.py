"""Which workers are alive, and how the queue stands."""

import os
from datetime import datetime, timedelta
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from warpgrade.queue.jobs import SEARCH, TIMING
from warpgrade.settings import Settings
from warpgrade.store.database import Database
from warpgrade.store.tables import Job, Worker, now

SELF_TEST_SECONDS = 120
_TESTED_WITHIN = timedelta(seconds=2.5 * SELF_TEST_SECONDS)


def process_space() -> str:
    """Empty where it cannot be told."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/pid")
    except OSError:
        return ""


def has_exited(worker: Worker) -> bool:
    """Known at once for a process on this machine; for the others, only silence tells."""
    if not worker.process_space or worker.process_space != process_space():
        return False
    try:
        os.kill(worker.pid, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


class WorkerStatus(BaseModel):
    id: str
    host: str
    state: str
    detail: str
    device: str
    has_gpu: bool
    sandbox: str
    slots: int
    busy: int
    seen_at: datetime
    tested_at: datetime | None
    is_tested: bool


class QueueStatus(BaseModel):
    waiting: dict[str, int]
    running: dict[str, int]
    oldest_wait_seconds: float
    workers: list[WorkerStatus]


class Fleet:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self.timeout = database, timedelta(seconds=settings.worker_timeout_seconds)

    def heard_from(self, session: Session) -> list[Worker]:
        recent = select(Worker).where(Worker.seen_at > self._database.clock(session) - self.timeout)
        return [worker for worker in session.scalars(recent.order_by(Worker.id)) if not has_exited(worker)]

    def has_gpu(self, session: Session) -> bool:
        return any(worker.has_gpu for worker in self.heard_from(session))

    def workers(self, session: Session) -> list[WorkerStatus]:
        held = select(Job.worker_id, func.count()).where(Job.worker_id.is_not(None)).group_by(Job.worker_id)
        busy, tested_since = dict(session.execute(held).all()), self._database.clock(session) - _TESTED_WITHIN
        return [
            WorkerStatus.model_validate(
                vars(worker)
                | {
                    "busy": busy.get(worker.id, 0),
                    "is_tested": bool(worker.tested_at and worker.tested_at > tested_since),
                }
            )
            for worker in self.heard_from(session)
        ]

    def status(self, course_id: int | None = None) -> QueueStatus:
        """Of one course's jobs, or of all. The workers are everyone's."""
        its_own = [Job.course_id == course_id] if course_id else []
        by_kind, is_waiting = (
            select(Job.kind, func.count()).where(*its_own).group_by(Job.kind),
            Job.worker_id.is_(None),
        )
        with self._database.reading() as session:
            oldest = session.scalar(
                select(func.min(Job.created_at)).where(
                    *its_own, is_waiting, Job.kind.not_in(("rejudge", TIMING, SEARCH))
                )
            )
            return QueueStatus(
                waiting=dict(session.execute(by_kind.where(is_waiting)).all()),
                running=dict(session.execute(by_kind.where(~is_waiting)).all()),
                oldest_wait_seconds=max(0, (now() - oldest).total_seconds()) if oldest else 0,
                workers=self.workers(session),
            )
