"""Unfinished work, and the workers that do it."""

from datetime import datetime

from sqlalchemy import ForeignKey, Index, text
from sqlalchemy.orm import Mapped, mapped_column

from warpgrade.store.tables.base import InCourse, Row, owner_key


class Job(InCourse, Row):
    """Work that is not finished. Its row is deleted in the transaction that stores its result."""

    __tablename__ = "jobs"
    __table_args__ = (
        Index(None, "kind", "user_id"),
        Index(None, "priority", "id"),
        Index(None, "course_id", "priority", "id"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str]  # sample, full, profile, rejudge, timing, check, debug or search
    user_id: Mapped[int] = mapped_column(owner_key())
    submission_number: Mapped[int | None] = mapped_column(ForeignKey("submissions.number"), index=True)
    rejudge_id: Mapped[str | None] = mapped_column(ForeignKey("rejudges.id"))
    check_id: Mapped[str | None] = mapped_column("draft_id", ForeignKey("drafts.id"))
    debugging_id: Mapped[str | None] = mapped_column(ForeignKey("debuggings.id"), index=True)
    priority: Mapped[int]
    needs_gpu: Mapped[bool] = mapped_column(default=False)
    is_slow: Mapped[bool] = mapped_column(default=False)
    tries: Mapped[int] = mapped_column(default=0)  # begun, and never finished
    failures: Mapped[int] = mapped_column(default=0, server_default=text("0"))  # of the grader's
    retry_at: Mapped[datetime | None]
    ticket: Mapped[str | None] = mapped_column("workflow_id", index=True)  # new each time that it is queued
    offered_to: Mapped[str] = mapped_column(default="", server_default="")  # crews' names, a space after each
    worker_id: Mapped[str | None] = mapped_column(index=True)


class Worker(Row):
    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    host: Mapped[str]
    process_space: Mapped[str]  # the same for processes that can see each other's ids
    pid: Mapped[int]
    state: Mapped[str]  # starting, ready, failed or draining
    detail: Mapped[str] = mapped_column(default="")
    device: Mapped[str] = mapped_column(default="")
    has_gpu: Mapped[bool] = mapped_column(default=False)
    sandbox: Mapped[str] = mapped_column(default="")
    slots: Mapped[int] = mapped_column(default=0)
    seen_at: Mapped[datetime]
    tested_at: Mapped[datetime | None]
