"""Erases a student or a course for good, once its preview has been confirmed."""

import secrets
from collections.abc import Sequence

from pydantic import Field
from sqlalchemy import ColumnElement, Table, delete, func, select, update
from sqlalchemy.orm import Session

from warpgrade.errors import ConflictError, UnconfirmedError
from warpgrade.service.course.courses import course_named
from warpgrade.service.course.users import user_numbered
from warpgrade.service.identity.accounts import changing_users, delete_if_idle, enrol
from warpgrade.service.identity.caller import Caller
from warpgrade.service.lms.contexts import lock_contexts
from warpgrade.service.models import Shown
from warpgrade.service.roles import require_admin, require_instructor
from warpgrade.service.staleness import version_of
from warpgrade.store.database import Database
from warpgrade.store.ownership import USERS, Rows, is_authors, rows_of_course, rows_of_user
from warpgrade.store.scope import confine
from warpgrade.store.tables import (
    Account,
    Course,
    Job,
    LmsContext,
    ProblemVersion,
    Publication,
    Regrade,
    Rejudge,
    Row,
    User,
)

_JOBS = Row.metadata.tables["jobs"]
# Any other table is named by its own name.
_NOUNS = {
    "drafts": "checks of problems",
    "lms_contexts": "connections to an LMS",
    "lms_marks": "marks for an LMS",
    "publications": "versions of problems",
    "workspace_drafts": "drafts",
    "write_ups": "write-ups",
}
_UNSAID = ("courses", "events", "jobs", "lms_columns", "lms_members", "marking_turns", "regrades")


class Erasure(Shown):
    summary: str
    rows: dict[str, int] = Field(description="How many of each kind.")
    accounts: int = Field(description="Those that go too, since they are in no other course.")
    confirmation: str = Field(description="Send it as `confirmed` to go ahead.")


def _count(session: Session, table: Table, which: ColumnElement[bool]) -> int:
    if table.name != "hand_marks":
        return session.scalars(select(func.count()).select_from(table).where(which)).one()
    # It logs each save, and a sheet has one mark.
    sheets = select(table.c.assignment_id, table.c.user_id).where(which).distinct()
    return session.scalars(select(func.count()).select_from(sheets.subquery())).one()


def _preview(session: Session, rows: Rows, subject: str, about: object) -> Erasure:
    counted = {table: which for table, which in rows.items() if table.name not in _UNSAID}
    counts = {
        _NOUNS.get(table.name, table.name.replace("_", " ")): count
        for table, which in counted.items()
        if (count := _count(session, table, which))
    }
    accounts = len(_left_idle(session, rows))
    listed = ", ".join(f"{noun}: {count:,}" for noun, count in (counts | {"accounts": accounts}).items())
    return Erasure(
        summary=f"This erases {subject} for good ({listed}).",
        rows=counts,
        accounts=accounts,
        # Drafts and grades come and go while the preview is read.
        confirmation=version_of(about, *map(counts.get, ("users", "submissions", "write-ups")), accounts),
    )


def _left_idle(session: Session, rows: Rows) -> Sequence[Account]:
    leaving, staying = (select(USERS.c.account_id).where(which) for which in (rows[USERS], ~rows[USERS]))
    query = select(Account).where(Account.id.in_(leaving), Account.id.not_in(staying), ~Account.is_admin)
    return session.scalars(query).all()


def _confirmed(preview: Erasure, confirmed: str | None) -> Erasure:
    if confirmed != preview.confirmation:
        raise UnconfirmedError(preview.summary, preview.confirmation, [])
    return preview


def _delete(session: Session, rows: Rows) -> None:
    """Jobs go first: a worker whose job is gone stores nothing more."""
    for table in dict.fromkeys((_JOBS, *reversed(rows))):
        session.execute(delete(table).where(rows[table]))


def _student(session: Session, caller: Caller, user_id: int) -> User:
    require_instructor(caller.user)
    if (user := user_numbered(confine(session, caller.user.course_id), user_id)).is_staff:
        raise ConflictError(f"{user.name} is on the staff. To erase them, make them a student first.")
    return user


def _of_student(session: Session, user: User) -> Erasure:
    return _preview(
        session, rows_of_user(user.id), f"{user.name} from this course", (user.id, user.created_at)
    )


def _of_course(session: Session, course: Course) -> Erasure:
    return _preview(
        session, rows_of_course(course.id), f"the course {course.slug}", (course.id, course.created_at)
    )


def _hand_authorship_to_nobody(session: Session, user: User) -> None:
    """What they did while on the staff still counts for others, and needs an author."""
    keys = (key for table in Row.metadata.sorted_tables for key in table.foreign_key_constraints)
    columns = [key.elements[0].parent for key in keys if is_authors(key)]
    if used := [one for one in columns if session.scalar(select(one).where(one == user.id).limit(1))]:
        nobody = enrol(session, f"erased-{secrets.token_hex(4)}", None, role="ta", active=False)
        session.flush()
        for column in used:
            session.execute(update(column.table).where(column == user.id).values({column: nobody.id}))


def _recount_rejudges(session: Session) -> None:
    done, waiting = (
        select(func.count()).where(one.rejudge_id == Rejudge.id).correlate(Rejudge) for one in (Regrade, Job)
    )
    session.execute(update(Rejudge).values(total=done.scalar_subquery() + waiting.scalar_subquery()))


class Erasing:
    def __init__(self, database: Database) -> None:
        self._database = database

    def preview_of_student(self, caller: Caller, user_id: int) -> Erasure:
        with self._database.reading() as session:
            return _of_student(session, _student(session, caller, user_id))

    def preview_of_course(self, caller: Caller, name: str) -> Erasure:
        require_admin(caller)
        with self._database.reading() as session:
            return _of_course(session, course_named(session, name))

    def erase_student(self, caller: Caller, user_id: int, confirmed: str | None) -> Erasure:
        """From the caller's course, even if that is archived."""
        with changing_users(self._database) as session:
            session.refresh(
                user := _student(session, caller, user_id), with_for_update=True
            )  # no more work comes
            erased, account = _confirmed(_of_student(session, user), confirmed), user.account
            _hand_authorship_to_nobody(session, user)
            _delete(session, rows_of_user(user.id))
            _recount_rejudges(session)
            delete_if_idle(session, account)
        self._database.empty_log()
        return erased

    def erase_course(self, caller: Caller, name: str, confirmed: str | None) -> Erasure:
        require_admin(caller)
        with changing_users(self._database) as session:
            rows = rows_of_course((course := course_named(session, name)).id)
            lock_contexts(session, LmsContext.course_id == course.id)
            self._database.lock(session, select(USERS.c.id).where(rows[USERS]).with_for_update())
            erased, idle = _confirmed(_of_course(session, course), confirmed), _left_idle(session, rows)
            _delete(session, rows)
            for account in idle:
                delete_if_idle(session, account)
            session.execute(
                delete(ProblemVersion).where(ProblemVersion.id.not_in(select(Publication.version_id)))
            )
        self._database.empty_log()
        return erased
