"""A student's code as it stands in the editor, with its earlier states.

A save never destroys what another tab or machine has saved, nor much of what the same tab has.
"""

import itertools
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Select, delete, func, select
from sqlalchemy.orm import Session

from warpgrade.errors import NotFoundError, UsageError
from warpgrade.service.problems.catalogue import visible_problem
from warpgrade.service.staleness import version_of
from warpgrade.service.submissions.reading import MAX_SHOWN_KIB
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import Submission, User, WorkspaceDraft
from warpgrade_sandbox.protocol.base import KIB, MIB

MAX_KEPT, MAX_KEPT_BYTES = 100, 4 * MIB  # for each user and problem
STRETCH = timedelta(minutes=5)
_MAX_OVERWRITTEN_LINES = 5


@dataclass(frozen=True)
class Typing:
    text: str
    base: str  # the version of the draft that the tab last saw, or "" for none
    tab: str
    stretch: str = ""  # a tab names a new one when it replaces its whole text


@dataclass(frozen=True)
class KeptDraft:
    id: int
    text: str
    saved_at: datetime
    is_set_aside: bool

    @classmethod
    def of(cls, row: WorkspaceDraft) -> "KeptDraft":
        return cls(row.id, row.source.decode(), row.saved_at, row.is_set_aside)

    @property
    def version(self) -> str:
        return version_of(self.text)


@dataclass(frozen=True)
class Saved:
    version: str  # of the draft, which is the newer one if the text was set aside
    is_set_aside: bool = False


def _theirs(user: User, slug: str) -> "Select[WorkspaceDraft]":
    """The newest first."""
    return (
        select(WorkspaceDraft)
        .where(WorkspaceDraft.user_id == user.id, WorkspaceDraft.problem == slug)
        .order_by(WorkspaceDraft.saved_at.desc(), WorkspaceDraft.id.desc())
    )


def _current(session: Session, user: User, slug: str) -> WorkspaceDraft | None:
    return session.scalar(_theirs(user, slug).where(~WorkspaceDraft.is_set_aside).limit(1))


def _may_overwrite(row: WorkspaceDraft, source: bytes, at: datetime) -> bool:
    lines = set(row.source.splitlines())
    lost = len(lines - set(source.splitlines()))
    is_slight = lost <= min(_MAX_OVERWRITTEN_LINES, len(lines) // 2)
    return row.source == source or (is_slight and at < row.created_at + STRETCH)


def _prune(session: Session, user: User, slug: str, current: WorkspaceDraft) -> None:
    rows = session.execute(
        _theirs(user, slug).with_only_columns(WorkspaceDraft.id, func.length(WorkspaceDraft.source))
    ).all()
    totals = itertools.accumulate(size for _, size in rows)
    kept = sum(total <= MAX_KEPT_BYTES for total in itertools.islice(totals, MAX_KEPT))
    if oldest := [number for number, _ in rows[kept:] if number != current.id]:
        session.execute(delete(WorkspaceDraft).where(WorkspaceDraft.id.in_(oldest)))


class WorkspaceDrafts:
    def __init__(self, database: CourseDatabase) -> None:
        self._database = database

    def current(self, user: User, slug: str) -> KeptDraft | None:
        with self._database.reading() as session:
            return KeptDraft.of(row) if (row := _current(session, user, slug)) else None

    def all(self, user: User, slug: str) -> list[KeptDraft]:
        """The newest first."""
        with self._database.reading() as session:
            return [KeptDraft.of(row) for row in session.scalars(_theirs(user, slug))]

    def get(self, user: User, slug: str, draft_id: int) -> KeptDraft:
        with self._database.reading() as session:
            if row := session.scalar(_theirs(user, slug).where(WorkspaceDraft.id == draft_id)):
                return KeptDraft.of(row)
        raise NotFoundError("There is no such draft.")

    def save(self, user: User, slug: str, typing: Typing) -> Saved:
        """What was typed without sight of a newer draft is set aside, and leaves that one in its place."""
        source = typing.text.encode(errors="replace")
        if len(source) > MAX_SHOWN_KIB * KIB:
            raise UsageError(f"The code is longer than {MAX_SHOWN_KIB} KiB, which is the limit for a draft.")
        tab = version_of(typing.tab)
        stretch = tab + version_of(typing.stretch)
        with self._database.writing() as session:
            self._database.lock_user(session, user.id)
            at, current = self._database.clock(session), _current(session, user, slug)
            its_submission = select(Submission.id).where(
                Submission.user_id == user.id, Submission.problem == slug
            )
            if not (current or session.scalar(its_submission.limit(1))):  # work that was begun may go on
                visible_problem(session, user, slug)
            if current and current.source == source:
                return Saved(KeptDraft.of(current).version)
            is_seen = (
                not current or current.stretch.startswith(tab) or KeptDraft.of(current).version == typing.base
            )
            newer = None if is_seen else current
            row = session.scalar(_theirs(user, slug).where(WorkspaceDraft.stretch == stretch).limit(1))
            if not (row and _may_overwrite(row, source, at)):
                session.add(
                    row := WorkspaceDraft(user_id=user.id, problem=slug, stretch=stretch, created_at=at)
                )
            if not (newer and row.source == source):  # a retry leaves it as it was
                row.source, row.is_set_aside, row.saved_at = source, newer is not None, at
            if row in session.new:
                session.flush()
                _prune(session, user, slug, newer or row)
            return Saved(KeptDraft.of(newer or row).version, is_set_aside=newer is not None)
