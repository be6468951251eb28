"""An instructor's unpublished edits to a problem, kept while they type."""

import dataclasses
import uuid
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from warpgrade.errors import ConflictError, NotFoundError
from warpgrade.problems.archive import check_files
from warpgrade.problems.folder import check_slug
from warpgrade.service.models import Shown
from warpgrade.service.roles import require_instructor
from warpgrade.service.staleness import require_version, version_of
from warpgrade.store.problems import published_version
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import ProblemCheck, User, WorkingCopy, now

MAX_COPIES = 40  # for each instructor


@dataclass(frozen=True)
class Editing:
    """What the editor holds."""

    slug: str
    files: dict[str, str]
    base: str | None = None  # the published version that the files began as
    check_id: str | None = None  # the last check of them
    copy_id: str | None = None  # None until they are saved
    saved_at: datetime | None = None

    @property
    def revision(self) -> str:
        return version_of(self.files)


class CopySummary(Shown):
    id: str
    slug: str
    check_id: str | None
    is_as_checked: bool
    saved_at: datetime
    revision: str


def _editing(copy: WorkingCopy) -> Editing:
    return Editing(copy.slug, copy.files, copy.base_version_id, copy.check_id, copy.id, copy.saved_at)


def _summary(session: Session, copy: WorkingCopy) -> CopySummary:
    check = session.get(ProblemCheck, copy.check_id) if copy.check_id else None
    return CopySummary(
        id=copy.id,
        slug=copy.slug,
        check_id=copy.check_id,
        is_as_checked=bool(check and check.files == copy.files),
        saved_at=copy.saved_at,
        revision=version_of(copy.files),
    )


class WorkingCopies:
    def __init__(self, database: CourseDatabase) -> None:
        self._database = database

    def all(self, viewer: User, slug: str | None = None) -> list[CopySummary]:
        """The viewer's own, the last saved first."""
        require_instructor(viewer)
        query = (
            select(WorkingCopy).where(WorkingCopy.user_id == viewer.id).order_by(WorkingCopy.saved_at.desc())
        )
        with self._database.reading() as session:
            return [
                _summary(session, one)
                for one in session.scalars(query.where(WorkingCopy.slug == slug) if slug else query)
            ]

    def get(self, viewer: User, copy_id: str) -> Editing:
        require_instructor(viewer)
        with self._database.reading() as session:
            if (copy := session.get(WorkingCopy, copy_id)) and copy.user_id == viewer.id:
                return _editing(copy)
        raise NotFoundError("There are no such edits. They may have been published, or discarded.")

    def save(self, viewer: User, editing: Editing, expected: str | None) -> Editing:
        """If its copy is no longer at the `expected` revision, the files become another, so that neither is lost."""
        require_instructor(viewer)
        check_slug(editing.slug)
        files = check_files(editing.files)
        with self._database.writing() as session:
            self._database.lock_user(session, viewer.id)
            own = session.scalars(select(WorkingCopy).where(WorkingCopy.user_id == viewer.id)).all()
            alike = sorted(
                (one for one in own if one.slug == editing.slug), key=lambda one: one.id != editing.copy_id
            )
            copy = next(
                (
                    one
                    for one in alike
                    if one.files == files or (one.id == editing.copy_id and version_of(one.files) == expected)
                ),
                None,
            )
            base = published_version(session, editing.base)
            check = session.get(ProblemCheck, editing.check_id) if editing.check_id else None
            if base and base.files == files and check is None:  # nothing is left to keep
                if copy:
                    session.delete(copy)
                return dataclasses.replace(editing, files=files, copy_id=None, saved_at=None)
            if copy is None:
                if len(own) >= MAX_COPIES:
                    raise ConflictError(
                        f"You have {MAX_COPIES} sets of unpublished edits, which is the limit. "
                        "Discard one under Problems, in another tab."
                    )
                session.add(copy := WorkingCopy(id=uuid.uuid4().hex, user_id=viewer.id, slug=editing.slug))
            copy.files, copy.saved_at = files, now()
            copy.base_version_id, copy.check_id = base.id if base else None, check.id if check else None
            return _editing(copy)

    def discard(self, viewer: User, copy_id: str, expected: str | None) -> None:
        require_instructor(viewer)
        with self._database.writing() as session:
            if (
                copy := session.get(WorkingCopy, copy_id, with_for_update=True)
            ) and copy.user_id == viewer.id:
                require_version(expected, version_of(copy.files), "These edits")
                session.delete(copy)
                own_check = (ProblemCheck.id == copy.check_id) & (ProblemCheck.user_id == viewer.id)
                session.execute(update(ProblemCheck).where(own_check).values(discarded=True))
