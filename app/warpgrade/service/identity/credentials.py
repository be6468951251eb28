"""API tokens, browsers' sessions, and invitation and reset links. Only their hashes are stored."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import Field
from sqlalchemy import bindparam, delete, func, or_, select
from sqlalchemy.orm import Session

from warpgrade.errors import ConflictError, ForbiddenError, NotFoundError
from warpgrade.queue.priorities import Level
from warpgrade.service.identity.accounts import user_numbered
from warpgrade.service.models import MAX_ID, Asked, Line, Shown
from warpgrade.service.roles import require_instructor
from warpgrade.store.database import Database
from warpgrade.store.tables import Token, User, now

Kind = Literal["api", "session", "link"]

MAX_TOKENS = 50
LIFETIMES = {"session": timedelta(days=14), "link": timedelta(days=7)}
_CALLER = (
    select(User, Token)
    .join(Token)
    .where(Token.sha256 == bindparam("sha256"), Token.kind == bindparam("kind"), User.active)
)
_Limit = Annotated[int, Field(ge=1, le=1_000_000)]


@dataclass(frozen=True)
class Caller:
    user: User
    token: Token


class NewToken(Asked):
    label: Line = ""
    days: Annotated[int, Field(ge=1, le=3650)] | None = Field(None, description="Until it expires.")
    user_id: Annotated[int, Field(ge=1, le=MAX_ID)] | None = Field(None, description="By default, yours.")
    per_minute: _Limit | None = None
    max_queued: _Limit | None = None
    priority: Level | None = None


class TokenView(Shown):
    id: int
    user_id: int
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


def issue(session: Session, user: User, kind: Kind, **details: Any) -> tuple[Token, str]:
    if not user.active:
        raise ConflictError(f"The account {user.name} has been switched off.")
    stale = (
        or_(Token.expires_at < now(), Token.kind == "link") if kind == "link" else Token.expires_at < now()
    )
    session.execute(delete(Token).where(Token.user_id == user.id, stale))
    secret = ("wg_" if kind == "api" else "") + secrets.token_urlsafe(32)
    details = {"expires_at": now() + LIFETIMES[kind]} if kind in LIFETIMES else details
    session.add(token := Token(user_id=user.id, sha256=digest(secret), kind=kind, **details))
    session.flush()
    return token, secret


def issue_link(session: Session, user: User) -> Link:
    """It replaces the user's earlier link."""
    token, secret = issue(session, user, "link")
    assert token.expires_at
    return Link(user=user.name, email=user.email, path=f"/join/{secret}", expires_at=token.expires_at)


def identify(session: Session, secret: str, kind: Kind) -> Caller | None:
    if (row := session.execute(_CALLER, {"sha256": digest(secret), "kind": kind}).first()) is None:
        return None
    caller = Caller(*row)
    return None if caller.token.expires_at and caller.token.expires_at < now() else caller


class Credentials:
    def __init__(self, database: Database) -> None:
        self._database = database

    def identify(self, secret: str, kind: Kind) -> Caller | None:
        with self._database.reading() as session:
            return identify(session, secret, kind)

    def grant(self, user: User, label: str = "") -> IssuedToken:
        """For a user who has proved who they are."""
        with self._database.writing() as session:
            return self._api_token(session, user, label=label)

    def create(self, caller: Caller, new: NewToken) -> IssuedToken:
        terms = new.model_dump(include={"per_minute", "max_queued", "priority"}, exclude_none=True)
        if terms or new.user_id not in (None, caller.user.id):
            require_instructor(caller.user)
        parent = caller.token
        # Otherwise its limits, or its end, would be easy to escape.
        if parent.kind == "api" and (
            parent.per_minute or parent.max_queued or parent.priority or parent.expires_at
        ):
            raise ForbiddenError("A token with limits, a priority or an end of its own cannot make others.")
        expires_at = now() + timedelta(days=new.days) if new.days else None
        with self._database.writing() as session:
            user = user_numbered(session, new.user_id or caller.user.id)
            return self._api_token(session, user, label=new.label, expires_at=expires_at, **terms)

    def _api_token(self, session: Session, user: User, **details: Any) -> IssuedToken:
        token, secret = issue(session, user, "api", **details)
        held = select(func.count()).where(Token.user_id == user.id, Token.kind == "api")
        if session.scalars(held).one() > MAX_TOKENS:
            raise ConflictError(f"A user may have {MAX_TOKENS} tokens. Revoke one first.")
        return IssuedToken(token=secret, **TokenView.model_validate(token).model_dump())

    def tokens(self, viewer: User, user_id: int | None = None) -> list[TokenView]:
        if user_id not in (None, viewer.id):
            require_instructor(viewer)
        query = (
            select(Token)
            .where(Token.user_id == (user_id or viewer.id), Token.kind == "api")
            .order_by(Token.id)
        )
        with self._database.reading() as session:
            return [TokenView.model_validate(token) for token in session.scalars(query)]

    def revoke(self, viewer: User, token_id: int) -> None:
        with self._database.writing() as session:
            token = session.get(Token, token_id)
            if token is None or not (token.user_id == viewer.id or viewer.is_instructor):
                raise NotFoundError("There is no such token.")
            session.delete(token)

    def open_session(self, user: User) -> str:
        with self._database.writing() as session:
            return issue(session, user, "session")[1]

    def link_for(self, user: User) -> Link:
        """For whoever runs the server."""
        with self._database.writing() as session:
            return issue_link(session, user)
