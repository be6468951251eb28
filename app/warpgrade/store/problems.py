"""Problem versions, and which one is current for each slug."""

from sqlalchemy import select

from warpgrade.errors import NotFoundError
from warpgrade.problems.folder import Problem
from warpgrade.store.database import Database
from warpgrade.store.tables import CurrentProblem, ProblemVersion


class Problems:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._versions: dict[str, Problem] = {}

    def publish(self, problem: Problem) -> None:
        with self._database.writing() as session:
            if session.get(ProblemVersion, problem.version) is None:
                session.add(ProblemVersion(id=problem.version, slug=problem.slug, files=problem.files))
                session.flush()
            session.merge(CurrentProblem(slug=problem.slug, version_id=problem.version))

    def version(self, version_id: str) -> Problem:
        if version_id not in self._versions:
            with self._database.reading() as session:
                row = session.get_one(ProblemVersion, version_id)
            self._versions[version_id] = Problem.from_files(row.slug, row.files)
        return self._versions[version_id]

    def _current_versions(self) -> dict[str, str]:
        with self._database.reading() as session:
            rows = session.scalars(select(CurrentProblem).order_by(CurrentProblem.slug))
            return {row.slug: row.version_id for row in rows}

    def all(self) -> list[Problem]:
        return [self.version(version_id) for version_id in self._current_versions().values()]

    def current(self, slug: str) -> Problem:
        if slug not in (versions := self._current_versions()):
            raise NotFoundError(f"There is no such problem. The problems are: {', '.join(versions)}.")
        return self.version(versions[slug])
