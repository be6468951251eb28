"""The class's marks, and their exports."""

from collections.abc import Callable
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from warpgrade.errors import UsageError
from warpgrade.platforms import gradebook as formats
from warpgrade.report import Verdict
from warpgrade.service.course.assignments import Progress
from warpgrade.service.course.mark_changes import STUDENTS
from warpgrade.service.course.marks import total_of
from warpgrade.service.course.records import Assigned, all_assigned, assigned_named, records_of
from warpgrade.service.course.roster import entry_of
from warpgrade.service.course.search import natural_order, users_matching
from warpgrade.service.models import Shown
from warpgrade.service.roles import require_staff
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import AWAITS_TIME, IS_LATEST_GRADE, Grade, Submission, User

SORTS = "login, name, section, total, assignment:NAME or problem:NAME, and falls with a minus before that"
_MOST_NAMED = 1000  # in one query
_TEXT_COLUMNS: dict[str, Callable[[User], str]] = {
    "login": lambda user: user.name,
    "name": lambda user: user.display_name or user.name,
    "section": lambda user: user.section or "",
}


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
        for user in session.scalars(STUDENTS.order_by(User.folded_name))
    }
    for assigned in chosen:
        records = records_of(session, assigned, None)
        for user_id, line in lines.items():
            progress = Progress.of(records[user_id])
            line.marks.append(formats.Mark(progress.score, progress.feedback))
    return [formats.Column(one.terms.title, one.terms.points) for one in chosen], list(lines.values())


def _found(session: Session, search: str) -> list[User]:
    ids = users_matching(session, search) if search else None
    return [user for user in session.scalars(STUDENTS) if ids is None or user.id in ids]


def _sorted(session: Session, chosen: list[Assigned], users: list[User], sort: str) -> list[User]:
    """Ties go by login, and those with no mark come last either way."""
    users = sorted(users, key=lambda user: (natural_order(user.name), user.id))
    column, descends = sort.removeprefix("-"), sort.startswith("-")
    if text_of := _TEXT_COLUMNS.get(column):
        return sorted(users, key=lambda user: natural_order(text_of(user)), reverse=descends)
    problem = column.removeprefix("problem:") if column.startswith("problem:") else ""
    summed = [
        one for one in chosen if column in ("total", f"assignment:{one.slug}") or one.terms.item(problem)
    ]
    if chosen and not summed:
        raise UsageError(f"The gradebook sorts by {SORTS}.")
    records = [(records_of(session, one, None), one.terms.item(problem)) for one in summed]

    def place(user: User) -> tuple[bool, float]:
        total = total_of(
            (its[user.id].mark(item) if item else Progress.of(its[user.id])).score for its, item in records
        )
        return total is None, (total or 0) * (-1 if descends else 1)

    return sorted(users, key=place)


def _doubtful(session: Session, assigned: Assigned) -> list[int]:
    """The students with an attempt that lacks a grade or a time."""
    items, senders = assigned.terms.problems, select(Submission.user_id)
    # The sum keeps SQLite on the index of outcomes, which holds all of this.
    ungraded = senders.where(
        Submission.problem.in_(item.problem for item in items),
        Submission.assignment_id + 0 == assigned.id,
        Submission.verdict.is_(None) | (Submission.verdict == Verdict.GRADER_ERROR),
    )
    found = set(session.scalars(ungraded))
    if timed := [item.problem for item in items if item.speed_points]:
        attempts = senders.join(Grade, IS_LATEST_GRADE).where(Submission.assignment_id == assigned.id)
        found.update(session.scalars(attempts.where(Submission.problem.in_(timed), AWAITS_TIME)))
    return list(found.intersection(session.scalars(STUDENTS.with_only_columns(User.id)))) if found else []


class Gradebook:
    def __init__(self, database: CourseDatabase) -> None:
        self._database = database

    def page(
        self, viewer: User, assignment: str | None, after: int, limit: int, search: str = "", sort: str = ""
    ) -> list[GradebookRow]:
        """`after` is the id of the student in the row before."""
        with self._database.reading() as session:
            chosen = _chosen(session, viewer, assignment)
            if search or sort:
                users = _sorted(session, chosen, _found(session, search), sort or "login")
                start = next((at + 1 for at, user in enumerate(users) if user.id == after), 0)
                users = users[start : start + limit]
            else:
                users = list(session.scalars(STUDENTS.where(User.id > after).order_by(User.id).limit(limit)))
            records = {one.slug: records_of(session, one, [user.id for user in users]) for one in chosen}
        return [
            GradebookRow(
                user_id=user.id,
                user=user.name,
                display_name=user.display_name,
                section=user.section,
                assignments={
                    slug: Progress.of(found[user.id], for_staff=True) for slug, found in records.items()
                },
            )
            for user in users
        ]

    def export(
        self,
        viewer: User,
        assignment: str | None,
        form: Literal["csv", "canvas"],
        points: float | None = None,
    ) -> bytes:
        table = self._exported(viewer, assignment, points)
        return (formats.canvas_csv if form == "canvas" else formats.plain_csv)(*table)

    def canvas_warnings(self, viewer: User, assignment: str | None, points: float | None = None) -> list[str]:
        return formats.canvas_warnings(*self._exported(viewer, assignment, points))

    def _exported(
        self, viewer: User, assignment: str | None, points: float | None
    ) -> tuple[list[formats.Column], list[formats.Line]]:
        with self._database.reading() as session:
            table = _table(session, _chosen(session, viewer, assignment))
        return table if points is None else formats.scaled(*table, points)

    def unsettled(self, viewer: User, assignment: str | None) -> int:
        """How many marks may still change, because they wait for a grade, a time, a rejudge, a marker or a release."""
        with self._database.reading() as session:
            count = 0
            for assigned in _chosen(session, viewer, assignment):
                user_ids = _doubtful(session, assigned)
                records = records_of(session, assigned, user_ids if len(user_ids) <= _MOST_NAMED else None)
                marks = (mark for user_id in user_ids for mark in Progress.of(records[user_id]).marks)
                count += sum(bool(mark.pending or mark.needs_rejudge or mark.awaits_time) for mark in marks)
                if assigned.terms.rubric:
                    records = records_of(session, assigned, None)
                    students = session.scalars(STUDENTS.with_only_columns(User.id))
                    count += sum(bool(records[user_id].hand_part().is_unsettled) for user_id in students)
            return count

    def fill_worksheet(self, viewer: User, assignment: str, worksheet: bytes) -> formats.FilledWorksheet:
        with self._database.reading() as session:
            (column,), lines = _table(session, _chosen(session, viewer, assignment))
        return formats.fill_moodle_worksheet(worksheet, column, lines)
