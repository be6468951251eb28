"""Imports a roster, whole or not at all, and invites those who are on it."""

import dataclasses
from collections import defaultdict

from pydantic import BaseModel
from sqlalchemy import select

from warpgrade.errors import ConflictError
from warpgrade.platforms.roster import RosterEntry, read_roster
from warpgrade.service.accounts import adding_users, folded
from warpgrade.service.credentials import Link, issue_link
from warpgrade.service.roles import require_instructor
from warpgrade.store.database import Database
from warpgrade.store.tables import Token, User, now

MAX_INVITATIONS = 1000


class RosterImport(BaseModel):
    added: list[str] = []
    updated: list[str] = []
    unchanged: int = 0
    missing: list[str] = []  # students who are not in the file; they are left as they are


def entry_of(user: User) -> RosterEntry:
    return RosterEntry(
        user.name,
        user.display_name or user.name,
        user.email,
        user.section,
        user.canvas_id,
        user.sis_id,
        user.sis_login,
    )


def _keys(login: str, canvas_id: str | None, email: str | None) -> list[tuple[str, str]]:
    keys = {"login": folded(login), "canvas": canvas_id, "email": email and folded(email)}
    return [(kind, value) for kind, value in keys.items() if value]


class Roster:
    def __init__(self, database: Database) -> None:
        self._database = database

    def load(self, viewer: User, data: bytes) -> RosterImport:
        """A row is the user with its login, Canvas id or email. Nobody's login or role changes."""
        require_instructor(viewer)
        entries, result = read_roster(data), RosterImport()
        with adding_users(self._database) as session:
            users = session.scalars(select(User).order_by(User.id)).all()
            known: dict[tuple[str, str], list[User]] = defaultdict(list)
            for user in users:
                for key in _keys(user.name, user.canvas_id, user.email):
                    known[key].append(user)
            matched: dict[int, str] = {}
            for entry in entries:
                details = {
                    name: value
                    for name, value in dataclasses.asdict(entry).items()
                    if value and name != "login"
                }
                keys = _keys(entry.login, entry.canvas_id, entry.email)
                found = list({user.id: user for key in keys for user in known.get(key, ())}.values())
                if not found:
                    session.add(
                        User(name=entry.login, folded_name=folded(entry.login), role="student", **details)
                    )
                    result.added.append(entry.login)
                    continue
                user = found[0]
                if len(found) > 1:
                    names = " and ".join(one.name for one in found)
                    raise ConflictError(
                        f"The row of {entry.login} fits the users {names}. Nothing was imported."
                    )
                if (other := matched.setdefault(user.id, entry.login)) != entry.login:
                    raise ConflictError(
                        f"The rows of {other} and {entry.login} both fit {user.name}. Nothing was imported."
                    )
                changes = {name: value for name, value in details.items() if getattr(user, name) != value}
                for name, value in changes.items():
                    setattr(user, name, value)
                result.updated += [user.name] * bool(changes)
                result.unchanged += not changes
        result.missing = [
            one.name for one in users if one.role == "student" and one.active and one.id not in matched
        ]
        return result

    def invite(self, viewer: User) -> list[Link]:
        """Links for students who have not joined and hold no live link, so that asking again spoils none."""
        require_instructor(viewer)
        has_link = select(Token.id).where(
            Token.user_id == User.id, Token.kind == "link", Token.expires_at > now()
        )
        waiting = select(User).where(
            User.role == "student",
            User.active,
            User.password_hash.is_(None),
            User.oidc_subject.is_(None),
            ~has_link.exists(),
        )
        with self._database.writing() as session:
            users = session.scalars(waiting.order_by(User.id).limit(MAX_INVITATIONS)).all()
            return [issue_link(session, user) for user in users]
