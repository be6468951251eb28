"""Which account belongs to somebody whom a sign-in provider vouches for."""

from dataclasses import dataclass

from sqlalchemy import func, or_, select
from sqlalchemy.orm import Session

from warpgrade.errors import ForbiddenError
from warpgrade.service.identity.accounts import changing_users, enrol, folded, may_sign_in
from warpgrade.settings import Settings
from warpgrade.store.database import Database
from warpgrade.store.tables import FIRST_COURSE_ID, Account, Course, User


@dataclass(frozen=True)
class Identity:
    """It holds a verified address, a login that the school assigned, or both."""

    subject: str
    email: str | None
    login: str | None
    display_name: str | None


def _active(session: Session, account: Account) -> Account:
    if not may_sign_in(session, account):
        raise ForbiddenError("This account has been switched off. Ask your instructor.")
    return account


def _with_address(session: Session, address: str) -> list[Account]:
    same = or_(func.lower(Account.email) == func.lower(address), Account.folded_name == folded(address))
    return list(session.scalars(select(Account).where(same)))


def _with_school_login(session: Session, login: str) -> list[Account]:
    """Staff, and students who have an address, may have been given any name here, which is another's at the school."""
    same = or_(
        func.lower(Account.sis_login) == func.lower(login),
        (Account.folded_name == folded(login)) & Account.email.is_(None) & Account.sis_login.is_(None),
    )
    is_staff = select(User.id).where(User.account_id == Account.id, User.role != "student").exists()
    return list(session.scalars(select(Account).where(same, ~is_staff, ~Account.is_admin)))


class Identities:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings

    def known(self, subject: str) -> Account | None:
        """After the first time, only the subject finds the account."""
        with self._database.reading() as session:
            account = session.scalar(select(Account).where(Account.oidc_subject == subject))
            return _active(session, account) if account else None

    def link(self, identity: Identity) -> Account:
        with changing_users(self._database) as session:
            if account := session.scalar(select(Account).where(Account.oidc_subject == identity.subject)):
                return _active(session, account)  # another tab came first
            name, found = identity.login or identity.email or "", self._fitting(session, identity)
            first = session.get(Course, FIRST_COURSE_ID)
            if not found and not (self._settings.oidc_enrols and first and not first.archived_at):
                raise ForbiddenError(f"{name} is not on this course's roster. Ask your instructor.")
            if not found and not _with_address(session, name):
                details = {"email": identity.email, "display_name": identity.display_name}
                found = [
                    enrol(session, name, None, course_id=FIRST_COURSE_ID, role="student", **details).account
                ]
            if len(found) != 1 or found[0].oidc_subject:
                raise ForbiddenError(f"{name} belongs to another account here too. Ask your instructor.")
            found[0].oidc_subject = identity.subject
            return _active(session, found[0])

    def _fitting(self, session: Session, identity: Identity) -> list[Account]:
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
