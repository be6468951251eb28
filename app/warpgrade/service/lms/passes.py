"""Secrets that work once, and for a while. Only their hashes are stored."""

import secrets
from datetime import timedelta
from typing import Any, Literal

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from warpgrade.service.identity.credentials import digest
from warpgrade.store.database import Database
from warpgrade.store.tables import LmsPass, now

Kind = Literal["registration", "connection", "nonce", "arrival", "picker"]

LIFETIME = timedelta(hours=1)


def keep(session: Session, kind: Kind, secret: str, data: dict[str, Any] | None) -> None:
    session.add(LmsPass(sha256=digest(secret), kind=kind, data=data, expires_at=now() + LIFETIME))
    session.flush()


def issue(session: Session, kind: Kind, data: dict[str, Any]) -> str:
    keep(session, kind, secret := secrets.token_hex(16), data)
    return secret


def read(session: Session, kind: Kind, secret: str, *, uses_up: bool = False) -> dict[str, Any] | None:
    query = select(LmsPass).filter_by(sha256=digest(secret), kind=kind).where(LmsPass.expires_at > now())
    if (row := session.scalar(query.with_for_update() if uses_up else query)) is None:
        return None
    data = row.data
    if uses_up:
        row.data = None
    return data


def sweep(database: Database) -> None:
    """A launch holds a person's name and address."""
    has_expired = LmsPass.expires_at < now()
    with database.reading() as session:
        if session.scalar(select(LmsPass.sha256).where(has_expired).limit(1)) is None:
            return
    with database.writing() as session:
        session.execute(delete(LmsPass).where(has_expired))
