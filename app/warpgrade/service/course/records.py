"""Reads what is on record for an assignment: its terms, the adjustments, the attempts and the marks by hand."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from warpgrade.errors import NotFoundError
from warpgrade.service.course.hand_part import Given, HandPart, Work, hand_part_of
from warpgrade.service.course.marks import Attempt, Effect, Mark, effects_of, mark_of
from warpgrade.service.course.terms import Item, Standing, Terms
from warpgrade.store.tables import (
    AWAITS_TIME,
    IS_LATEST_GRADE,
    Adjustment,
    Assignment,
    Grade,
    HandMark,
    Submission,
    User,
    WriteUp,
    now,
)

_ASSIGNMENTS = select(Assignment.id, Assignment.slug, Assignment.terms, Assignment.marks_released_at)
_ADJUSTMENTS = (
    select(Adjustment).where(Adjustment.assignment_id == bindparam("assignment_id")).order_by(Adjustment.id)
)
_THEIR_ADJUSTMENTS = _ADJUSTMENTS.where(Adjustment.user_id.in_(bindparam("user_ids")))
_ATTEMPTS = (
    select(Submission.user_id, Submission.problem, Submission.id, Submission.created_at)
    .add_columns(Grade.verdict, Grade.share_groups, Grade.share_example, Grade.speed, AWAITS_TIME)
    .outerjoin(Grade, IS_LATEST_GRADE)
    .order_by(Submission.created_at, Submission.number)
)
_ALL_ATTEMPTS = _ATTEMPTS.where(Submission.assignment_id == bindparam("assignment_id"))
# The sum keeps SQLite on the user's index, and off the whole assignment's.
_THEIR_ATTEMPTS = _ATTEMPTS.where(
    Submission.user_id.in_(bindparam("user_ids")), Submission.assignment_id + 0 == bindparam("assignment_id")
)


@dataclass(frozen=True)
class Assigned:
    id: int
    slug: str
    terms: Terms
    is_released: bool = False  # its marks by hand, and its comments


def all_assigned(session: Session) -> list[Assigned]:
    """In order of their due times."""
    rows = session.execute(_ASSIGNMENTS)
    found = [
        Assigned(number, slug, Terms.model_validate(terms), bool(at)) for number, slug, terms, at in rows
    ]
    return sorted(found, key=lambda one: (one.terms.due_at, one.slug))


def visible_assigned(session: Session, viewer: User) -> list[Assigned]:
    return [one for one in all_assigned(session) if viewer.is_staff or one.terms.has_opened(now())]


def assigned_named(session: Session, viewer: User, slug: str) -> Assigned:
    if found := next((one for one in visible_assigned(session, viewer) if one.slug == slug), None):
        return found
    raise NotFoundError("There is no such assignment.")


@dataclass
class Record:
    """One student's, in one assignment."""

    standing: Standing
    overrides: dict[str | None, tuple[float, str] | None] = field(default_factory=dict)
    returned: set[str | None] = field(default_factory=set)
    attempts: dict[str, list[Attempt]] = field(default_factory=lambda: defaultdict(list))
    write_up_at: datetime | None = None  # of the one that counts
    given: Given | None = None
    is_released: bool = False

    def mark(self, item: Item) -> Mark:
        attempts, override = self.attempts[item.problem], self.overrides.get(item.problem)
        return mark_of(item, self.standing, attempts, override, self.returned)

    def marks(self) -> list[Mark]:
        return [self.mark(item) for item in self.standing.terms.problems]

    def work(self, marks: Sequence[Mark] = ()) -> Work:
        """`marks` saves computing them again."""
        counting = {mark.submission for mark in marks or self.marks()}
        attempts = (one for sent in self.attempts.values() for one in sent if one.id in counting)
        return Work([one.created_at for one in attempts], self.write_up_at)

    def hand_part(self, marks: Sequence[Mark] = ()) -> HandPart:
        return hand_part_of(self.standing, self.work(marks), self.given, self.is_released)

    def effects(self, problem: str) -> dict[str, Effect]:
        attempts = self.attempts[problem]
        if item := self.standing.terms.item(problem):
            return effects_of(item, self.standing, attempts, self.returned, self.mark(item))
        return {attempt.id: "dropped" for attempt in attempts}


class _Records(dict[int, Record]):
    def __init__(self, assigned: Assigned, sections: dict[int, str | None]) -> None:
        self._assigned, self._sections = assigned, sections
        self._due_in = functools.cache(assigned.terms.due_in)

    def __missing__(self, user_id: int) -> Record:
        standing = Standing(self._assigned.terms, section_due_at=self._due_in(self._sections.get(user_id)))
        return self.setdefault(user_id, Record(standing, is_released=self._assigned.is_released))


def _sections(session: Session, user_ids: list[int] | None) -> dict[int, str | None]:
    query = select(User.id, User.section)
    return dict(session.execute(query if user_ids is None else query.where(User.id.in_(user_ids))).all())


def _add_marking(session: Session, assigned: Assigned, user_ids: list[int] | None, records: _Records) -> None:
    log = select(HandMark.user_id, HandMark.id, HandMark.scores, HandMark.feedback, HandMark.work_version)
    log = log.where(HandMark.assignment_id == assigned.id).order_by(HandMark.id)
    times = select(WriteUp.user_id, WriteUp.created_at)
    times = times.where(WriteUp.assignment_id == assigned.id).order_by(WriteUp.created_at)
    if user_ids is not None:
        log, times = log.where(HandMark.user_id.in_(user_ids)), times.where(WriteUp.user_id.in_(user_ids))
    for entry in session.connection().execute(log):
        records[entry.user_id].given = Given(entry.id, entry.scores, entry.feedback, entry.work_version)
    for user_id, at in session.connection().execute(times) if assigned.terms.write_up else ():
        if at <= records[user_id].standing.closes_at:
            records[user_id].write_up_at = at


def records_of(
    session: Session, assigned: Assigned, user_ids: list[int] | None, *, with_attempts: bool = True
) -> dict[int, Record]:
    """By user, for these users or for all. A user with nothing on record gets an empty one."""
    records = _Records(assigned, _sections(session, user_ids) if assigned.terms.section_due_at else {})
    adjustments, attempts = (
        (_ADJUSTMENTS, _ALL_ATTEMPTS) if user_ids is None else (_THEIR_ADJUSTMENTS, _THEIR_ATTEMPTS)
    )
    connection, scope = session.connection(), {"assignment_id": assigned.id, "user_ids": user_ids}
    for entry in connection.execute(adjustments, scope):
        record = records[entry.user_id]
        if entry.kind == "extension":
            record.standing = replace(
                record.standing, extended_to=entry.due_at, extra_attempts=entry.extra_attempts or 0
            )
        elif entry.kind == "override":
            record.overrides[entry.problem] = None if entry.score is None else (entry.score, entry.reason)
        elif entry.kind == "return":
            record.returned.add(entry.submission_id)
        else:
            record.returned.discard(entry.submission_id)
    for user_id, problem, *attempt in connection.execute(attempts, scope) if with_attempts else ():
        records[user_id].attempts[problem].append(Attempt(*attempt))
    if with_attempts and assigned.terms.is_marked_by_hand:
        _add_marking(session, assigned, user_ids, records)
    return records


def record_of(session: Session, assigned: Assigned, user: User, *, with_attempts: bool = True) -> Record:
    return records_of(session, assigned, [user.id], with_attempts=with_attempts)[user.id]
