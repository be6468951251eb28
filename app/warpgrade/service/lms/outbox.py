"""Finds the marks that an LMS lacks, by comparing the gradebook with what the outbox last held.

Nothing that changes a mark has to know of the LMS, so no kind of change can be forgotten.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from warpgrade.lti.client import PlatformError
from warpgrade.service.course.assignments import Progress
from warpgrade.service.course.records import Record, all_assigned, records_of
from warpgrade.store.tables import LmsColumn, LmsMark, LmsMember, User, now

_PASSING_SECONDS, _REFUSED_SECONDS = (2, 3600), (600, 86_400)  # the first pause, and the longest
# Those whom both gradebooks hold.
IS_MARKED = (LmsMember.role == "student") & (User.role == "student") & User.active


class Change(NamedTuple):
    column_id: int
    member_id: int
    score: float | None
    points: float
    submitted_at: datetime | None


def pause_after(failures: int, first: float, longest: float) -> timedelta:
    return timedelta(seconds=min(first * 2 ** min(failures - 1, 20), longest))


def marks_in(context_id: int) -> "Select[LmsMark]":
    return (
        select(LmsMark)
        .join(LmsColumn, LmsColumn.id == LmsMark.column_id)
        .join(LmsMember, LmsMember.id == LmsMark.member_id)
        .join(User, User.id == LmsMember.user_id)
        .where(LmsColumn.context_id == context_id, IS_MARKED)
    )


def _submitted_at(record: Record, progress: Progress) -> datetime | None:
    work = record.work(progress.marks)
    return max(filter(None, (*work.attempts_at, work.write_up_at)), default=None)


def changes(session: Session, context_id: int) -> Iterator[Change]:
    """The session is confined to the context's course."""
    marked = select(LmsMember.id, User.id).join(User).where(LmsMember.context_id == context_id, IS_MARKED)
    students, assignments = session.execute(marked).all(), {one.id: one for one in all_assigned(session)}
    for column in session.scalars(select(LmsColumn).filter_by(context_id=context_id)).all():
        if (assigned := assignments.get(column.assignment_id)) is None:  # it is newer than this reading
            continue
        held = select(LmsMark.member_id, LmsMark.score, LmsMark.points).filter_by(column_id=column.id)
        last = {member_id: (score, points) for member_id, score, points in session.execute(held)}
        records = records_of(session, assigned, None)
        for member_id, user_id in students:
            progress = Progress.of(records[user_id])
            score = progress.score if progress.points else None  # an LMS cannot scale what is out of 0
            earlier, points = last.get(member_id, (None, None))
            if score != earlier or (score is not None and progress.points != points):
                submitted_at = _submitted_at(records[user_id], progress)
                yield Change(column.id, member_id, score, progress.points, submitted_at)


def put(session: Session, context_id: int, found: list[Change]) -> None:
    """Each takes the place of whatever was there, sent or not. Some may be of rows that have just been erased."""
    columns, members = (
        set(session.scalars(select(table.id).where(table.context_id == context_id)))
        for table in (LmsColumn, LmsMember)
    )
    for change in found:
        if change.column_id in columns and change.member_id in members:
            session.merge(
                LmsMark(**change._asdict(), state="pending", cause=None, failures=0, retry_at=now())
            )


def settle(mark: LmsMark, error: PlatformError | None) -> None:
    """Even what is refused is tried again, since the cause may pass: a Canvas assignment may be published later."""
    if error is None:
        mark.state, mark.cause, mark.failures, mark.retry_at = "sent", None, 0, None
    elif error.status is None:  # the whole context waits, and then the others go first
        mark.retry_at = now()
    else:
        mark.failures += 1
        mark.state, mark.cause = "pending" if error.is_passing else "refused", str(error)
        pauses = _PASSING_SECONDS if error.is_passing else _REFUSED_SECONDS
        mark.retry_at = now() + pause_after(mark.failures, *pauses)
