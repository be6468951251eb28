"""Problems: their versions, and the edits and checks that lead to one."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, ForeignKey, Index, PrimaryKeyConstraint, text
from sqlalchemy.orm import Mapped, mapped_column

from warpgrade.store.tables.base import InCourse, Row, author_key, owner_key


class ProblemVersion(Row):
    """Never changed once written. Its id is a hash of its content, so courses share it."""

    __tablename__ = "problem_versions"

    id: Mapped[str] = mapped_column(primary_key=True)
    slug: Mapped[str]
    files: Mapped[dict[str, str]] = mapped_column(JSON)


class Publication(InCourse, Row):
    """A course knows a version only through one of these."""

    __tablename__ = "publications"
    __table_args__ = (PrimaryKeyConstraint("course_id", "version_id"),)

    version_id: Mapped[str] = mapped_column(ForeignKey("problem_versions.id"))
    author_id: Mapped[int | None] = mapped_column(author_key())  # None if it came with warpgrade


class CurrentProblem(InCourse, Row):
    __tablename__ = "problems"
    __table_args__ = (PrimaryKeyConstraint("course_id", "slug"),)

    slug: Mapped[str]
    version_id: Mapped[str] = mapped_column(ForeignKey("problem_versions.id"))
    bundled: Mapped[bool] = mapped_column(server_default=text("true"))
    practice: Mapped[bool] = mapped_column(server_default=text("true"))
    released: Mapped[bool] = mapped_column(default=False, server_default=text("false"))
    leaderboard: Mapped[bool] = mapped_column(default=False, server_default=text("false"))
    retired: Mapped[bool] = mapped_column(default=False, server_default=text("false"))


class ProblemCheck(InCourse, Row):
    """A problem's files, on their way through the check. The table and the API's routes call it a draft."""

    __tablename__ = "drafts"
    __table_args__ = (Index(None, "course_id", "slug"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    slug: Mapped[str]
    user_id: Mapped[int] = mapped_column(author_key())
    files: Mapped[dict[str, str]] = mapped_column(JSON, deferred=True)
    publishes: Mapped[bool]  # as soon as the check has passed
    status: Mapped[str]
    progress: Mapped[str] = mapped_column(default="")
    check: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    version_id: Mapped[str | None] = mapped_column(ForeignKey("problem_versions.id"))
    base_version_id: Mapped[str | None]  # the version that its files are an edit of
    left_out: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))  # of its zip
    cancelled: Mapped[bool] = mapped_column(default=False, server_default=text("false"))
    discarded: Mapped[bool] = mapped_column(default=False, server_default=text("false"))


class WorkingCopy(InCourse, Row):
    """A problem's files, as they stand in one instructor's editor."""

    __tablename__ = "working_copies"

    id: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(owner_key(), index=True)
    slug: Mapped[str]
    files: Mapped[dict[str, str]] = mapped_column(JSON, deferred=True)
    base_version_id: Mapped[str | None]
    check_id: Mapped[str | None] = mapped_column(ForeignKey("drafts.id"))  # the last check of them
    saved_at: Mapped[datetime]
