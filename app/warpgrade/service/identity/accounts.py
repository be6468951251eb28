"""Accounts: a person's one login, whatever their courses, and who may vouch for it."""

import contextlib
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import delete, func, select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from warpgrade.errors import ConflictError, ForbiddenError, NotFoundError
from warpgrade.service.identity.caller import Caller
from warpgrade.service.models import made_one_line
from warpgrade.store.database import Database
from warpgrade.store.scope import CourseDatabase, across_courses
from warpgrade.store.tables import Account, SentForm, Submission, Token, User, WriteUp

# No index can keep names apart by case, since older databases may hold such pairs.
_NAMES_LOCK = select(func.pg_advisory_xact_lock(0x77676E6D))

MAY_SIGN_IN = (
    Account.is_admin
    | select(User.id).where(User.account_id == Account.id, User.active).correlate(Account).exists()
)


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


@contextlib.contextmanager
def changing_users(database: Database | CourseDatabase, **options: bool) -> Iterator[Session]:
    """Changes to accounts, and to who is in a course, take turns."""
    try:
        with database.writing(**options) as session:
            database.lock(session, _NAMES_LOCK)
            yield session
    except IntegrityError:
        raise ConflictError("Somebody added a user of that name at the same moment.") from None


def meant_by(name: str, alike: Sequence[Account]) -> Account | None:
    """Without regard to case, unless two names differ in nothing else."""
    return alike[0] if len(alike) == 1 else next((one for one in alike if one.name == name.strip()), None)


def find_account(session: Session, name: str) -> Account | None:
    alike = select(Account).where(Account.folded_name == folded(made_one_line(name)))
    return meant_by(name, session.scalars(alike).all())


def account_named(session: Session, name: str) -> Account:
    if account := find_account(session, name):
        return account
    raise NotFoundError(f"There is no user named {made_one_line(name)}.")


def may_sign_in(session: Session, account: Account) -> bool:
    with across_courses(session):
        return bool(session.scalar(select(MAY_SIGN_IN).select_from(Account).where(Account.id == account.id)))


def users_of(session: Session, account_id: int) -> Sequence[User]:
    """One for each of its courses."""
    with across_courses(session):
        return session.scalars(select(User).where(User.account_id == account_id)).all()


def governs(session: Session, caller: Caller, account: Account) -> bool:
    """Whether the caller would gain nothing by taking the account over."""
    if caller.is_admin:
        return True
    taught = {one.course_id for one in caller.users if one.is_instructor}
    return not account.is_admin and all(one.course_id in taught for one in users_of(session, account.id))


def is_unused(session: Session, account: Account) -> bool:
    """A student who has yet to arrive. Each of their courses may invite them."""
    users = users_of(session, account.id)
    if account.has_joined or account.is_admin or any(one.is_staff for one in users):
        return False
    with across_courses(session):
        ids = [one.id for one in users]
        work = (select(table.id).where(table.user_id.in_(ids)).limit(1) for table in (Submission, WriteUp))
        return not any(map(session.scalar, work))


def may_vouch(session: Session, caller: Caller, account: Account) -> bool:
    """Whether the caller may say who gets into the account, by a link or by its address."""
    return governs(session, caller, account) or is_unused(session, account)


def refusal_of(account: Account, act: str) -> ForbiddenError:
    return ForbiddenError(
        f"The account {account.name} reaches beyond your courses, so only an administrator can {act}."
    )


def revoke_others_links(session: Session, user: User) -> None:
    """After the user has gained rights, which whoever holds another course's link must not get."""
    if not is_unused(session, user.account):
        others = (Token.kind == "link") & (Token.user_id != user.id)
        session.execute(delete(Token).where(Token.account_id == user.account_id, others))


def enrol(session: Session, name: str, account: Account | None, **details: Any) -> User:
    """Gives an account a place in the session's course. With no account, it makes one of this name."""
    user = User(**details)
    user.account = account or Account(
        name=name, folded_name=folded(name), email=user.email, sis_login=user.sis_login
    )
    user.name, user.folded_name = user.account.name, user.account.folded_name
    session.add(user)
    if account:
        session.flush()
        revoke_others_links(session, user)
    return user


def share_details(session: Session, caller: Caller, user: User, changed: Collection[str]) -> None:
    """Single sign-on follows a change that the caller has made to the user, if the caller may vouch for them."""
    names = [name for name in ("email", "sis_login") if name in changed]
    if names and may_vouch(session, caller, user.account):
        for name in names:
            setattr(user.account, name, getattr(user, name))


def require_free(session: Session, name: str, owner: Account | None = None) -> None:
    alike = select(Account.name).where(
        Account.folded_name == folded(name), Account.id != (owner.id if owner else 0)
    )
    if taken := session.scalar(alike.limit(1)):
        why = "" if taken == name else " Logins must differ in more than case."
        raise ConflictError(f"There is already a user named {taken}.{why}")


def rename(session: Session, account: Account, name: str) -> None:
    require_free(session, name, account)
    account.name, account.folded_name = name, folded(name)
    with across_courses(session):
        session.execute(
            update(User).where(User.account_id == account.id).values(name=name, folded_name=folded(name))
        )


def delete_if_idle(session: Session, account: Account) -> bool:
    """An account goes with its last course, unless it is an administrator's."""
    if account.is_admin or users_of(session, account.id):
        return False
    for table in (Token, SentForm):
        session.execute(delete(table).where(table.account_id == account.id))
    session.delete(account)
    session.flush()
    return True


class Accounts:
    """For whoever runs the server, and for the routes that have checked that the caller is an administrator."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def named(self, name: str) -> Account:
        with self._database.reading() as session:
            return account_named(session, name)

    def administrators(self) -> Sequence[Account]:
        with self._database.reading() as session:
            return session.scalars(select(Account).where(Account.is_admin).order_by(Account.id)).all()

    def instructors(self) -> Sequence[Account]:
        teaches = select(User.id).where(User.account_id == Account.id, User.role == "instructor").exists()
        with self._database.reading() as session:
            return session.scalars(select(Account).where(teaches)).all()

    def set_admin(self, name: str, is_admin: bool) -> Account:
        with changing_users(self._database) as session:
            account = account_named(session, name)
            if is_admin and not account.is_admin:  # an instructor may hold one of these
                links = (Token.kind == "link") & Token.user_id.is_not(None)
                session.execute(delete(Token).where(Token.account_id == account.id, links))
            account.is_admin = is_admin
            if not session.scalar(select(Account.id).where(Account.is_admin).limit(1)):
                raise ConflictError("The server would be left without an administrator.")
            return account
