"""The class's marking: how far it is, who marks whom next, and its release."""

from datetime import timedelta

from pydantic import Field
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from warpgrade.errors import NotFoundError, UsageError
from warpgrade.service.confirmation import require_confirmed
from warpgrade.service.course.hand_part import HandPart
from warpgrade.service.course.mark_changes import STUDENTS
from warpgrade.service.course.records import Assigned, assigned_named, record_of, records_of
from warpgrade.service.course.search import natural_order
from warpgrade.service.course.sections import is_in
from warpgrade.service.models import Shown
from warpgrade.service.roles import require_instructor, require_staff
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import Assignment, MarkingTurn, User, now

TURN_MINUTES = 30


class MarkingRow(Shown):
    user_id: int
    user: str
    display_name: str | None
    section: str | None
    by_hand: HandPart
    marker: str | None = Field(description="Who has been given this work to mark just now.")


def require_marked_by_hand(assigned: Assigned) -> None:
    if not assigned.terms.is_marked_by_hand:
        raise UsageError(f"The assignment {assigned.slug} has neither a rubric nor a write-up.")


def markers_at(session: Session, assigned: Assigned) -> dict[int, str]:
    """By student."""
    is_recent = MarkingTurn.created_at > now() - timedelta(minutes=TURN_MINUTES)
    query = select(MarkingTurn.user_id, User.name).join(User, User.id == MarkingTurn.marker_id)
    return dict(session.execute(query.where(MarkingTurn.assignment_id == assigned.id, is_recent)).all())


def _rows(session: Session, assigned: Assigned, section: str = "") -> list[MarkingRow]:
    if not assigned.terms.is_marked_by_hand:
        return []
    records, markers = records_of(session, assigned, None), markers_at(session, assigned)
    students = (user for user in session.scalars(STUDENTS) if not section or is_in(section, user.section))
    return [
        MarkingRow(
            user_id=user.id,
            user=user.name,
            display_name=user.display_name,
            section=user.section,
            by_hand=records[user.id].hand_part(),
            marker=markers.get(user.id),
        )
        for user in sorted(students, key=lambda user: (natural_order(user.name), user.id))
    ]


def _locked(session: Session, assigned: Assigned) -> Assignment:
    if (row := session.get(Assignment, assigned.id, with_for_update={"key_share": True})) is None:
        raise NotFoundError("There is no such assignment.")
    return row


def _release_warnings(session: Session, assigned: Assigned, is_released: bool) -> list[str]:
    if not is_released:
        return ["Students will no longer see the marks and comments, and the points leave their totals."]
    waiting = sum(row.by_hand.needs_marking for row in _rows(session, assigned))
    whose = f"{waiting:,} student{'s' * (waiting > 1)}"
    return [f"The work of {whose} is still to be marked. They will see each mark as it is saved."] * bool(
        waiting
    )


class Turns:
    def __init__(self, database: CourseDatabase) -> None:
        self._database = database

    def rows(self, viewer: User, slug: str, section: str = "") -> list[MarkingRow]:
        """By login."""
        require_staff(viewer)
        with self._database.reading() as session:
            return _rows(session, assigned_named(session, viewer, slug), section)

    def take_next(self, viewer: User, slug: str, after: int | None = None, section: str = "") -> int | None:
        """The id of a student whose work needs marking and is with no other marker. It ends the viewer's last turn.

        The search starts behind the student `after`, and goes round to the one before them.
        """
        require_staff(viewer)
        with self._database.reading() as session:  # the whole class is too much to read under a lock
            require_marked_by_hand(assigned := assigned_named(session, viewer, slug))
            rows = _rows(session, assigned, section)
        start = next((at for at, row in enumerate(rows) if row.user_id == after), 0)
        waiting = [row for row in rows[start:] + rows[:start] if row.by_hand.needs_marking]
        if after is None:  # back to the one that they left open
            waiting.sort(key=lambda row: row.marker != viewer.name)
        with self._database.writing() as session:
            _locked(session, assigned)
            session.execute(delete(MarkingTurn).filter_by(assignment_id=assigned.id, marker_id=viewer.id))
            taken = {after, *markers_at(session, assigned)}
            for user in (session.get(User, row.user_id) for row in waiting if row.user_id not in taken):
                if user and record_of(session, assigned, user).hand_part().needs_marking:
                    session.add(MarkingTurn(assignment_id=assigned.id, user_id=user.id, marker_id=viewer.id))
                    return user.id
        return None

    def set_released(self, viewer: User, slug: str, is_released: bool, confirmed: str | None = None) -> None:
        """The second time does nothing."""
        require_instructor(viewer)
        with self._database.reading() as session:
            if (assigned := assigned_named(session, viewer, slug)).is_released == is_released:
                return
            require_confirmed(confirmed, _release_warnings(session, assigned, is_released))
        with self._database.writing() as session:
            _locked(session, assigned).marks_released_at = now() if is_released else None
