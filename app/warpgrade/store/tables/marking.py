"""Marking by hand: what students hand in for it, and what staff write."""

from sqlalchemy import JSON, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from warpgrade.store.tables.base import InCourse, Row, author_key, owner_key


class WriteUp(InCourse, Row):
    __tablename__ = "write_ups"
    __table_args__ = (Index(None, "assignment_id", "user_id"), {"info": {"rows_at_once": 4}})

    id: Mapped[str] = mapped_column(primary_key=True)
    assignment_id: Mapped[int] = mapped_column(ForeignKey("assignments.id"))
    user_id: Mapped[int] = mapped_column(owner_key(), index=True)
    kind: Mapped[str]  # pdf or md
    file_name: Mapped[str | None]
    size: Mapped[int]
    data: Mapped[bytes] = mapped_column(deferred=True, sort_order=2)  # as it was sent


class HandMark(Row):
    """A log, like that of adjustments. Never changed: a student's latest entry is their mark."""

    __tablename__ = "hand_marks"
    __table_args__ = (Index(None, "assignment_id", "user_id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    assignment_id: Mapped[int] = mapped_column(ForeignKey("assignments.id"))
    user_id: Mapped[int] = mapped_column(owner_key(), index=True)
    author_id: Mapped[int] = mapped_column(author_key())
    scores: Mapped[dict[str, float]] = mapped_column(JSON)  # by criterion
    feedback: Mapped[str]
    work_version: Mapped[str]  # of what the student had handed in


class MarkingTurn(Row):
    """A marker has been given this student's work, so for a while no other is."""

    __tablename__ = "marking_turns"

    id: Mapped[int] = mapped_column(primary_key=True)
    assignment_id: Mapped[int] = mapped_column(ForeignKey("assignments.id"), index=True)
    user_id: Mapped[int] = mapped_column(owner_key())
    marker_id: Mapped[int] = mapped_column(owner_key())


class LineComment(Row):
    __tablename__ = "line_comments"
    __table_args__ = ({"sqlite_autoincrement": True},)  # a stale page must not remove a later comment

    id: Mapped[int] = mapped_column(primary_key=True)
    submission_number: Mapped[int] = mapped_column(ForeignKey("submissions.number"), index=True)
    author_id: Mapped[int] = mapped_column(author_key())
    path: Mapped[str]  # empty for a lone file
    line: Mapped[int]
    text: Mapped[str]
