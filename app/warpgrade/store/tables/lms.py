"""The LMSs that launch us by LTI, their courses, and the marks on their way there."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from warpgrade.store.tables.base import InCourse, Row, now, owner_key
from warpgrade.store.tables.course import User


class LmsKey(Row):
    """One of our own. The last but one signs."""

    __tablename__ = "lms_keys"

    id: Mapped[int] = mapped_column(primary_key=True)
    pem: Mapped[str]


class LmsPlatform(Row):
    __tablename__ = "lms_platforms"
    __table_args__ = (UniqueConstraint("issuer", "client_id"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    title: Mapped[str]
    issuer: Mapped[str]
    client_id: Mapped[str]
    deployments: Mapped[list[str]] = mapped_column(JSON)
    authorisation_url: Mapped[str]
    token_url: Mapped[str]
    token_audience: Mapped[str | None]
    keys_url: Mapped[str]
    trusts_email: Mapped[bool]
    trusts_student_id: Mapped[bool]


class LmsPass(Row):
    """A secret that works for a while: a registration's address, a course's code, or a launch in progress."""

    __tablename__ = "lms_passes"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    data: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))  # None once it is used
    expires_at: Mapped[datetime] = mapped_column(index=True)


class LmsContext(InCourse, Row):
    """A course in an LMS. Its row outlasts its connection, since its members say whose account is whose."""

    __tablename__ = "lms_contexts"
    __table_args__ = (UniqueConstraint("platform_id", "key", "course_id"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    platform_id: Mapped[int] = mapped_column(ForeignKey("lms_platforms.id", ondelete="CASCADE"))
    key: Mapped[str]  # the LMS's id of it
    title: Mapped[str]
    is_connected: Mapped[bool] = mapped_column(default=True)
    roster_url: Mapped[str | None]
    columns_url: Mapped[str | None]
    roster_due_at: Mapped[datetime] = mapped_column(default=now)
    roster_read_at: Mapped[datetime | None]
    roster_fault: Mapped[str | None]
    roster_doubts: Mapped[int] = mapped_column(default=0)  # those who may have an account, and were not added
    compared_at: Mapped[datetime | None]
    # An outage of the LMS.
    fault: Mapped[str | None]
    failures: Mapped[int] = mapped_column(default=0)
    retry_at: Mapped[datetime | None]
    # Its next errand.
    is_changed: Mapped[bool] = mapped_column(default=True)
    due_at: Mapped[datetime | None]
    held_until: Mapped[datetime] = mapped_column(default=now)  # no other errand begins before it
    ticket: Mapped[str | None]
    is_taken: Mapped[bool] = mapped_column(default=False)

    platform: Mapped[LmsPlatform] = relationship(lazy="selectin")


class LmsMember(Row):
    """Whoever has this subject on the context's platform gets into the user's account."""

    __tablename__ = "lms_members"
    __table_args__ = (UniqueConstraint("context_id", "subject"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    context_id: Mapped[int] = mapped_column(ForeignKey("lms_contexts.id", ondelete="CASCADE"))
    user_id: Mapped[int] = mapped_column(owner_key(), index=True)
    subject: Mapped[str] = mapped_column(index=True)
    role: Mapped[str | None]  # as the LMS last said. None once they have left
    launched_at: Mapped[datetime | None]

    user: Mapped[User] = relationship()


class LmsColumn(Row):
    """A column of the LMS's gradebook, which LTI calls a line item."""

    __tablename__ = "lms_columns"
    __table_args__ = (UniqueConstraint("context_id", "url"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    context_id: Mapped[int] = mapped_column(ForeignKey("lms_contexts.id", ondelete="CASCADE"))
    assignment_id: Mapped[int] = mapped_column(ForeignKey("assignments.id", ondelete="CASCADE"))
    url: Mapped[str]


class LmsMark(Row):
    """The outbox. It holds only the newest mark of each member and column, and keeps that once it is sent."""

    __tablename__ = "lms_marks"
    __table_args__ = (Index(None, "column_id", "retry_at"),)

    column_id: Mapped[int] = mapped_column(ForeignKey("lms_columns.id", ondelete="CASCADE"), primary_key=True)
    member_id: Mapped[int] = mapped_column(
        ForeignKey("lms_members.id", ondelete="CASCADE"), primary_key=True, index=True
    )
    score: Mapped[float | None]  # None takes the LMS's grade away
    points: Mapped[float]
    submitted_at: Mapped[datetime | None]
    state: Mapped[str]  # pending, sent or refused
    cause: Mapped[str | None]
    failures: Mapped[int]
    retry_at: Mapped[datetime | None]  # None once it is sent
    stamp: Mapped[datetime | None]  # of the last request, whatever became of that
