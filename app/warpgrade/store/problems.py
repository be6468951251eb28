"""Problem versions, and which one is current for each slug."""

import functools

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from warpgrade.problems.folder import Problem, bundled_slugs, find_problem
from warpgrade.store.database import Database
from warpgrade.store.scope import confine, course_id_of
from warpgrade.store.tables import (
    Assignment,
    Course,
    CurrentProblem,
    ProblemCheck,
    ProblemVersion,
    Publication,
    WorkingCopy,
)

_KEPT_VERSIONS = 256
_STOCKING_LOCK = select(func.pg_advisory_xact_lock(0x77677374))


@functools.cache
def _bundled() -> list[Problem]:
    return [find_problem(slug) for slug in bundled_slugs()]


@functools.cache
def shipped_versions() -> dict[str, str]:
    """By slug: the versions that this release bundles."""
    return {problem.slug: problem.version for problem in _bundled()}


def current_problem(session: Session, slug: str, *, locked: bool = False) -> CurrentProblem | None:
    key = {"course_id": course_id_of(session), "slug": slug}
    return session.get(CurrentProblem, key, with_for_update=locked or None)


def publication_of(session: Session, version_id: str) -> Publication | None:
    return session.get(Publication, {"course_id": course_id_of(session), "version_id": version_id})


def published_version(session: Session, version_id: str | None) -> ProblemVersion | None:
    """None if it is only another course's."""
    return (
        session.get(ProblemVersion, version_id)
        if version_id and publication_of(session, version_id)
        else None
    )


def _keep(session: Session, problem: Problem, author_id: int | None) -> None:
    if not session.scalar(select(ProblemVersion.id).where(ProblemVersion.id == problem.version)):
        session.add(ProblemVersion(id=problem.version, slug=problem.slug, files=problem.files))
        session.flush()
    if publication_of(session, problem.version) is None:
        session.add(Publication(version_id=problem.version, author_id=author_id))


def publish(session: Session, problem: Problem, author_id: int | None = None) -> None:
    """An instructor's new problem is hidden from students until it is assigned or opened for practice."""
    current = current_problem(session, problem.slug, locked=True)
    _keep(session, problem, author_id)
    if current:
        current.version_id, current.bundled = problem.version, False
    else:
        session.add(
            CurrentProblem(slug=problem.slug, version_id=problem.version, bundled=False, practice=False)
        )


def publish_checked(session: Session, check: ProblemCheck) -> None:
    publish(session, problem := Problem.from_files(check.slug, check.files), check.user_id)
    check.version_id = problem.version
    for copy in session.scalars(
        select(WorkingCopy).where(WorkingCopy.slug == check.slug).with_for_update()
    ).all():
        if copy.files == check.files:
            session.delete(copy)
        elif copy.check_id == check.id:  # edited further, so now an edit of what is live
            copy.base_version_id = problem.version


def stock_course(session: Session) -> None:
    """Each bundled problem is stored. It goes live unless an assignment holds it, or an instructor's version is live."""
    live = set(session.scalars(select(CurrentProblem.version_id)))
    held = {
        item["problem"] for terms in session.scalars(select(Assignment.terms)) for item in terms["problems"]
    }
    for problem in _bundled():
        if problem.version in live:
            continue
        current = current_problem(session, problem.slug, locked=True)
        _keep(session, problem, None)
        if current is None:
            session.add(
                CurrentProblem(slug=problem.slug, version_id=problem.version, bundled=True, practice=True)
            )
        elif current.bundled and problem.slug not in held:
            current.version_id = problem.version


def publish_bundled(database: Database) -> None:
    """To every course that is not archived."""
    with database.reading() as session:
        course_ids = session.scalars(select(Course.id).where(Course.archived_at.is_(None))).all()
    for course_id in course_ids:
        with database.writing() as session:
            database.lock(session, _STOCKING_LOCK)  # another process may be starting too
            stock_course(confine(session, course_id))


class Versions:
    """A version never changes, so it is read once."""

    def __init__(self) -> None:
        self._known: dict[str, Problem] = {}

    def get(self, session: Session, version_id: str) -> Problem:
        if (problem := self._known.get(version_id)) is None:
            if len(self._known) >= _KEPT_VERSIONS:
                self._known = {}
            row = session.get_one(ProblemVersion, version_id)
            problem = self._known[version_id] = Problem.from_files(row.slug, row.files)
        return problem
