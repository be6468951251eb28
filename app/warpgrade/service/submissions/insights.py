"""What staff want to know of the class: its mistakes, who is stuck, and what it wrote."""

import itertools
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Row, Select, func, select
from sqlalchemy.orm import Session

from warpgrade.platforms.sources import sources_zip
from warpgrade.report import Verdict
from warpgrade.service.course.records import assigned_named
from warpgrade.service.models import Shown
from warpgrade.service.problems.catalogue import visible_problem
from warpgrade.service.roles import require_staff
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import IS_LATEST_GRADE, Grade, Submission, User

STUCK_AFTER = 3
_HAS_FAILED = Grade.verdict.not_in((Verdict.ACCEPTED, Verdict.GRADER_ERROR))


class MadeBy(Shown):
    user: str
    submission: str  # their latest with the mistake


class CommonMistake(Shown):
    problem: str
    code: str
    students: int
    submissions: int
    example: str  # a submission's id
    summary: str  # of that example
    made_by: list[MadeBy]


class StuckStudent(Shown):
    user: str
    problem: str
    failures: int
    last_at: datetime
    last_submission: str
    last_mistake: str | None


def _students_work(*columns: Any) -> "Select[*tuple[Any, ...]]":
    return (
        select(*columns)
        .select_from(Submission)
        .join(User, User.id == Submission.user_id)
        .where(User.role == "student")
    )


def _scope(
    session: Session, viewer: User, problem: str | None, assignment: str | None
) -> list[ColumnElement[bool]]:
    """An assignment stands for its problems, since sample runs and practice show mistakes too."""
    require_staff(viewer)
    scope = [] if problem is None else [Submission.problem == visible_problem(session, viewer, problem).slug]
    if assignment is not None:
        items = assigned_named(session, viewer, assignment).terms.problems
        scope.append(Submission.problem.in_([item.problem for item in items]))
    return scope


def _latest(session: Session, number: int) -> tuple[Submission, Grade]:
    return session.execute(
        select(Submission, Grade).join(Grade, IS_LATEST_GRADE).where(Submission.number == number)
    ).one()


def _makers(session: Session, scope: list[ColumnElement[bool]]) -> list[list[Row[*tuple[Any, ...]]]]:
    """For each problem and mistake, a row for each student who made it, with their latest such submission."""
    theirs = (
        _students_work(
            Grade.mistake, func.count().label("times"), func.max(Submission.number).label("number")
        )
        .join(Grade, IS_LATEST_GRADE)
        .where(_HAS_FAILED, Grade.mistake.is_not(None), *scope)
        .group_by(Submission.problem, Grade.mistake, Submission.user_id)
        .subquery()
    )
    rows = session.execute(
        _students_work(Submission.problem, Submission.id, User.name, theirs)
        .join(theirs, theirs.c.number == Submission.number)
        .order_by(Submission.problem, theirs.c.mistake, User.folded_name)
    )
    return [list(makers) for _, makers in itertools.groupby(rows, lambda row: (row.problem, row.mistake))]


class Insights:
    def __init__(self, database: CourseDatabase) -> None:
        self._database = database

    def mistakes(
        self, viewer: User, problem: str | None, assignment: str | None, limit: int, skip: int = 0
    ) -> list[CommonMistake]:
        """Those that most students made come first."""
        with self._database.reading() as session:
            found = _makers(session, _scope(session, viewer, problem, assignment))
            found.sort(key=lambda makers: (-len(makers), -sum(one.times for one in makers)))
            return [
                CommonMistake(
                    problem=example.problem,
                    code=makers[0].mistake,
                    students=len(makers),
                    submissions=sum(one.times for one in makers),
                    example=example.id,
                    summary=grade.report["summary"],
                    made_by=[MadeBy(user=one.name, submission=one.id) for one in makers],
                )
                for makers in found[skip : skip + limit]
                for example, grade in [_latest(session, max(one.number for one in makers))]
            ]

    def stuck(
        self, viewer: User, problem: str | None, assignment: str | None, limit: int, skip: int = 0
    ) -> list[StuckStudent]:
        """Those who have failed a problem several times, and never solved it."""
        failures = func.count().filter(_HAS_FAILED)
        solved = func.count().filter(Grade.verdict == Verdict.ACCEPTED, Submission.mode == "full")
        query = (
            _students_work(User.name, failures, func.max(Submission.number).filter(_HAS_FAILED))
            .join(Grade, IS_LATEST_GRADE)
            .where(User.active)
            .group_by(User.name, Submission.problem)
            .having(failures >= STUCK_AFTER, solved == 0)
            .order_by(failures.desc(), User.name, Submission.problem)
        )
        with self._database.reading() as session:
            rows = session.execute(
                query.where(*_scope(session, viewer, problem, assignment)).limit(limit).offset(skip)
            ).all()
            return [
                StuckStudent(
                    user=name,
                    problem=last.problem,
                    failures=count,
                    last_at=last.created_at,
                    last_submission=last.id,
                    last_mistake=grade.mistake,
                )
                for name, count, number in rows
                for last, grade in [_latest(session, number)]
            ]

    def sources(
        self, viewer: User, problem: str | None, assignment: str | None, *, latest_only: bool
    ) -> bytes:
        """A zip of the full submissions, with a folder for each student."""
        with self._database.reading(streams=True) as session:
            scope = [*_scope(session, viewer, problem, assignment), Submission.mode == "full"]
            if assignment is not None:
                scope.append(Submission.assignment_id == assigned_named(session, viewer, assignment).id)
            if latest_only:
                last = (
                    select(func.max(Submission.number))
                    .where(*scope)
                    .group_by(Submission.user_id, Submission.problem)
                )
                scope.append(Submission.number.in_(last.correlate(None)))
            query = _students_work(
                User.name, Submission.problem, Submission.created_at, Submission.source
            ).where(*scope)
            rows = session.execute(query.order_by(Submission.number).execution_options(yield_per=50))
            return sources_zip(
                (name, slug if latest_only else f"{slug}-{at:%Y%m%dT%H%M%SZ}", source)
                for name, slug, at, source in rows
            )
