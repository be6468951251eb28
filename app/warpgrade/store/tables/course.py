"""Courses, who is in each, and what is set there."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey, Index, UniqueConstraint, text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from warpgrade.store.tables.base import InCourse, Row, author_key, owner_key
from warpgrade.store.tables.identity import Account

FIRST_COURSE_ID = 1  # every database begins with it


class Course(Row):
    __tablename__ = "courses"
    __table_args__ = ({"sqlite_autoincrement": True},)  # an erased course's id must not be another's

    id: Mapped[int] = mapped_column(primary_key=True)
    slug: Mapped[str] = mapped_column(unique=True)
    title: Mapped[str]
    archived_at: Mapped[datetime | None]

    @property
    def is_first(self) -> bool:
        return self.id == FIRST_COURSE_ID


class User(InCourse, Row):
    """An account's place in one course. All that a person does in the course refers to this."""

    __tablename__ = "users"
    __table_args__ = (
        UniqueConstraint("account_id", "course_id"),
        Index(None, "course_id", "id"),
        Index(None, "folded_name", "course_id"),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    account_id: Mapped[int] = mapped_column(ForeignKey("accounts.id"))
    name: Mapped[str]  # the account's, repeated so that lists need no join
    folded_name: Mapped[str] = mapped_column(server_default="")
    role: Mapped[str]
    active: Mapped[bool] = mapped_column(default=True, server_default=text("true"))
    display_name: Mapped[str | None]
    email: Mapped[str | None]
    section: Mapped[str | None]
    canvas_id: Mapped[str | None]
    sis_id: Mapped[str | None]
    sis_login: Mapped[str | None]
    shows_name: Mapped[bool] = mapped_column(default=False, server_default=text("false"))

    account: Mapped[Account] = relationship()
    course: Mapped[Course] = relationship()

    @property
    def has_joined(self) -> bool:
        return self.account.has_joined

    @property
    def is_staff(self) -> bool:
        return self.role in ("ta", "instructor")

    @property
    def is_instructor(self) -> bool:
        return self.role == "instructor"


class Assignment(InCourse, Row):
    __tablename__ = "assignments"
    __table_args__ = (UniqueConstraint("course_id", "slug"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    slug: Mapped[str]
    terms: Mapped[dict[str, Any]] = mapped_column(JSON)
    marks_released_at: Mapped[datetime | None]  # those by hand, and the comments


class Adjustment(Row):
    """The log of extensions, overrides and returned attempts. Never changed: a later entry outranks an earlier."""

    __tablename__ = "adjustments"

    id: Mapped[int] = mapped_column(primary_key=True)
    assignment_id: Mapped[int] = mapped_column(ForeignKey("assignments.id"), index=True)
    user_id: Mapped[int] = mapped_column(owner_key(), index=True)
    author_id: Mapped[int] = mapped_column(author_key())
    kind: Mapped[str]
    reason: Mapped[str]
    due_at: Mapped[datetime | None]
    extra_attempts: Mapped[int | None]
    problem: Mapped[str | None]
    score: Mapped[float | None]
    submission_id: Mapped[str | None] = mapped_column(ForeignKey("submissions.id"), index=True)
