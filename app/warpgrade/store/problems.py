"""Problem versions, and which one is current for each slug."""

import contextlib
import functools

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from warpgrade.problems.folder import Problem, bundled_slugs, find_problem
from warpgrade.store.database import Database
from warpgrade.store.tables import Assignment, CurrentProblem, ProblemCheck, ProblemVersion, WorkingCopy

_KEPT_VERSIONS = 256


@functools.cache
def shipped_versions() -> dict[str, str]:
    """By slug: the versions that this release bundles."""
    return {slug: find_problem(slug).version for slug in bundled_slugs()}


def _keep(session: Session, problem: Problem, author_id: int | None) -> None:
    if session.get(ProblemVersion, problem.version) is None:
        session.add(
            ProblemVersion(id=problem.version, slug=problem.slug, files=problem.files, author_id=author_id)
        )
        session.flush()


def publish(session: Session, problem: Problem, author_id: int | None = None) -> None:
    """An instructor's new problem is hidden from students until it is assigned or opened for practice."""
    current = session.get(CurrentProblem, problem.slug, with_for_update=True)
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


def publish_bundled(database: Database) -> None:
    """Each is stored. It goes live unless an assignment holds the problem, or an instructor's version is live."""
    with database.reading() as session:
        live = set(session.scalars(select(CurrentProblem.version_id)))
    for problem in map(find_problem, bundled_slugs()):
        if problem.version in live:
            continue
        # Another process may be starting too.
        with contextlib.suppress(IntegrityError), database.writing() as session:
            current = session.get(CurrentProblem, problem.slug, with_for_update=True)
            _keep(session, problem, None)
            items = (
                item for terms in session.scalars(select(Assignment.terms)) for item in terms["problems"]
            )
            if current is None:
                session.add(
                    CurrentProblem(slug=problem.slug, version_id=problem.version, bundled=True, practice=True)
                )
            elif current.bundled and all(item["problem"] != problem.slug for item in items):
                current.version_id = problem.version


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
