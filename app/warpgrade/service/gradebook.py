"""The class's marks, and their exports."""

from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from warpgrade.platforms import gradebook as formats
from warpgrade.report import Verdict
from warpgrade.service.assignments import Progress
from warpgrade.service.models import Shown
from warpgrade.service.records import IS_LATEST_GRADE, Assigned, all_assigned, assigned_named, records_of
from warpgrade.service.roles import require_staff
from warpgrade.service.roster import entry_of
from warpgrade.store.database import Database
from warpgrade.store.tables import Grade, Submission, User

_MOST_NAMED = 1000  # in one query
_STUDENTS = select(User).where(User.role == "student", User.active)


class GradebookRow(Shown):
    user_id: int
    user: str
    display_name: str | None
    section: str | None
    assignments: dict[str, Progress]


def _chosen(session: Session, viewer: User, slug: str | None) -> list[Assigned]:
    require_staff(viewer)
    return all_assigned(session) if slug is None else [assigned_named(session, viewer, slug)]


def _table(session: Session, chosen: list[Assigned]) -> tuple[list[formats.Column], list[formats.Line]]:
    lines = {
        user.id: formats.Line(entry_of(user), [])
        for user in session.scalars(_STUDENTS.order_by(User.folded_name))
    }
    for assigned in chosen:
        records = records_of(session, assigned, None)
        for user_id, line in lines.items():
            progress = Progress.of(records[user_id])
            feedback = "; ".join(f"{mark.problem}: {mark.feedback}" for mark in progress.marks)
            line.marks.append(formats.Mark(progress.score, feedback))
    return [formats.Column(one.terms.title, one.terms.points) for one in chosen], list(lines.values())


class Gradebook:
    def __init__(self, database: Database) -> None:
        self._database = database

    def page(self, viewer: User, assignment: str | None, after: int, limit: int) -> list[GradebookRow]:
        with self._database.reading() as session:
            chosen = _chosen(session, viewer, assignment)
            users = session.scalars(_STUDENTS.where(User.id > after).order_by(User.id).limit(limit)).all()
            records = {one.slug: records_of(session, one, [user.id for user in users]) for one in chosen}
        return [
            GradebookRow(
                user_id=user.id,
                user=user.name,
                display_name=user.display_name,
                section=user.section,
                assignments={slug: Progress.of(found[user.id]) for slug, found in records.items()},
            )
            for user in users
        ]

    def export(self, viewer: User, assignment: str | None, form: Literal["csv", "canvas"]) -> bytes:
        with self._database.reading() as session:
            columns, lines = _table(session, _chosen(session, viewer, assignment))
        return (formats.canvas_csv if form == "canvas" else formats.plain_csv)(columns, lines)

    def unsettled(self, viewer: User, assignment: str | None) -> int:
        """How many marks may still change, because an attempt is being graded or the grader failed on one."""
        with self._database.reading() as session:
            count = 0
            for assigned in _chosen(session, viewer, assignment):
                doubtful = (
                    _STUDENTS.with_only_columns(User.id)
                    .join(Submission, Submission.user_id == User.id)
                    .outerjoin(Grade, IS_LATEST_GRADE)
                    .where(Submission.assignment_id == assigned.id)
                    .where(Grade.id.is_(None) | (Grade.verdict == Verdict.GRADER_ERROR))
                )
                user_ids = list(session.scalars(doubtful.distinct()))
                records = records_of(session, assigned, user_ids if len(user_ids) <= _MOST_NAMED else None)
                marks = (mark for user_id in user_ids for mark in Progress.of(records[user_id]).marks)
                count += sum(bool(mark.pending or mark.needs_rejudge) for mark in marks)
            return count

    def fill_worksheet(self, viewer: User, assignment: str, worksheet: bytes) -> tuple[bytes, list[str]]:
        """Moodle's worksheet filled in, and its rows that fit nobody."""
        with self._database.reading() as session:
            (column,), lines = _table(session, _chosen(session, viewer, assignment))
        return formats.fill_moodle_worksheet(worksheet, column, lines)
