"""Copies a course to a new term: its problems, its instructors, and its assignments with their dates moved."""

import zoneinfo
from datetime import UTC, date, datetime, timedelta
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator
from sqlalchemy import select

from warpgrade.errors import UsageError
from warpgrade.service.course.courses import CourseName, CourseView, course_named, insert_course, role_in
from warpgrade.service.course.records import all_assigned
from warpgrade.service.course.terms import YEARS, Terms
from warpgrade.service.identity.accounts import changing_users
from warpgrade.service.identity.caller import Caller
from warpgrade.service.roles import require_admin
from warpgrade.store.copying import Copying, Edits
from warpgrade.store.database import Database
from warpgrade.store.ownership import USERS, Reach, reaching, rows_of_course
from warpgrade.store.problems import stock_course
from warpgrade.store.scope import confine
from warpgrade.store.tables import now

_MAX_DAYS = 366 * len(YEARS)


class NewTerm(CourseName):
    shift_days: int | None = Field(None, ge=-_MAX_DAYS, le=_MAX_DAYS, title="Days later")
    first_due_on: date | None = Field(
        None, title="First due on", description="The day on which the first assignment is due."
    )

    @model_validator(mode="after")
    def _has_one_shift(self) -> Self:
        if (self.shift_days is None) == (self.first_due_on is None):
            raise ValueError("give either shift_days or first_due_on")
        return self


def shifted(terms: Terms, days: int) -> Terms:
    """By the zone's clocks, so that 23:59 stays 23:59 across a change to summer time."""
    zone = zoneinfo.ZoneInfo(terms.time_zone)

    def moved(value: Any) -> Any:
        if isinstance(value, datetime):
            return (value.astimezone(zone) + timedelta(days=days)).astimezone(UTC) if days else value
        if isinstance(value, dict):
            return {name: moved(one) for name, one in value.items()}
        return [moved(one) for one in value] if isinstance(value, list) else value

    try:
        return Terms.model_validate(moved(terms.model_dump()))
    except (ValidationError, OverflowError):
        raise UsageError(f"The times of {terms.title} cannot be moved by {days:,} days.") from None


def _days(new: NewTerm, first: Terms | None) -> int:
    if new.first_due_on and first:
        return (new.first_due_on - first.due_at.astimezone(zoneinfo.ZoneInfo(first.time_zone)).date()).days
    return new.shift_days or 0


def _edits(days: int) -> Edits:
    return {
        "users": lambda row: row.update(created_at=now(), section=None),
        "problems": lambda row: row.update(released=False),  # the new class has yet to earn the answers
        "assignments": lambda row: row.update(
            terms=shifted(Terms.model_validate(row["terms"]), days).model_dump(mode="json"),
            marks_released_at=None,
        ),
    }


class NewTerms:
    def __init__(self, database: Database) -> None:
        self._database = database

    def copy(self, caller: Caller, name: str, new: NewTerm) -> CourseView:
        require_admin(caller)
        with changing_users(self._database) as session:
            old = course_named(session, name)
            days = _days(new, next((one.terms for one in all_assigned(confine(session, old.id))), None))
            course, rows = insert_course(session, new), rows_of_course(old.id)
            teaches = rows[USERS] & (USERS.c.role == "instructor") & USERS.c.active
            with self._database.snapshot() as reader:
                accounts = {one: one for one in reader.scalars(select(USERS.c.account_id).where(teaches))}
                copying = Copying(reader, session.connection(), (old.id, course.id), accounts)
                copying.copy({USERS: teaches} | reaching(rows, Reach.NEW_TERM), _edits(days))
            stock_course(session)
        return CourseView.of(course, "instructor" if role_in(caller, old) == "instructor" else None)
