"""Students' code, and its grades."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Connection,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    bindparam,
    event,
    func,
    select,
    update,
)
from sqlalchemy.orm import Mapped, mapped_column

from warpgrade.store.tables.base import InCourse, Row, author_key, owner_key

_OF_A_PROBLEM = ("problem", "course_id")


def _problem_key() -> ForeignKeyConstraint:
    return ForeignKeyConstraint(["problem", "course_id"], ["problems.slug", "problems.course_id"])


class Submission(InCourse, Row):
    __tablename__ = "submissions"
    __table_args__ = (
        _problem_key(),
        # A course's session names the course in every query. So the indexes hold it too.
        Index(None, "course_id", "number"),
        Index(None, "user_id", "course_id", "number"),
        Index(None, "problem", "course_id", "number"),
        Index(None, "assignment_id", "course_id", "number"),
        # These two hold all that the summaries of a class read.
        Index(
            "ix_submissions_outcomes", *_OF_A_PROBLEM, "user_id", "verdict", "mode", "assignment_id", "number"
        ),
        Index("ix_submissions_mistakes", *_OF_A_PROBLEM, "mistake", "user_id", "number", "verdict", "id"),
        Index(None, "idempotency_key", "user_id", unique=True),
        Index("ix_submissions_recent", "user_id", "created_at"),
    )

    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    user_id: Mapped[int] = mapped_column(owner_key())
    problem: Mapped[str]
    problem_version_id: Mapped[str] = mapped_column(ForeignKey("problem_versions.id"))
    mode: Mapped[str]
    seed: Mapped[int] = mapped_column(BigInteger)
    status: Mapped[str] = mapped_column(index=True)
    source: Mapped[bytes] = mapped_column(deferred=True)  # as it was sent
    file_name: Mapped[str | None]
    assignment_id: Mapped[int | None] = mapped_column(ForeignKey("assignments.id"))
    allowance: Mapped[int | None]  # the token whose own limits it counts against
    idempotency_key: Mapped[str | None]
    # Those of its latest grade, repeated so that a whole class can be summed up from one index.
    verdict: Mapped[str | None]
    mistake: Mapped[str | None]


class Outcome:
    """A report, and what of it scores and lists need."""

    problem_version_id: Mapped[str] = mapped_column(ForeignKey("problem_versions.id"))
    verdict: Mapped[str]
    mistake: Mapped[str | None]
    share_groups: Mapped[float | None]
    share_example: Mapped[float | None]
    device: Mapped[str | None]
    speed: Mapped[float | None]  # the reference's time ÷ the submission's
    timed_version_id: Mapped[str | None]  # the version on which it had its turn on an undisturbed GPU
    report: Mapped[dict[str, Any]] = mapped_column(JSON, deferred=True, sort_order=2)


class Grade(Outcome, Row):
    """A submission may have several. The latest counts."""

    __tablename__ = "grades"

    id: Mapped[int] = mapped_column(primary_key=True)
    submission_number: Mapped[int] = mapped_column(ForeignKey("submissions.number"), index=True)


_SET_OUTCOME = update(Submission).where(Submission.number == bindparam("its_number"))


@event.listens_for(Grade, "after_insert")
def _repeat_outcome(mapper: object, connection: Connection, grade: Grade) -> None:
    outcome = {"verdict": grade.verdict, "mistake": grade.mistake}
    connection.execute(_SET_OUTCOME, {"its_number": grade.submission_number, **outcome})


_ANY_GRADE = Grade.__table__.alias("any_grade")
IS_LATEST_GRADE = (
    Grade.id
    == (
        select(func.max(_ANY_GRADE.c.id))
        .where(_ANY_GRADE.c.submission_number == Submission.number)
        .correlate(Submission)
    ).scalar_subquery()
)
AWAITS_TIME = (Grade.verdict == "accepted") & Grade.timed_version_id.is_distinct_from(
    Grade.problem_version_id
)


class Event(Row):
    __tablename__ = "events"

    submission_number: Mapped[int] = mapped_column(ForeignKey("submissions.number"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str]
    data: Mapped[dict[str, Any]] = mapped_column(JSON)


class Rejudge(InCourse, Row):
    __tablename__ = "rejudges"
    __table_args__ = (_problem_key(),)

    id: Mapped[str] = mapped_column(primary_key=True)
    problem: Mapped[str]
    problem_version_id: Mapped[str] = mapped_column(ForeignKey("problem_versions.id"))
    user_id: Mapped[int] = mapped_column(author_key())
    total: Mapped[int]
    applied_at: Mapped[datetime | None]


class Regrade(Outcome, Row):
    """What a rejudge found. It counts only once it is copied to the grades."""

    __tablename__ = "regrades"

    rejudge_id: Mapped[str] = mapped_column(ForeignKey("rejudges.id"), primary_key=True)
    submission_number: Mapped[int] = mapped_column(
        ForeignKey("submissions.number"), primary_key=True, index=True
    )
    earlier_grade_id: Mapped[int | None] = mapped_column(
        ForeignKey("grades.id"), index=True
    )  # once it is applied


class WorkspaceDraft(Row):
    """A student's code as it stood in the editor. The latest that is not set aside is their draft."""

    __tablename__ = "workspace_drafts"
    __table_args__ = (Index(None, "user_id", "problem"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(owner_key())
    problem: Mapped[str]
    source: Mapped[bytes]
    stretch: Mapped[str]  # names one stretch of typing in one tab, whose saves share a row
    is_set_aside: Mapped[bool]  # it was typed over an older draft, so it did not replace the newer
    saved_at: Mapped[datetime]
