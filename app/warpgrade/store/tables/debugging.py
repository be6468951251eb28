"""Runs of the debugger, which are kept only for a while."""

from sqlalchemy import JSON, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from warpgrade.store.tables.base import InCourse, Row, owner_key


class Debugging(InCourse, Row):
    __tablename__ = "debuggings"

    id: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(owner_key(), index=True)  # who asked
    submission_number: Mapped[int] = mapped_column(ForeignKey("submissions.number"), index=True)
    problem_version_id: Mapped[str]
    typed: Mapped[dict[str, str]] = mapped_column(JSON)  # the form's fields
    status: Mapped[str]  # waiting, done, refused or expired
    refusal: Mapped[str | None]
    result: Mapped[bytes | None] = mapped_column(deferred=True)  # JSON, in gzip
