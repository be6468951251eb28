"""Our keys. Three at most are published: the last one that signed, the one that signs, and the next.

Platforms keep a copy of the set for a while, so the next key is in it long before it signs anything.
"""

import functools
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from joserfc.jwk import KeySet, RSAKey
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from warpgrade.lti.signatures import ALGORITHM
from warpgrade.service.identity.caller import Caller
from warpgrade.service.models import Shown
from warpgrade.service.roles import require_admin
from warpgrade.service.staleness import require_version
from warpgrade.store.database import Database
from warpgrade.store.tables import LmsKey

_BITS = 2048
_LOCK = select(func.pg_advisory_xact_lock(0x77676C6B))
_ALL = select(LmsKey).order_by(LmsKey.id)


class KeyView(Shown):
    kid: str
    state: Literal["retired", "signing", "next"]
    created_at: datetime


@functools.lru_cache(maxsize=8)
def _loaded(pem: str) -> RSAKey:
    key = RSAKey.import_key(pem, {"alg": ALGORITHM, "use": "sig"})
    key.ensure_kid()
    return key


def _new_keys(count: int) -> list[LmsKey]:
    return [LmsKey(pem=RSAKey.generate_key(_BITS).as_pem(private=True).decode()) for _ in range(count)]


class Keys:
    def __init__(self, database: Database) -> None:
        self._database = database

    def _locked(self, session: Session) -> Sequence[LmsKey]:
        self._database.lock(session, _LOCK)
        return session.scalars(_ALL).all()

    def _rows(self) -> Sequence[LmsKey]:
        """They are made when they are first needed."""
        with self._database.reading() as session:
            if rows := session.scalars(_ALL).all():
                return rows
        first = _new_keys(2)
        with self._database.writing() as session:
            session.add_all([] if self._locked(session) else first)
        return self._rows()

    def signing(self) -> RSAKey:
        return _loaded(self._rows()[-2].pem)

    def published(self) -> dict[str, Any]:
        return dict(KeySet([_loaded(row.pem) for row in self._rows()]).as_dict(private=False))

    def all(self, caller: Caller) -> list[KeyView]:
        require_admin(caller)
        return [
            KeyView.model_validate(
                {"kid": _loaded(row.pem).kid, "state": state, "created_at": row.created_at}
            )
            for row, state in zip(reversed(self._rows()), ("next", "signing", "retired"), strict=False)
        ]

    def rotate(self, caller: Caller, *, replaces_all: bool = False, expected: str | None = None) -> None:
        """`expected` is the id of the key that signs."""
        require_admin(caller)
        self._rows()
        new = _new_keys(2 if replaces_all else 1)
        with self._database.writing() as session:
            rows = self._locked(session)
            require_version(expected, str(_loaded(rows[-2].pem).kid), "The keys")
            session.add_all(new)
            for row in rows if replaces_all else rows[:-2]:
                session.delete(row)
