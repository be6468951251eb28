"""Imports a roster, whole or not at all, and invites those who are on it."""

import dataclasses
import itertools
from collections import defaultdict
from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import Select, delete, select
from sqlalchemy.orm import Session, aliased, contains_eager, joinedload

from warpgrade.errors import ConflictError
from warpgrade.platforms.roster import RosterEntry, read_roster
from warpgrade.platforms.tables import some_of
from warpgrade.service.confirmation import require_confirmed
from warpgrade.service.course.mark_changes import STUDENTS, lowered_between, scores_now
from warpgrade.service.course.records import all_assigned
from warpgrade.service.course.users import other_address_warning, user_numbered
from warpgrade.service.identity.accounts import (
    changing_users,
    enrol,
    folded,
    may_vouch,
    meant_by,
    refusal_of,
    share_details,
)
from warpgrade.service.identity.caller import Caller
from warpgrade.service.identity.credentials import Link, issue_link
from warpgrade.service.roles import require_instructor, require_staff
from warpgrade.service.staleness import require_version, version_of
from warpgrade.settings import Settings
from warpgrade.store.scope import CourseDatabase, across_courses
from warpgrade.store.tables import Account, Token, User, now

MAX_INVITATIONS = 1000
_NO_ADDRESSES = (
    "No row has an email address, so single sign-on cannot find these students. Before they use it, set "
    "WARPGRADE_OIDC_DOMAINS or WARPGRADE_OIDC_LOGIN_CLAIM, or import their logins with their addresses."
)
_NOT_JOINED = STUDENTS.join(User.account).where(
    Account.password_hash.is_(None), Account.oidc_subject.is_(None), ~Account.uses_lms
)


class RosterImport(BaseModel):
    added: list[str] = []
    updated: list[str] = []
    unchanged: int = 0
    missing: list[str] = []  # students who are not in the file; they are left as they are
    warnings: list[str] = Field([], exclude_if=lambda warnings: not warnings)


class Invitation(Link):
    name: str | None


class LinkState(BaseModel):
    expires_at: datetime | None  # None with no live link
    revision: str


def _live_links() -> "Select[datetime | None]":
    return select(Token.expires_at).where(Token.kind == "link", Token.expires_at > now())


def _link_state(session: Session, user: User) -> LinkState:
    expires_at = session.scalar(_live_links().where(Token.user_id == user.id))
    return LinkState(expires_at=expires_at, revision=version_of(user.created_at, expires_at))


def _invitations_revision(session: Session) -> str:
    """It changes whenever links are issued to students who have not joined."""
    theirs = _live_links().where(Token.user_id.in_(_NOT_JOINED.with_only_columns(User.id)))
    return version_of(session.scalars(theirs.order_by(Token.expires_at.desc()).limit(1)).all())


def _invitation(session: Session, user: User) -> Invitation:
    email = entry_of(user).address
    return Invitation(**issue_link(session, user).model_dump() | {"email": email, "name": user.display_name})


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


def _fitting(login: str, by_key: list[list[User]]) -> list[User]:
    """An older database may hold logins that differ only in case. The one that is spelt as in the row is meant."""
    found = list({user.id: user for users in by_key for user in users}.values())
    if all(user.folded_name == folded(login) for user in found):
        return [user for user in found if user.name == login] or found
    return found


class _Elsewhere:
    """The accounts that have no place in this course yet."""

    def __init__(self, session: Session) -> None:
        here = set(session.scalars(select(User.account_id)))
        self._by_login: dict[str, list[Account]] = defaultdict(list)
        self._by_email: dict[str, list[Account]] = defaultdict(list)
        self._taken: dict[int, str] = {}
        for account in session.scalars(select(Account)):
            if account.id not in here:
                self._by_login[account.folded_name].append(account)
                self._by_email[folded(account.email or account.name)].append(account)

    def take(self, entry: RosterEntry, addresses: list[str]) -> Account | None:
        """The row's account, by its login or else its address. `addresses` are names that single sign-on gives."""
        if alike := self._by_login.get(folded(entry.login)):
            if (account := meant_by(entry.login, alike)) is None:
                names = " and ".join(one.name for one in alike)
                raise ConflictError(
                    f"The row of {entry.login} fits the accounts {names}. Nothing was imported."
                )
        else:
            enrolled = [one for name in addresses for one in self._by_login.get(name, []) if one.oidc_subject]
            if len(found := self._by_email.get(folded(entry.email or "")) or enrolled) != 1:
                return None
            account = found[0]
        if (other := self._taken.setdefault(account.id, entry.login)) != entry.login:
            raise ConflictError(
                f"The rows of {other} and {entry.login} both fit {account.name}. Nothing was imported."
            )
        return account


def _shared_ids(session: Session) -> list[str]:
    logins: dict[str, list[str]] = defaultdict(list)
    for user in session.scalars(STUDENTS.where(User.sis_id.is_not(None)).order_by(User.id)):
        logins[user.sis_id or ""].append(user.name)
    shared = [" and ".join(names) for names in logins.values() if len(names) > 1]
    return (
        [f"These have one student id, and may be one person to merge: {some_of(shared)}."] if shared else []
    )


class Roster:
    def __init__(self, database: CourseDatabase, settings: Settings) -> None:
        self._database, self._settings = database, settings

    @property
    def _signs_in_by_address(self) -> bool:
        settings = self._settings
        return bool(settings.oidc_issuer) and not (settings.oidc_domains or settings.oidc_login_claim)

    def load(self, caller: Caller, data: bytes, confirmed: str | None = None) -> RosterImport:
        """A row is the user with its login, Canvas id or email. Nobody's login or role changes."""
        require_instructor(caller.user)
        entries, result = read_roster(data), RosterImport()
        with changing_users(self._database) as session:
            users = session.scalars(select(User).options(joinedload(User.account)).order_by(User.id)).all()
            elsewhere = _Elsewhere(session)
            known: dict[tuple[str, str], list[User]] = defaultdict(list)
            for user in users:
                for key in _keys(user.name, user.canvas_id, user.email):
                    known[key].append(user)
            has_section_times = any(one.terms.section_due_at for one in all_assigned(session))
            before = scores_now(session) if has_section_times else {}
            matched: dict[int, str] = {}
            for entry in entries:
                details = {
                    name: value
                    for name, value in dataclasses.asdict(entry).items()
                    if value and name != "login"
                }
                keys = _keys(entry.login, entry.canvas_id, entry.email)
                found = _fitting(entry.login, [known.get(key, []) for key in keys]) or self._enrolled(
                    entry, known
                )
                if not found:
                    account = elsewhere.take(entry, self._addresses(entry))
                    user = enrol(session, entry.login, account, role="student", **details)
                    if account:
                        result.warnings += other_address_warning(user)
                        share_details(
                            session,
                            caller,
                            user,
                            [name for name in details if not getattr(account, name, None)],
                        )
                    result.added.append(user.name)
                    continue
                user = found[0]
                if len(found) > 1:
                    names = " and ".join(one.name for one in found)
                    raise ConflictError(
                        f"The row of {entry.login} fits the users {names}. Merge or correct them. "
                        "Nothing was imported."
                    )
                if (other := matched.setdefault(user.id, entry.login)) != entry.login:
                    raise ConflictError(
                        f"The rows of {other} and {entry.login} both fit {user.name}. Nothing was imported."
                    )
                if entry.display_name == entry.login:  # the row has no name
                    del details["display_name"]
                changes = {name: value for name, value in details.items() if getattr(user, name) != value}
                for name, value in changes.items():
                    setattr(user, name, value)
                share_details(session, caller, user, changes)
                result.updated += [user.name] * bool(changes)
                result.unchanged += not changes
                if changes and user.is_staff:
                    result.warnings.append(f"{user.name} is on the staff, and was updated from the file too.")
            result.warnings += _shared_ids(session)
            if before and (lowered := lowered_between(before, scores_now(session))):
                require_confirmed(confirmed, [], lowered)
                names = some_of(sorted({one.user for one in lowered}))
                result.warnings.append(
                    f"Their new section is due earlier, which lowers the marks of {names}."
                )
            has_addresses = any(entry.address for entry in entries) or any(
                user.email or user.account.oidc_subject for user in users if user.id in matched
            )
            result.warnings += [_NO_ADDRESSES] * (self._signs_in_by_address and not has_addresses)
        result.missing = [
            one.name for one in users if one.role == "student" and one.active and one.id not in matched
        ]
        return result

    def _enrolled(self, entry: RosterEntry, known: dict[tuple[str, str], list[User]]) -> list[User]:
        """Single sign-on may have made the student's account before the import, and named it by their address."""
        named = (user for address in self._addresses(entry) for user in known.get(("login", address), []))
        return [user for user in named if user.account.oidc_subject]

    def _addresses(self, entry: RosterEntry) -> list[str]:
        return [folded(f"{entry.login}@{domain}") for domain in self._settings.oidc_domains]

    def invite(self, caller: Caller, *, again: bool = False, expected: str | None = None) -> list[Invitation]:
        """Links for students who have not joined and hold no live link. `again` first revokes those that they hold."""
        require_instructor(caller.user)
        with changing_users(self._database) as session:
            if again:
                require_version(expected, _invitations_revision(session), "The invitations")
                theirs = Token.user_id.in_(_NOT_JOINED.with_only_columns(User.id))
                session.execute(delete(Token).where(Token.kind == "link", theirs))
            has_link = _live_links().where(Token.user_id == User.id).exists()
            waiting = _NOT_JOINED.where(~has_link).order_by(User.id).options(contains_eager(User.account))
            vouched = (
                user for user in session.scalars(waiting).all() if may_vouch(session, caller, user.account)
            )
            return [_invitation(session, user) for user in itertools.islice(vouched, MAX_INVITATIONS)]

    def left_to_administrators(self, caller: Caller) -> list[str]:
        """The logins of students who need a link, and whom the caller may not give one."""
        require_instructor(caller.user)
        other = aliased(User)
        is_shared = select(other.id).where(other.account_id == User.account_id, other.id != User.id).exists()
        has_link = _live_links().where(Token.account_id == User.account_id).exists()
        waiting = _NOT_JOINED.where(User.course_id == caller.user.course_id, ~has_link)
        # Asking of every student in turn would be slow.
        beyond = waiting.where(is_shared | Account.is_admin).options(contains_eager(User.account))
        with self._database.reading() as session:
            with across_courses(session):
                users = session.scalars(beyond.order_by(User.id)).all()
            return [user.name for user in users if not may_vouch(session, caller, user.account)]

    def invitations_revision(self, viewer: User) -> str:
        require_staff(viewer)
        with self._database.reading() as session:
            return _invitations_revision(session)

    def link_state(self, viewer: User, user_id: int) -> LinkState:
        require_staff(viewer)
        with self._database.reading() as session:
            return _link_state(session, user_numbered(session, user_id))

    def invite_one(self, caller: Caller, user_id: int, expected: str | None = None) -> Invitation:
        """It replaces the user's earlier link, and also serves to reset a password."""
        require_instructor(caller.user)
        with changing_users(self._database, even_if_archived=True) as session:
            user = user_numbered(session, user_id)
            if not may_vouch(session, caller, user.account):
                raise refusal_of(user.account, "make a link for it")
            require_version(expected, _link_state(session, user).revision, f"The link of {user.name}")
            return _invitation(session, user)
