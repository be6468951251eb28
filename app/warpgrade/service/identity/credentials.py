"""API tokens, browsers' sessions, and invitation and reset links. Only their hashes are stored."""

import hashlib
import secrets
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import Field
from sqlalchemy import ColumnElement, bindparam, delete, false, func, select, true
from sqlalchemy.orm import Session, joinedload
from sqlalchemy.orm.attributes import set_committed_value

from warpgrade.errors import ConflictError, ForbiddenError, NotFoundError
from warpgrade.queue.priorities import Level
from warpgrade.service.identity.accounts import governs, may_sign_in
from warpgrade.service.identity.caller import Caller
from warpgrade.service.models import MAX_ID, Asked, Line, Shown
from warpgrade.service.roles import require_instructor
from warpgrade.store.database import Database
from warpgrade.store.tables import Account, Token, User, now

Kind = Literal["api", "session", "link"]

MAX_TOKENS = 50
LIFETIMES = {"session": timedelta(days=14), "link": timedelta(days=7)}
_CALLER = (
    select(Account, Token, User)
    .join(Token, Token.account_id == Account.id)
    .outerjoin(
        User,
        (User.account_id == Account.id) & User.active & (func.coalesce(Token.user_id, User.id) == User.id),
    )
    .options(joinedload(User.course))
    .where(Token.sha256 == bindparam("sha256"), Token.kind == bindparam("kind"))
    .order_by(User.course_id)
)
_Limit = Annotated[int, Field(ge=1, le=1_000_000)]


class NewToken(Asked):
    label: Line = ""
    days: Annotated[int, Field(ge=1, le=3650)] | None = Field(None, description="Until it expires.")
    user_id: Annotated[int, Field(ge=1, le=MAX_ID)] | None = Field(None, description="By default, yours.")
    per_minute: _Limit | None = None
    max_queued: _Limit | None = None
    priority: Level | None = None


class TokenView(Shown):
    id: int
    user_id: int | None = Field(description="Its holder, in the course of the request.")
    is_confined: bool = Field(description="Whether it holds in that course alone.")
    label: str
    created_at: datetime
    expires_at: datetime | None
    per_minute: int | None
    max_queued: int | None
    priority: Level | None


class IssuedToken(TokenView):
    token: str = Field(description="Shown only now.")


class Link(Shown):
    user: str
    email: str | None
    path: str
    expires_at: datetime


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _view(token: Token, user: User | None) -> TokenView:
    stored = {
        name: getattr(token, name) for name in TokenView.model_fields.keys() - {"user_id", "is_confined"}
    }
    return TokenView(
        user_id=token.user_id or (user.id if user else None), is_confined=token.user_id is not None, **stored
    )


def issue(session: Session, holder: Account | User, kind: Kind, **details: Any) -> tuple[Token, str]:
    """A user's holds in that user's course alone."""
    user, account = (holder, holder.account) if isinstance(holder, User) else (None, holder)
    if not (user.active if user else may_sign_in(session, account)):
        raise ConflictError(f"The account {holder.name} has been switched off.")
    stale = Token.expires_at < now()
    if kind == "link":  # another course's stays, since that course has sent it out
        stale |= (Token.kind == "link") & (
            func.coalesce(Token.user_id, user.id) == user.id if user else true()
        )
    session.execute(delete(Token).where(Token.account_id == account.id, stale))
    secret = ("wg_" if kind == "api" else "") + secrets.token_urlsafe(32)
    details = {"expires_at": now() + LIFETIMES[kind]} if kind in LIFETIMES else details
    token = Token(
        account_id=account.id, user_id=user.id if user else None, sha256=digest(secret), kind=kind, **details
    )
    session.add(token)
    session.flush()
    return token, secret


def issue_link(session: Session, holder: Account | User) -> Link:
    """It replaces the holder's earlier link."""
    token, secret = issue(session, holder, "link")
    assert token.expires_at
    return Link(user=holder.name, email=holder.email, path=f"/join/{secret}", expires_at=token.expires_at)


def identify(session: Session, secret: str, kind: Kind) -> Caller | None:
    if not (rows := session.execute(_CALLER, {"sha256": digest(secret), "kind": kind}).all()):
        return None
    account, token, _ = rows[0]
    caller = Caller(account, token, tuple(user for _, _, user in rows if user))
    for user in caller.users:
        set_committed_value(user, "account", account)
    has_expired = token.expires_at and token.expires_at < now()
    return caller if (caller.users or caller.is_admin) and not has_expired else None


def _holder(session: Session, caller: Caller, user_id: int | None) -> User | None:
    """In the course of the request. None is the caller, outside any course."""
    own = caller.user_if_any
    if user_id is None or (own and user_id == own.id):
        return own
    require_instructor(caller.user)
    if (user := session.get(User, user_id)) and user.course_id == caller.user.course_id:
        return user
    raise NotFoundError("There is no such user.")


def _within_reach(session: Session, caller: Caller, holder: User | None) -> ColumnElement[bool]:
    """Which of the holder's tokens the caller may see and revoke."""
    if holder is None or holder.account_id == caller.account.id:
        is_own = Token.account_id == caller.account.id
        return is_own if caller.token.user_id is None else Token.user_id == caller.token.user_id
    is_general = (Token.account_id == holder.account_id) & Token.user_id.is_(None)
    return (Token.user_id == holder.id) | (
        is_general if governs(session, caller, holder.account) else false()
    )


class Credentials:
    def __init__(self, database: Database) -> None:
        self._database = database

    def identify(self, secret: str, kind: Kind) -> Caller | None:
        with self._database.reading() as session:
            return identify(session, secret, kind)

    def grant(self, account: Account, label: str = "") -> IssuedToken:
        """For somebody who has proved who they are."""
        with self._database.writing() as session:
            return self._api_token(session, account, label=label)

    def create(self, caller: Caller, new: NewToken) -> IssuedToken:
        """One that an instructor gives terms, or makes for somebody else, holds in that course alone."""
        if terms := new.model_dump(include={"per_minute", "max_queued", "priority"}, exclude_none=True):
            require_instructor(caller.user)
        expires_at, parent = now() + timedelta(days=new.days) if new.days else None, caller.token
        with self._database.writing() as session:
            user = _holder(session, caller, new.user_id)
            # Otherwise its limits, or its end, would be easy to escape.
            if parent.kind == "api" and (
                parent.per_minute or parent.max_queued or parent.priority or parent.expires_at
            ):
                raise ForbiddenError(
                    "A token with limits, a priority or an end of its own cannot make others."
                )
            is_confined = user and (terms or parent.user_id or user.account_id != caller.account.id)
            holder = user if user and is_confined else caller.account
            return self._api_token(session, holder, label=new.label, expires_at=expires_at, **terms)

    def _api_token(self, session: Session, holder: Account | User, **details: Any) -> IssuedToken:
        token, secret = issue(session, holder, "api", **details)
        # Counted for each course apart, so that none can use up a person's allowance.
        held = select(func.count()).where(
            Token.account_id == token.account_id, Token.user_id == token.user_id
        )
        if session.scalars(held.where(Token.kind == "api")).one() > MAX_TOKENS:
            raise ConflictError(f"A user may have {MAX_TOKENS} tokens. Revoke one first.")
        caller = identify(session, secret, "api")
        return IssuedToken(token=secret, **_view(token, caller.user_if_any if caller else None).model_dump())

    def tokens(self, caller: Caller, user_id: int | None = None) -> list[TokenView]:
        with self._database.reading() as session:
            holder = _holder(session, caller, user_id)
            query = select(Token).where(_within_reach(session, caller, holder), Token.kind == "api")
            return [_view(token, holder) for token in session.scalars(query.order_by(Token.id))]

    def revoke(self, caller: Caller, token_id: int) -> None:
        with self._database.writing() as session:
            token, viewer, holder = session.get(Token, token_id), caller.user_if_any, None
            if token and viewer and viewer.is_instructor:
                theirs = select(User).filter_by(account_id=token.account_id, course_id=viewer.course_id)
                holder = session.scalar(theirs)
            reached = delete(Token).where(Token.id == token_id, _within_reach(session, caller, holder))
            if session.scalar(reached.returning(Token.id)) is None:
                raise NotFoundError("There is no such token.")

    def open_session(self, account: Account) -> str:
        with self._database.writing() as session:
            return issue(session, account, "session")[1]

    def link_for(self, account: Account) -> Link:
        """For whoever runs the server."""
        with self._database.writing() as session:
            return issue_link(session, account)
