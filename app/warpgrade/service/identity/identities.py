"""Which account belongs to somebody whom a sign-in provider vouches for."""

from dataclasses import dataclass

from sqlalchemy import func, or_, select
from sqlalchemy.orm import Session

from warpgrade.errors import ForbiddenError
from warpgrade.service.identity.accounts import changing_users, folded
from warpgrade.settings import Settings
from warpgrade.store.database import Database
from warpgrade.store.tables import User


@dataclass(frozen=True)
class Identity:
    """It holds a verified address, a login that the school assigned, or both."""

    subject: str
    email: str | None
    login: str | None
    display_name: str | None


def _active(user: User) -> User:
    if not user.active:
        raise ForbiddenError("This account has been switched off. Ask your instructor.")
    return user


def _with_address(session: Session, address: str) -> list[User]:
    same = or_(func.lower(User.email) == func.lower(address), User.folded_name == folded(address))
    return list(session.scalars(select(User).where(same)))


def _with_school_login(session: Session, login: str) -> list[User]:
    """Staff, and students who have an address, may have been given any name here, which is another's at the school."""
    same = or_(
        func.lower(User.sis_login) == func.lower(login),
        (User.folded_name == folded(login)) & User.email.is_(None) & User.sis_login.is_(None),
    )
    return list(session.scalars(select(User).where(same, User.role == "student")))


class Identities:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings

    def known(self, subject: str) -> User | None:
        """After the first time, only the subject finds the account."""
        with self._database.reading() as session:
            user = session.scalar(select(User).where(User.oidc_subject == subject))
            return _active(user) if user else None

    def link(self, identity: Identity) -> User:
        with changing_users(self._database) as session:
            if user := session.scalar(select(User).where(User.oidc_subject == identity.subject)):
                return _active(user)  # another tab came first
            name, found = identity.login or identity.email or "", self._fitting(session, identity)
            if not found and not self._settings.oidc_enrols:
                raise ForbiddenError(f"{name} is not on this course's roster. Ask your instructor.")
            if not found and not _with_address(session, name):
                details = {"email": identity.email, "display_name": identity.display_name}
                found = [User(name=name, folded_name=folded(name), role="student", **details)]
                session.add_all(found)
            if len(found) != 1 or found[0].oidc_subject:
                raise ForbiddenError(f"{name} belongs to another account here too. Ask your instructor.")
            found[0].oidc_subject = identity.subject
            session.flush()  # gives a new user the columns' defaults
            return _active(found[0])

    def _fitting(self, session: Session, identity: Identity) -> list[User]:
        """A whole address goes before a login."""
        login = identity.login or ""
        for address in filter(None, (identity.email, login if "@" in login else None)):
            if found := _with_address(session, address):
                return found
        if login:  # then the address may be an alias that spells another's login
            return _with_school_login(session, login.rsplit("@", 1)[0])
        local_part, _, domain = (identity.email or "").rpartition("@")
        return (
            _with_school_login(session, local_part) if domain.lower() in self._settings.oidc_domains else []
        )
