"""Whose marks a change moves, found by computing them before and after it."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from warpgrade.service.confirmation import require_confirmed
from warpgrade.service.course.hand_part import BY_HAND
from warpgrade.service.course.records import Assigned, Record, all_assigned, records_of
from warpgrade.service.models import Shown
from warpgrade.store.tables import User

STUDENTS = select(User).where(User.role == "student", User.active)

Scores = dict[tuple[str, str, str], float]  # by login, assignment and problem


class MarkChange(Shown):
    user: str
    assignment: str
    problem: str = Field(description=f"Or `{BY_HAND}`.")
    before: float | None = Field(description="Null is no mark, which is not a zero.")
    after: float | None

    @property
    def is_lowered(self) -> bool:
        return self.before is not None and (self.after is None or self.after < self.before)


def _scores_of(record: Record) -> dict[str, float | None]:
    marks = record.marks()
    by_hand = {BY_HAND: record.hand_part(marks).earned} if record.given else {}
    return {mark.problem: mark.score for mark in marks} | by_hand


def scores_in(assigned: Assigned, records: Mapping[int, Record], students: Sequence[User]) -> Scores:
    """With the part by hand even before its release, since a change can lose the staff's work too."""
    return {
        (user.name, assigned.slug, part): score
        for user in students
        if user.id in records
        for part, score in _scores_of(records[user.id]).items()
        if score is not None
    }


def scores_now(session: Session, *, assignment: str | None = None, user_id: int | None = None) -> Scores:
    """The marks that the gradebook holds, as the transaction stands."""
    session.flush()
    students = session.scalars(STUDENTS.where(User.id == user_id) if user_id else STUDENTS).all()
    scores: Scores = {}
    for assigned in all_assigned(session):
        if assignment in (None, assigned.slug):
            scores |= scores_in(
                assigned, records_of(session, assigned, [user_id] if user_id else None), students
            )
    return scores


def changes_between(before: Scores, after: Scores) -> list[MarkChange]:
    return [
        MarkChange(
            user=key[0], assignment=key[1], problem=key[2], before=before.get(key), after=after.get(key)
        )
        for key in sorted(before.keys() | after.keys())
        if before.get(key) != after.get(key)
    ]


def lowered_between(before: Scores, after: Scores) -> list[MarkChange]:
    return [change for change in changes_between(before, after) if change.is_lowered]


@contextlib.contextmanager
def guarding_marks(
    session: Session,
    confirmed: str | None,
    assignment: str,
    user_id: int | None = None,
    warnings: Sequence[str] = (),
) -> Iterator[None]:
    """Raises, which undoes the transaction, unless the marks that the block lowers, and the warnings, are confirmed."""
    if confirmed is None:
        yield
        return
    before = scores_now(session, assignment=assignment, user_id=user_id)
    yield
    after = scores_now(session, assignment=assignment, user_id=user_id)
    require_confirmed(confirmed, warnings, lowered_between(before, after))
