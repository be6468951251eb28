"""What a Submit would count for. A page states it, and a Submit from a page that is out of date is refused."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy.orm import Session

from warpgrade.errors import StaleError
from warpgrade.service.course.assignments import AssignmentView
from warpgrade.service.course.marks import percent_off
from warpgrade.service.course.records import Assigned, record_of
from warpgrade.service.course.terms import Standing
from warpgrade.store.tables import CurrentProblem, User


@dataclass(frozen=True)
class Stakes:
    assignment: str | None  # None is practice
    percent_off: float = 0
    last_counts: bool = False
    attempts_left: int | None = None


def _standing(view: AssignmentView) -> Standing:
    return Standing(view.terms, section_due_at=view.mine.due_at)


def stakes_of(view: AssignmentView, problem: str, at: datetime) -> Stakes:
    left = next(mark.attempts_left for mark in view.mine.marks if mark.problem == problem)
    return Stakes(view.slug, percent_off(_standing(view), at), view.terms.counts == "last", left)


def next_change(views: Sequence[AssignmentView], at: datetime) -> datetime | None:
    """When a deadline passes, another late day begins, or answers are released."""
    moments: list[datetime | None] = []
    for view in views:
        standing = _standing(view)
        next_late_day = standing.late_after + timedelta(days=standing.days_late(at))
        moments += [min(next_late_day, standing.closes_at), view.terms.release_at]
    return min((moment for moment in moments if moment and moment >= at), default=None)


def require_stakes(
    session: Session, user: User, row: CurrentProblem, stated: Stakes, assigned: list[Assigned], at: datetime
) -> None:
    records = {
        one.slug: record_of(session, one, user, with_attempts=bool(one.terms.max_attempts))
        for one in assigned
        if one.terms.item(row.slug) and not user.is_staff
    }
    standings = {slug: record.standing for slug, record in records.items()}
    open_now = [standing for standing in standings.values() if standing.is_open(at)]
    if stated.assignment is None:
        if open_now:
            raise _changed(f"{open_now[0].terms.title} is open to you now", "for it")
        return
    otherwise = "for another assignment" if open_now else "as practice, for no mark" if row.practice else None
    if (standing := standings.get(stated.assignment)) is None or not standing.terms.has_opened(at):
        raise _changed(f"This problem is no longer set in {stated.assignment}", otherwise)
    terms = standing.terms
    if not standing.is_open(at):
        raise _changed(f"{terms.title} closed on {terms.local(standing.closes_at)}", otherwise)
    if (off := percent_off(standing, at)) > stated.percent_off:
        raise _changed(f"Work for {terms.title} is late now, at {off:g}% off", "on those terms")
    if terms.counts == "last" and not stated.last_counts:
        raise _changed(f"In {terms.title} the last attempt counts now, not the best", "on those terms")
    item = terms.item(row.slug)
    if item and records[stated.assignment].mark(item).attempts_left == 1 and stated.attempts_left != 1:
        raise _changed(f"You have only one attempt left in {terms.title} now", "as that attempt")


def _changed(cause: str, how: str | None) -> StaleError:
    way_on = f"Press Submit again to send it {how}." if how else "You can still run the example."
    return StaleError(f"{cause}, so nothing was submitted. {way_on}")
