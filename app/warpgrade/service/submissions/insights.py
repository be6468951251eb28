"""What staff want to know of the class: its mistakes, who is stuck, and what it wrote."""

import math
from datetime import datetime
from typing import Any

from pydantic import SkipValidation
from sqlalchemy import ColumnElement, Row, Select, bindparam, func, select
from sqlalchemy.orm import Session
from typing_extensions import TypedDict

from warpgrade.platforms.sources import sources_zip
from warpgrade.report import Verdict
from warpgrade.service.course.records import assigned_named
from warpgrade.service.models import Shown
from warpgrade.service.problems.catalogue import visible_problem
from warpgrade.service.roles import require_staff
from warpgrade.store.scope import CourseDatabase, course_id_of
from warpgrade.store.tables import IS_LATEST_GRADE, CurrentProblem, Grade, Submission, User

STUCK_AFTER = 3
_HAS_FAILED = Submission.verdict.not_in((Verdict.ACCEPTED, Verdict.GRADER_ERROR))
_MADE = (
    select(Submission.user_id, Submission.id)
    .where(
        Submission.problem == bindparam("problem"), Submission.mistake == bindparam("mistake"), _HAS_FAILED
    )
    .where(Submission.course_id == bindparam("course_id"))
    .order_by(Submission.user_id, Submission.number)
)


class MadeBy(TypedDict):  # and no model, since a page of mistakes holds tens of thousands
    user: str
    submission: str  # their latest with the mistake


class CommonMistake(Shown):
    problem: str
    code: str
    students: int
    submissions: int
    example: str  # a submission's id
    summary: str  # of that example
    made_by: SkipValidation[list[MadeBy]]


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
    """An assignment stands for its problems, since sample runs and practice show mistakes too.

    It always names problems, with which the indexes begin.
    """
    require_staff(viewer)
    scope = [] if problem is None else [Submission.problem == visible_problem(session, viewer, problem).slug]
    if assignment is not None:
        items = assigned_named(session, viewer, assignment).terms.problems
        scope.append(Submission.problem.in_([item.problem for item in items]))
    return scope or [Submission.problem.in_(session.scalars(select(CurrentProblem.slug)).all())]


def _by_students(session: Session) -> ColumnElement[bool]:
    """A join would look the user up for each submission, where this needs nothing but the index of mistakes."""
    return Submission.user_id.not_in(session.scalars(select(User.id).where(User.role != "student")).all())


def _summaries(session: Session, numbers: list[int]) -> dict[int, Row[*tuple[Any, ...]]]:
    query = select(Submission.number, Submission.id, Grade.report).join(Grade, IS_LATEST_GRADE)
    return {row.number: row for row in session.execute(query.where(Submission.number.in_(numbers)))}


def _commonest(scope: list[ColumnElement[bool]]) -> "Select[*tuple[Any, ...]]":
    kind = Submission.problem, Submission.mistake
    students, submissions = (
        func.count(Submission.user_id.distinct()).label("students"),
        func.count().label("times"),
    )
    return (
        select(*kind, students, submissions, func.max(Submission.number).label("latest"))
        .where(Submission.mistake.is_not(None), *scope)
        .group_by(*kind)
        .order_by(students.desc(), submissions.desc(), *kind)
    )


def _makers(session: Session, kinds: list[Row[*tuple[Any, ...]]]) -> dict[tuple[str, str], list[MadeBy]]:
    """By problem and mistake, in the order of the logins."""
    students = select(User.id, User.name).where(User.role == "student").order_by(User.folded_name, User.name)
    names = dict(session.execute(students).all()) if kinds else {}
    found: dict[tuple[str, str], list[MadeBy]] = {}
    for kind in kinds:
        wanted = {"problem": kind.problem, "mistake": kind.mistake, "course_id": course_id_of(session)}
        latest = dict(session.connection().execute(_MADE, wanted).all())  # rows, with no ORM
        found[kind.problem, kind.mistake] = [
            {"user": name, "submission": latest[user_id]}
            for user_id, name in names.items()
            if user_id in latest
        ]
    return found


class Insights:
    def __init__(self, database: CourseDatabase) -> None:
        self._database = database

    def mistakes(
        self,
        viewer: User,
        problem: str | None,
        assignment: str | None,
        limit: int,
        skip: int = 0,
        most_named: float = math.inf,
    ) -> list[CommonMistake]:
        """Those that most students made come first. One that over `most_named` made is given without their names."""
        with self._database.reading() as session:
            scope = [*_scope(session, viewer, problem, assignment), _HAS_FAILED, _by_students(session)]
            kinds = session.execute(_commonest(scope).limit(limit).offset(skip)).all()
            examples = _summaries(session, [kind.latest for kind in kinds])
            makers = _makers(session, [kind for kind in kinds if kind.students <= most_named])
        return [
            CommonMistake(
                problem=kind.problem,
                code=kind.mistake,
                students=kind.students,
                submissions=kind.times,
                example=examples[kind.latest].id,
                summary=examples[kind.latest].report["summary"],
                made_by=makers.get((kind.problem, kind.mistake), []),
            )
            for kind in kinds
            if kind.latest in examples  # unless it has just been erased
        ]

    def stuck(
        self, viewer: User, problem: str | None, assignment: str | None, limit: int, skip: int = 0
    ) -> list[StuckStudent]:
        """Those who have failed a problem several times, and never solved it."""
        failures = func.count().filter(_HAS_FAILED).label("failures")
        solved = func.count().filter(Submission.verdict == Verdict.ACCEPTED, Submission.mode == "full")
        with self._database.reading() as session:
            theirs = (
                select(Submission.problem, Submission.user_id, failures)
                .add_columns(func.max(Submission.number).filter(_HAS_FAILED).label("number"))
                .where(*_scope(session, viewer, problem, assignment))
                .group_by(Submission.problem, Submission.user_id)
                .having(failures >= STUCK_AFTER, solved == 0)
                .subquery()
            )
            page = (
                select(User.name.label("user"), theirs)
                .join(theirs, theirs.c.user_id == User.id)
                .where(User.role == "student", User.active)
                .order_by(theirs.c.failures.desc(), User.name, theirs.c.problem)
            )
            rows = session.execute(page.limit(limit).offset(skip)).all()
            wanted = select(Submission).where(Submission.number.in_([row.number for row in rows]))
            last = {one.number: one for one in session.scalars(wanted)}
        return [
            StuckStudent(
                user=row.user,
                problem=row.problem,
                failures=row.failures,
                last_at=last[row.number].created_at,
                last_submission=last[row.number].id,
                last_mistake=last[row.number].mistake,
            )
            for row in rows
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
