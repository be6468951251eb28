"""What a course's staff see of its ties to an LMS, and can do about them."""

from datetime import datetime
from typing import Literal

from pydantic import Field
from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from warpgrade.errors import NotFoundError
from warpgrade.service.course.records import all_assigned
from warpgrade.service.course.users import user_numbered
from warpgrade.service.identity.accounts import changing_users, governs, refusal_of, users_of
from warpgrade.service.identity.caller import Caller
from warpgrade.service.lms import passes
from warpgrade.service.lms.outbox import marks_in
from warpgrade.service.models import Shown
from warpgrade.service.roles import require_instructor, require_staff
from warpgrade.store.scope import CourseDatabase
from warpgrade.store.tables import LmsColumn, LmsContext, LmsMark, LmsMember, LmsPlatform, Token, User, now

MAX_LISTED = 200


class ColumnView(Shown):
    id: int
    assignment: str
    title: str
    sent: int = 0
    pending: int = 0
    refused: int = 0


class UnsentMark(Shown):
    user_id: int
    user: str
    display_name: str | None
    assignment: str
    score: float | None = Field(description="Null takes the LMS's grade away.")
    points: float
    state: Literal["pending", "refused"]
    cause: str | None
    retry_at: datetime


class ConnectionView(Shown):
    id: int
    platform: str
    title: str
    compared_at: datetime | None = Field(description="When the marks were last compared with those sent.")
    fault: str | None = Field(description="Why nothing can be sent at present.")
    has_roster: bool = Field(description="Whether the LMS has said where its roster is.")
    roster_read_at: datetime | None
    roster_fault: str | None
    roster_doubts: int = Field(
        description="Those who may have an account, and so wait for their first launch."
    )
    members: int
    outsiders: list[str] = Field(description="Students here who are not known there, and get no marks sent.")
    columns: list[ColumnView]
    unsent: list[UnsentMark] = Field(
        description=f"The first {MAX_LISTED}, those refused before those pending."
    )


def _columns(session: Session, context: LmsContext) -> dict[int, ColumnView]:
    rows = session.scalars(select(LmsColumn).filter_by(context_id=context.id).order_by(LmsColumn.id)).all()
    columns = {
        row.id: ColumnView(id=row.id, assignment=one.slug, title=one.terms.title)
        for one in all_assigned(session)
        for row in rows
        if row.assignment_id == one.id
    }
    counts = marks_in(context.id).with_only_columns(LmsMark.column_id, LmsMark.state, func.count())
    for column_id, state, count in session.execute(counts.group_by(LmsMark.column_id, LmsMark.state)):
        if column_id in columns:
            setattr(columns[column_id], state, count)
    return columns


def _unsent(session: Session, context: LmsContext, columns: dict[int, ColumnView]) -> list[UnsentMark]:
    query = marks_in(context.id).where(LmsMark.state != "sent", LmsMark.column_id.in_(columns))
    query = query.order_by(LmsMark.state.desc(), LmsMark.column_id, User.folded_name).limit(MAX_LISTED)
    return [
        UnsentMark(
            user_id=user.id,
            user=user.name,
            display_name=user.display_name,
            assignment=columns[mark.column_id].assignment,
            score=mark.score,
            points=mark.points,
            state=mark.state,
            cause=mark.cause or context.fault,
            retry_at=max(mark.retry_at, context.retry_at or mark.retry_at),
        )
        for mark, user in session.execute(query.add_columns(User))
    ]


def _view(session: Session, context: LmsContext) -> ConnectionView:
    columns = _columns(session, context)
    current = (
        select(LmsMember.user_id).join(LmsContext).where(LmsContext.is_connected, LmsMember.role.is_not(None))
    )
    outsiders = select(User.name).where(User.role == "student", User.active, User.id.not_in(current))
    members = select(func.count()).where(LmsMember.context_id == context.id, LmsMember.role.is_not(None))
    stored = ("id", "title", "compared_at", "fault", "roster_read_at", "roster_fault", "roster_doubts")
    return ConnectionView(
        **{name: getattr(context, name) for name in stored},
        platform=context.platform.title,
        has_roster=bool(context.roster_url),
        members=session.scalars(members).one(),
        outsiders=list(session.scalars(outsiders.order_by(User.folded_name))),
        columns=list(columns.values()),
        unsent=_unsent(session, context, columns),
    )


def _numbered(session: Session, context_id: int) -> LmsContext:
    if context := session.scalar(select(LmsContext).filter_by(id=context_id).with_for_update()):
        return context
    raise NotFoundError("There is no such connection.")


class Connections:
    def __init__(self, database: CourseDatabase) -> None:
        self._database = database

    def has_platform(self) -> bool:
        with self._database.reading() as session:
            return session.scalar(select(LmsPlatform.id).limit(1)) is not None

    def all(self, viewer: User) -> list[ConnectionView]:
        require_staff(viewer)
        with self._database.reading() as session:
            found = session.scalars(select(LmsContext).filter_by(is_connected=True).order_by(LmsContext.id))
            return [_view(session, context) for context in found.all()]

    def held_up(self, viewer: User) -> int:
        """How many marks are refused, or wait because of a fault."""
        require_staff(viewer)
        count = 0
        with self._database.reading() as session:
            for context in session.scalars(select(LmsContext).filter_by(is_connected=True)).all():
                which = LmsMark.state != "sent" if context.fault else LmsMark.cause.is_not(None)
                count += session.scalars(
                    marks_in(context.id).where(which).with_only_columns(func.count())
                ).one()
        return count

    def make_code(self, viewer: User) -> str:
        """Whoever pastes it in an LMS's picker connects that course to this, and is taken for the viewer."""
        require_instructor(viewer)
        with self._database.writing() as session:
            return passes.issue(session, "connection", {"user_id": viewer.id})

    def hurry(self, viewer: User, context_id: int, *, resends_all: bool = False) -> None:
        """Ends every pause. `resends_all` mends a gradebook that has been changed in the LMS."""
        require_staff(viewer)
        with self._database.writing(even_if_archived=True) as session:
            context = _numbered(session, context_id)
            context.retry_at, context.roster_due_at, context.is_changed = None, now(), True
            marks = update(LmsMark).where(
                LmsMark.column_id.in_(select(LmsColumn.id).filter_by(context_id=context.id))
            )
            marks = marks if resends_all else marks.where(LmsMark.state != "sent")
            session.execute(marks.values(state="pending", cause=None, failures=0, retry_at=now()))

    def forget_column(self, viewer: User, context_id: int, column_id: int) -> None:
        """For one that has been deleted in the LMS. Any other is learnt again."""
        require_instructor(viewer)
        with self._database.writing(even_if_archived=True) as session:
            context = _numbered(session, context_id)
            session.execute(delete(LmsColumn).filter_by(id=column_id, context_id=context.id))

    def knows(self, viewer: User, user_id: int) -> bool:
        """Whether somebody of an LMS gets into the user's account."""
        require_staff(viewer)
        with self._database.reading() as session:
            return user_numbered(session, user_id).account.uses_lms

    def untie(self, caller: Caller, user_id: int) -> None:
        """In every course, since any one tie opens the account. Whoever came that way is signed out."""
        require_instructor(caller.user)
        with changing_users(self._database, even_if_archived=True) as session:
            if not (account := user_numbered(session, user_id).account).uses_lms:
                return
            if not governs(session, caller, account):
                raise refusal_of(account, "untie it")
            user_ids = [one.id for one in users_of(session, account.id)]
            session.execute(delete(LmsMember).where(LmsMember.user_id.in_(user_ids)))
            session.execute(delete(Token).where(Token.account_id == account.id, Token.id != caller.token.id))
            account.uses_lms = False

    def disconnect(self, viewer: User, context_id: int) -> None:
        require_instructor(viewer)
        with self._database.writing(even_if_archived=True) as session:
            _numbered(session, context_id).is_connected = False
