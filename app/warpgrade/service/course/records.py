"""Reads what is on record for an assignment: its terms, the adjustments and the attempts."""

import functools
from collections import defaultdict
from dataclasses import dataclass, field, replace

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from warpgrade.errors import NotFoundError
from warpgrade.service.course.marks import Attempt, Effect, Mark, effects_of, mark_of
from warpgrade.service.course.terms import Item, Standing, Terms
from warpgrade.store.tables import (
    AWAITS_TIME,
    IS_LATEST_GRADE,
    Adjustment,
    Assignment,
    Grade,
    Submission,
    User,
    now,
)

_ASSIGNMENTS = select(Assignment.id, Assignment.slug, Assignment.terms)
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


def all_assigned(session: Session) -> list[Assigned]:
    """In order of their due times."""
    rows = session.execute(_ASSIGNMENTS)
    found = [Assigned(number, slug, Terms.model_validate(terms)) for number, slug, terms in rows]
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

    def mark(self, item: Item) -> Mark:
        attempts, override = self.attempts[item.problem], self.overrides.get(item.problem)
        return mark_of(item, self.standing, attempts, override, self.returned)

    def effects(self, problem: str) -> dict[str, Effect]:
        attempts = self.attempts[problem]
        if item := self.standing.terms.item(problem):
            return effects_of(item, self.standing, attempts, self.returned, self.mark(item))
        return {attempt.id: "dropped" for attempt in attempts}


class _Records(dict[int, Record]):
    def __init__(self, terms: Terms, sections: dict[int, str | None]) -> None:
        self._terms, self._sections, self._due_in = terms, sections, functools.cache(terms.due_in)

    def __missing__(self, user_id: int) -> Record:
        standing = Standing(self._terms, section_due_at=self._due_in(self._sections.get(user_id)))
        return self.setdefault(user_id, Record(standing))


def _sections(session: Session, user_ids: list[int] | None) -> dict[int, str | None]:
    query = select(User.id, User.section)
    return dict(session.execute(query if user_ids is None else query.where(User.id.in_(user_ids))).all())


def records_of(
    session: Session, assigned: Assigned, user_ids: list[int] | None, *, with_attempts: bool = True
) -> dict[int, Record]:
    """By user, for these users or for all. A user with nothing on record gets an empty one."""
    records = _Records(assigned.terms, _sections(session, user_ids) if assigned.terms.section_due_at else {})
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
    return records


def record_of(session: Session, assigned: Assigned, user: User, *, with_attempts: bool = True) -> Record:
    return records_of(session, assigned, [user.id], with_attempts=with_attempts)[user.id]
