"""Users and their tokens. Only a token's hash is stored."""

import hashlib
import secrets
import unicodedata
from typing import Literal

from sqlalchemy import select

from warpgrade.errors import UsageError
from warpgrade.store.database import Database
from warpgrade.store.tables import Token, User

Role = Literal["student", "ta", "instructor"]

_MAX_NAME_CHARS = 200


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Users:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, name: str, role: Role) -> str:
        """Returns the new user's token, which cannot be shown again."""
        name = unicodedata.normalize("NFC", name.strip())
        if not 0 < len(name) <= _MAX_NAME_CHARS or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
            raise UsageError(f"A name has 1 to {_MAX_NAME_CHARS} characters, and no control characters.")
        token = "wg_" + secrets.token_urlsafe(32)
        with self._database.writing() as session:
            if session.scalar(select(User.id).where(User.name == name)):
                raise UsageError(f"There is already a user named {name}.")
            session.add(user := User(name=name, role=role))
            session.flush()
            session.add(Token(user_id=user.id, sha256=_digest(token)))
        return token

    def has_instructor(self) -> bool:
        with self._database.reading() as session:
            return session.scalar(select(User.id).where(User.role == "instructor").limit(1)) is not None

    def by_token(self, token: str) -> User | None:
        with self._database.reading() as session:
            return session.scalar(select(User).join(Token).where(Token.sha256 == _digest(token)))
