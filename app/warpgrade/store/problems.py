"""Problem versions, and which one is current for each slug."""

import contextlib

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from warpgrade.problems.folder import Problem, bundled_slugs, find_problem
from warpgrade.store.database import Database
from warpgrade.store.tables import CurrentProblem, ProblemVersion

_KEPT_VERSIONS = 256


def publish(session: Session, problem: Problem, *, bundled: bool = False) -> None:
    """An instructor's new problem is hidden from students until it is assigned or opened for practice."""
    current = session.get(CurrentProblem, problem.slug, with_for_update=True)
    if bundled and current and not current.bundled:  # the instructor's own has taken its name
        return
    if session.get(ProblemVersion, problem.version) is None:
        session.add(ProblemVersion(id=problem.version, slug=problem.slug, files=problem.files))
        session.flush()
    if current:
        current.version_id, current.bundled = problem.version, bundled
    else:
        session.add(
            CurrentProblem(slug=problem.slug, version_id=problem.version, bundled=bundled, practice=bundled)
        )


def publish_bundled(database: Database) -> None:
    with database.reading() as session:
        stored = {row.slug: row for row in session.scalars(select(CurrentProblem))}
    for problem in map(find_problem, bundled_slugs()):
        if (row := stored.get(problem.slug)) is None or (row.bundled and row.version_id != problem.version):
            # Another process may be starting too.
            with contextlib.suppress(IntegrityError), database.writing() as session:
                publish(session, problem, bundled=True)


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
