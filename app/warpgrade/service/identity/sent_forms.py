"""Remembers the answer to each form, so that a form sent twice is acted on once.

An answer can hold a token or a class's links. It is encrypted under a secret that comes from the form itself and is
never stored, so the database alone gives nothing away.
"""

import hmac
import itertools
import secrets
import zlib
from datetime import timedelta

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import delete, func, select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from warpgrade.errors import ConflictError
from warpgrade.store.database import Database
from warpgrade.store.tables import SentForm, now
from warpgrade_sandbox.protocol.base import MIB

KEPT_FOR = timedelta(days=7)
MAX_KEPT, MAX_KEPT_BYTES = 500, 16 * MIB  # for each account
PATIENCE = timedelta(seconds=60)  # after that, the process that was acting on a form is taken to have died
_NONCE_BYTES = 12
_LOST = (
    "This form was sent before, and the answer to it was lost. It may have taken effect: "
    "open its page afresh and look, before you send it again."
)


class StillActingError(Exception):
    """Another request is acting on the same form. Ask again in a moment."""


def _id(secret: bytes) -> str:
    return hmac.digest(secret, b"id", "sha256").hex()


def _cipher(secret: bytes) -> AESGCM:
    return AESGCM(hmac.digest(secret, b"answer", "sha256"))


class SentForms:
    def __init__(self, database: Database) -> None:
        self._database = database

    def claim(self, secret: bytes, account_id: int | None) -> bytes | None:
        """The earlier answer. With none, the caller must act, and then call `keep` or `release`."""
        try:
            with self._database.writing() as session:
                at = self._database.clock(session)
                if (earlier := session.get(SentForm, _id(secret))) is None:
                    session.add(SentForm(id=_id(secret), account_id=account_id, created_at=at))
                    return None
        except IntegrityError:
            raise StillActingError from None
        if earlier.answer is None and at < earlier.created_at + PATIENCE:
            raise StillActingError
        if not earlier.answer:
            raise ConflictError(_LOST)
        nonce, sealed = earlier.answer[:_NONCE_BYTES], earlier.answer[_NONCE_BYTES:]
        return zlib.decompress(_cipher(secret).decrypt(nonce, sealed, None))

    def keep(self, secret: bytes, answer: bytes | None) -> None:
        """None is for a failure, after which nobody knows whether the form took effect."""
        nonce = secrets.token_bytes(_NONCE_BYTES)
        sealed = nonce + _cipher(secret).encrypt(nonce, zlib.compress(answer), None) if answer else b""
        with self._database.writing() as session:
            if form := session.get(SentForm, _id(secret)):
                form.answer = sealed
                _prune(session, form.account_id)

    def release(self, secret: bytes) -> None:
        """For a form that was refused, and so may be sent again."""
        with self._database.writing() as session:
            session.execute(delete(SentForm).where(SentForm.id == _id(secret)))


def _prune(session: Session, account_id: int | None) -> None:
    expired = select(SentForm.id).where(SentForm.created_at < now() - KEPT_FOR)
    session.execute(delete(SentForm).where(SentForm.id.in_(expired.with_for_update(skip_locked=True))))
    theirs = session.execute(
        select(SentForm.id, func.length(SentForm.answer))
        .where(SentForm.account_id == account_id, SentForm.answer.is_not(None))
        .order_by(SentForm.created_at.desc())
    ).all()
    totals = itertools.accumulate(size for _, size in theirs)
    if too_large := [
        id for (id, size), total in zip(theirs, totals, strict=True) if size and total > MAX_KEPT_BYTES
    ]:
        session.execute(update(SentForm).where(SentForm.id.in_(too_large)).values(answer=b""))
    if too_many := [id for id, _ in theirs[MAX_KEPT:]]:
        session.execute(delete(SentForm).where(SentForm.id.in_(too_many)))
