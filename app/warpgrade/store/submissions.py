"""Submissions, their grades and their events. A status and its event are written together."""

import uuid
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session, undefer

from warpgrade.errors import NotFoundError
from warpgrade.problems.folder import Problem
from warpgrade.report import Mode, Report
from warpgrade.store.database import Database
from warpgrade.store.tables import Event, Grade, Submission, User

_LATEST_GRADE = (
    select(func.max(Grade.id)).where(Grade.submission_number == Submission.number).correlate(Submission)
).scalar_subquery()


class SubmissionSummary(BaseModel):
    id: str
    status: Literal["queued", "running", "done"]
    problem: str
    mode: Mode
    user: str
    created_at: datetime
    verdict: str | None


class SubmissionDetail(SubmissionSummary):
    report: Report | None


class Submissions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, user: User, problem: Problem, source: bytes, mode: Mode, seed: int) -> str:
        submission = Submission(
            id=uuid.uuid4().hex,
            user_id=user.id,
            problem=problem.slug,
            problem_version_id=problem.version,
            mode=mode,
            seed=seed,
            status="queued",
            source=source,
        )
        with self._database.writing() as session:
            session.add(submission)
            session.flush()
            _append_event(session, submission.number, "queued", {})
        return submission.id

    def unfinished(self) -> list[tuple[str, str]]:
        """Each one's id and mode."""
        with self._database.reading() as session:
            query = select(Submission.id, Submission.mode).where(Submission.status.in_(("queued", "running")))
            return [(row.id, row.mode) for row in session.execute(query.order_by(Submission.number))]

    def begin(self, submission_id: str) -> Submission | None:
        """The submission with its source, or None if it is already done."""
        with self._database.writing() as session:
            query = (
                select(Submission).where(Submission.id == submission_id).options(undefer(Submission.source))
            )
            submission = session.scalars(query).one()
            if submission.status == "done":
                return None
            submission.status = "running"
            _append_event(session, submission.number, "running", {})
            return submission

    def add_event(self, submission: Submission, kind: str, data: BaseModel) -> None:
        with self._database.writing() as session:
            _append_event(session, submission.number, kind, data.model_dump(mode="json"))

    def finish(self, submission: Submission, report: Report) -> None:
        """Does nothing the second time."""
        with self._database.writing() as session:
            stored = session.get_one(Submission, submission.number)
            if stored.status == "done":
                return
            stored.status = "done"
            session.add(
                Grade(
                    submission_number=stored.number,
                    problem_version_id=report.problem_version,
                    verdict=report.verdict,
                    report=report.model_dump(mode="json"),
                )
            )
            _append_event(session, stored.number, "done", {"verdict": report.verdict})

    def detail(self, viewer: User, submission_id: str) -> SubmissionDetail:
        with self._database.reading() as session:
            query = _visible_to(viewer).add_columns(Grade.report).where(Submission.id == submission_id)
            if (row := session.execute(query).first()) is None:
                raise NotFoundError("There is no such submission.")
            return SubmissionDetail.model_validate(row._mapping)

    def page(
        self, viewer: User, problem: str | None, before: str | None, limit: int
    ) -> list[SubmissionSummary]:
        """The newest first."""
        query = _visible_to(viewer).order_by(Submission.number.desc()).limit(limit)
        if problem is not None:
            query = query.where(Submission.problem == problem)
        if before is not None:
            query = query.where(Submission.number < _number_of(before))
        with self._database.reading() as session:
            return [SubmissionSummary.model_validate(row._mapping) for row in session.execute(query)]

    def events(self, submission_id: str, after: int) -> list[Event]:
        query = select(Event).where(
            Event.submission_number == _number_of(submission_id), Event.number > after
        )
        with self._database.reading() as session:
            return list(session.scalars(query.order_by(Event.number)))


def _number_of(submission_id: str) -> Any:
    return select(Submission.number).where(Submission.id == submission_id).correlate(None).scalar_subquery()


def _visible_to(viewer: User) -> "Select[*tuple[Any, ...]]":
    columns = (Submission.id, Submission.status, Submission.problem, Submission.mode, Submission.created_at)
    query = (
        select(*columns, User.name.label("user"), Grade.verdict)
        .join(User, User.id == Submission.user_id)
        .outerjoin(Grade, Grade.id == _LATEST_GRADE)
    )
    return query if viewer.is_staff else query.where(Submission.user_id == viewer.id)


def _append_event(session: Session, submission_number: int, kind: str, data: dict[str, Any]) -> None:
    last = session.scalar(select(func.max(Event.number)).where(Event.submission_number == submission_number))
    session.add(Event(submission_number=submission_number, number=(last or 0) + 1, kind=kind, data=data))
