"""A problem's published versions: who made each, how two differ, and going back to one."""

import difflib
import itertools
from datetime import datetime
from typing import Literal

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from warpgrade.errors import NotFoundError
from warpgrade.platforms.tables import some_of
from warpgrade.problems.folder import Problem
from warpgrade.problems.hidden import reported_names
from warpgrade.problems.pictures import is_binary
from warpgrade.report import Report
from warpgrade.service.models import Shown
from warpgrade.service.problems.catalogue import unclosed_holders, visible_problem
from warpgrade.service.roles import require_instructor, require_staff
from warpgrade.service.staleness import require_version
from warpgrade.store.problems import current_problem, published_version, shipped_versions
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import CurrentProblem, ProblemVersion, Publication, User
from warpgrade_sandbox.protocol.task import Case

_MAX_COMPARED_LINES = 5000


class VersionView(Shown):
    id: str
    author: str | None = Field(description="Null if it came with warpgrade.")
    created_at: datetime
    is_live: bool
    is_shipped: bool = Field(description="Whether this release of warpgrade bundles it.")


class FileChange(Shown):
    file: str
    kind: Literal["added", "removed", "changed"]
    lines: list[str] | None = Field(
        description="A unified diff. Null if the file is too long to compare, or is no text."
    )


def changed_files(before: dict[str, str], after: dict[str, str]) -> list[str]:
    return sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))


def differences(before: dict[str, str], after: dict[str, str]) -> list[FileChange]:
    def change(name: str) -> FileChange:
        old, new = (files[name].split("\n") if name in files else [] for files in (before, after))
        # Its first two lines are the files' names.
        diff = itertools.islice(difflib.unified_diff(old, new, lineterm=""), 2, None)
        return FileChange(
            file=name,
            kind="changed" if old and new else "added" if new else "removed",
            lines=list(diff)
            if max(len(old), len(new)) <= _MAX_COMPARED_LINES and not is_binary(name)
            else None,
        )

    return [change(name) for name in changed_files(before, after)]


def replacement_warnings(session: Session, slug: str, files: dict[str, str], base: str | None) -> list[str]:
    """Empty unless publishing the files would replace a version that they are no edit of."""
    if (row := current_problem(session, slug)) is None or row.version_id == base:
        return []
    live = session.get_one(ProblemVersion, row.version_id)
    if live.files == files:
        return []
    by = select(User.name).join(Publication, Publication.author_id == User.id)
    author = session.scalar(by.where(Publication.version_id == live.id)) or "warpgrade"
    if began := published_version(session, base):
        warning = (
            f"A version of {slug} by {author} has gone live since these edits began. "
            f"Publishing undoes its changes to {some_of(changed_files(began.files, live.files))}."
        )
    else:
        warning = f"There is already a problem named {slug}, by {author}. Publishing replaces it."
    holders = [one.terms.title for one in unclosed_holders(session, slug)]
    return [warning, *[f"It is in {some_of(holders)}, which has not closed."] * bool(holders)]


def _version(session: Session, slug: str, version_id: str) -> ProblemVersion:
    if (version := published_version(session, version_id)) and version.slug == slug:
        return version
    raise NotFoundError(f"The problem {slug} has no such version.")


class History:
    def __init__(self, database: CourseDatabase) -> None:
        self._database = database

    def versions(self, viewer: User, slug: str) -> list[VersionView]:
        """The newest first."""
        require_staff(viewer)
        query = (
            select(Publication.version_id, User.name, Publication.created_at)
            .join(ProblemVersion, ProblemVersion.id == Publication.version_id)
            .outerjoin(User, User.id == Publication.author_id)
            .where(ProblemVersion.slug == slug)
            .order_by(Publication.created_at.desc(), ProblemVersion.id)
        )
        with self._database.reading() as session:
            live, shipped = visible_problem(session, viewer, slug).version_id, shipped_versions().get(slug)
            return [
                VersionView(id=id, author=author, created_at=at, is_live=id == live, is_shipped=id == shipped)
                for id, author, at in session.execute(query)
            ]

    def held_back(self, viewer: User) -> list[str]:
        """The bundled problems that an assignment keeps on an earlier release's version."""
        require_staff(viewer)
        with self._database.reading() as session:
            rows = session.scalars(select(CurrentProblem).where(CurrentProblem.bundled))
            return [
                row.slug for row in rows if shipped_versions().get(row.slug) not in (None, row.version_id)
            ]

    def files(self, viewer: User, slug: str, version_id: str) -> dict[str, str]:
        require_staff(viewer)
        with self._database.reading() as session:
            return _version(session, slug, version_id).files

    def hidden_cases(self, viewer: User, report: Report) -> dict[str, Case]:
        """As they were in that grade, by their names in its report."""
        require_staff(viewer)
        if not any(case.hidden for case in report.cases):
            return {}
        spec = Problem.from_files(
            report.problem, self.files(viewer, report.problem, report.problem_version)
        ).spec
        names = reported_names(spec)
        return {names[case.name]: spec.case(case, report.seed) for case in spec.cases if case.hidden}

    def changes(self, viewer: User, slug: str, version_id: str, against: str | None) -> list[FileChange]:
        """From `against`, which is by default the live version."""
        require_staff(viewer)
        with self._database.reading() as session:
            against = against or visible_problem(session, viewer, slug).version_id
            before, after = (_version(session, slug, one).files for one in (against, version_id))
        return differences(before, after)

    def warnings(self, viewer: User, slug: str, files: dict[str, str], base: str | None) -> list[str]:
        require_instructor(viewer)
        with self._database.reading() as session:
            return replacement_warnings(session, slug, files, base)

    def make_live(self, viewer: User, slug: str, version_id: str, expected: str | None = None) -> None:
        """`expected` is the version that the viewer takes to be live. No grade changes."""
        require_instructor(viewer)
        with self._database.writing() as session:
            session.refresh(row := visible_problem(session, viewer, slug), with_for_update=True)
            if row.version_id != _version(session, slug, version_id).id:
                require_version(expected, row.version_id, "The live version")
                row.version_id, row.bundled = version_id, version_id == shipped_versions().get(slug)
