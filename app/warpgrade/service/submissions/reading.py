"""Reads submissions. A student sees only their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import Select, bindparam, select
from sqlalchemy.orm import Session

from warpgrade.errors import NotFoundError
from warpgrade.grading.findings.codes import Rejected
from warpgrade.grading.reading.files import Files, read_files
from warpgrade.queue.following import place_of
from warpgrade.queue.jobs import SEARCH, SUBMITTED
from warpgrade.report import Mode, Report
from warpgrade.service.course.marks import Effect, Mark
from warpgrade.service.course.records import all_assigned, records_of
from warpgrade.service.course.users import find_user
from warpgrade.service.models import Shown
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import IS_LATEST_GRADE, Assignment, Grade, Job, Submission, User, now

MAX_SHOWN_KIB = 1024
_NOT_FOUND = "There is no such submission."


class SubmissionSummary(Shown):
    id: str
    status: Literal["queued", "running", "done"]
    problem: str
    mode: Mode
    user: str
    created_at: datetime
    verdict: str | None
    assignment: str | None
    file_name: str | None


class SubmissionDetail(SubmissionSummary):
    report: Report | None
    place: int | None = Field(None, description="In the queue, from 1, while it waits.")
    needs_gpu: bool = Field(False, description="Whether it waits for a worker with a real GPU.")
    is_searching: bool = Field(False, description="Whether the report may yet gain the mistake's line.")
    retry_at: datetime | None = Field(
        None, description="When it is graded again, after a fault of the grader's."
    )


class GradeView(Shown):
    created_at: datetime
    report: Report


@dataclass(frozen=True)
class Bearing:
    """A submission's, on the mark of the assignment that it was sent for."""

    effect: Effect
    title: str
    mark: Mark | None  # only if it counts


@dataclass(frozen=True)
class Filter:
    problem: str | None = None
    user: str | None = None
    assignment: str | None = None
    before: str | None = None
    mode: Mode | None = None


def _within_sight(viewer: User, query: "Select[*tuple[Any, ...]]") -> "Select[*tuple[Any, ...]]":
    return query if viewer.is_staff else query.where(Submission.user_id == viewer.id)


# No joins: from two tables that each name the course, PostgreSQL expects so few rows that it reads them all for a page.
_SUMMARIES = (
    select(Submission.id, Submission.status, Submission.problem, Submission.mode, Submission.created_at)
    .add_columns(Submission.file_name, Submission.verdict)
    .add_columns(select(User.name).where(User.id == Submission.user_id).label("user"))
    .add_columns(select(Assignment.slug).where(Assignment.id == Submission.assignment_id).label("assignment"))
)
_HAS_A_SEARCH = select(Job.id).where(Job.submission_number == Submission.number, Job.kind == SEARCH).exists()
_DETAIL = (
    _SUMMARIES.add_columns(
        Grade.report, Submission.number, Submission.user_id, _HAS_A_SEARCH.label("is_searching")
    )
    .outerjoin_from(Submission, Grade, IS_LATEST_GRADE)
    .where(Submission.id == bindparam("id"))
)
_ITS_JOB = select(Job).where(SUBMITTED, Job.submission_number == bindparam("number"))


def detail_of(session: Session, viewer: User, submission_id: str) -> SubmissionDetail:
    row = session.execute(_DETAIL, {"id": submission_id}).first()
    if row is None or not (viewer.is_staff or row.user_id == viewer.id):
        raise NotFoundError(_NOT_FOUND)
    detail = SubmissionDetail.model_validate(dict(row._mapping))
    if detail.status == "queued" and (job := session.scalar(_ITS_JOB, {"number": row.number})):
        detail.needs_gpu = job.needs_gpu
        if job.retry_at and job.retry_at > now():
            detail.retry_at = job.retry_at
        else:
            detail.place = place_of(session, job)
    return detail


class Submissions:
    def __init__(self, database: CourseDatabase) -> None:
        self._database = database

    def detail(self, viewer: User, submission_id: str) -> SubmissionDetail:
        with self._database.reading() as session:
            return detail_of(session, viewer, submission_id)

    def page(self, viewer: User, wanted: Filter, limit: int) -> list[SubmissionSummary]:
        """The newest first."""
        query = _within_sight(viewer, _SUMMARIES).order_by(Submission.number.desc()).limit(limit)
        is_one_user = wanted.user is not None or not viewer.is_staff
        with self._database.reading() as session:
            if wanted.user is not None:
                user = find_user(session, wanted.user)
                query = query.where(Submission.user_id == (user.id if user else 0))
            # For one user, an expression keeps the planner on that user's index, which is by far the shortest.
            if wanted.problem is not None:
                query = query.where(
                    (Submission.problem + "" if is_one_user else Submission.problem) == wanted.problem
                )
            if wanted.assignment is not None:
                number = (
                    session.scalar(select(Assignment.id).where(Assignment.slug == wanted.assignment)) or 0
                )
                query = query.where(
                    (Submission.assignment_id + 0 if is_one_user else Submission.assignment_id) == number
                )
            if wanted.mode is not None:
                query = query.where(Submission.mode == wanted.mode)
            if wanted.before is not None:
                last = session.scalar(select(Submission.number).where(Submission.id == wanted.before))
                query = query.where(Submission.number < (last or 0))
            return [SubmissionSummary.model_validate(dict(row._mapping)) for row in session.execute(query)]

    def effects(self, submissions: Sequence[SubmissionSummary]) -> dict[str, Bearing]:
        """By id: what each that was sent for an assignment does for its mark."""
        query = select(Submission.id, Submission.assignment_id, Submission.user_id, Submission.problem).where(
            Submission.id.in_(one.id for one in submissions if one.assignment)
        )
        found: dict[str, Bearing] = {}
        with self._database.reading() as session:
            rows = session.execute(query).all()
            for assigned in all_assigned(session) if rows else ():
                if its_rows := [row for row in rows if row.assignment_id == assigned.id]:
                    records = records_of(session, assigned, list({row.user_id for row in its_rows}))
                    for user_id, problem in {(row.user_id, row.problem) for row in its_rows}:
                        record, item = records[user_id], assigned.terms.item(problem)
                        for id, effect in record.effects(problem).items():
                            mark = record.mark(item) if item and effect == "counts" else None
                            found[id] = Bearing(effect, assigned.terms.title, mark)
        return {row.id: found[row.id] for row in rows}

    def source(self, viewer: User, submission_id: str) -> bytes:
        """As it was sent. Several files are a zip."""
        query = _within_sight(viewer, select(Submission.source).where(Submission.id == submission_id))
        with self._database.reading() as session:
            if (source := session.scalar(query)) is None:
                raise NotFoundError(_NOT_FOUND)
            return bytes(source)

    def files(self, viewer: User, submission_id: str) -> Files | None:
        """As the grader read them, so that the report's lines fit. None for what is no source."""
        try:
            return read_files(self.source(viewer, submission_id), MAX_SHOWN_KIB)
        except Rejected:
            return None

    def grades(self, viewer: User, submission_id: str) -> list[GradeView]:
        """The oldest first. The last one counts."""
        number = _within_sight(viewer, select(Submission.number).where(Submission.id == submission_id))
        with self._database.reading() as session:
            if (found := session.scalar(number)) is None:
                raise NotFoundError(_NOT_FOUND)
            query = (
                select(Grade.created_at, Grade.report)
                .where(Grade.submission_number == found)
                .order_by(Grade.id)
            )
            return [GradeView.model_validate(row) for row in session.execute(query)]
