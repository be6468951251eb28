"""Passwords, hashed with argon2, and the brake on guessing them."""

import functools
import threading
import unicodedata
from datetime import timedelta

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from warpgrade.errors import NotFoundError, NotSignedInError, TooManyError, UsageError
from warpgrade.service.identity.accounts import find_account, folded, may_sign_in
from warpgrade.service.identity.caller import Caller
from warpgrade.service.identity.credentials import digest, identify
from warpgrade.store.database import Database
from warpgrade.store.tables import Account, SignInAttempt, Token, now

MIN_CHARS, MAX_CHARS = 10, 256
_WINDOW = timedelta(minutes=10)
# A campus shares one address, and nobody should be able to lock out a classmate from their own.
_TRIES_BY_BOTH, _TRIES_BY_NAME, _TRIES_BY_ADDRESS = 10, 100, 1000
_HASHER = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)
_HASHING = threading.Semaphore(2)


def _bytes(password: str) -> bytes:
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")


def _hash(password: str) -> str:
    if not MIN_CHARS <= len(password) <= MAX_CHARS:
        raise UsageError(f"A password has {MIN_CHARS} to {MAX_CHARS} characters.")
    with _HASHING:
        return _HASHER.hash(_bytes(password))


@functools.cache
def _decoy() -> str:
    return _HASHER.hash("")


def _matches(stored: str | None, password: str) -> bool:
    """Takes as long for a user who does not exist."""
    try:
        with _HASHING:
            return (
                _HASHER.verify(stored or _decoy(), _bytes(password[: MAX_CHARS + 1])) and stored is not None
            )
    except VerificationError:
        return False


class Passwords:
    def __init__(self, database: Database) -> None:
        self._database = database

    def check(self, name: str, password: str, address: str) -> Account:
        name_sha256 = digest(folded(name))
        same_name, same_address = SignInAttempt.name_sha256 == name_sha256, SignInAttempt.address == address
        limits = (
            (same_name & same_address, _TRIES_BY_BOTH),
            (same_name, _TRIES_BY_NAME),
            (same_address, _TRIES_BY_ADDRESS),
        )
        with self._database.writing() as session:
            session.execute(delete(SignInAttempt).where(SignInAttempt.created_at < now() - _WINDOW))
            if any(session.scalars(select(func.count()).where(same)).one() >= most for same, most in limits):
                raise TooManyError("Too many wrong passwords. Try again in ten minutes.", _WINDOW.seconds)
            session.add(SignInAttempt(address=address, name_sha256=name_sha256))
            account = find_account(session, name)
            is_active = account and may_sign_in(session, account)
        if not (_matches(account.password_hash if account else None, password) and account and is_active):
            raise NotSignedInError("The name or the password is wrong.")
        with self._database.writing() as session:
            session.execute(delete(SignInAttempt).where(same_name, same_address))
        return account

    def invited(self, secret: str) -> Account:
        with self._database.reading() as session:
            return self._invited(session, secret).account

    def _invited(self, session: Session, secret: str) -> Caller:
        if caller := identify(session, secret, "link"):
            return caller
        raise NotFoundError(
            "This link has been used, has expired, or was replaced. Ask your instructor for a new one."
        )

    def redeem(self, secret: str, password: str) -> Account:
        """A link works once. Replacing a password also revokes every token and session."""
        self.invited(secret)  # before the dear hash
        hashed = _hash(password)
        with self._database.writing() as session:
            session.execute(select(Token.id).where(Token.sha256 == digest(secret)).with_for_update())
            caller = self._invited(session, secret)
            kinds = ("link", "session", "api") if caller.account.password_hash else ("link", "session")
            session.execute(delete(Token).where(Token.account_id == caller.account.id, Token.kind.in_(kinds)))
            caller.account.password_hash = hashed
        return caller.account

    def change(self, caller: Caller, old: str, new: str, address: str) -> None:
        """Signs out the account's other browsers."""
        account = self.check(caller.account.name, old, address)
        hashed = _hash(new)
        with self._database.writing() as session:
            session.get_one(Account, account.id).password_hash = hashed
            session.execute(
                delete(Token).where(
                    Token.account_id == account.id, Token.kind != "api", Token.id != caller.token.id
                )
            )
