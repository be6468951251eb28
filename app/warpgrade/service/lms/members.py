"""Which user somebody of an LMS is, and how their place in the course follows the LMS.

Every function takes a session that is confined to the context's course, from `changing_users`.
"""

import secrets
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import ColumnElement, delete, false, func, select, update
from sqlalchemy.orm import Session, joinedload

from warpgrade.lti.messages import Person
from warpgrade.platforms.roster import EMAIL
from warpgrade.service.identity.accounts import (
    enrol,
    find_account,
    folded,
    is_unused,
    may_sign_in,
    revoke_others_links,
    users_of,
)
from warpgrade.service.models import made_one_line, slug_of
from warpgrade.store.scope import across_courses
from warpgrade.store.tables import Account, LmsContext, LmsMark, LmsMember, Token, User, now

_RANKS = ("student", "ta", "instructor")
_MAX_LOGIN_STEM = 30


def _email(person: Person) -> str | None:
    email = made_one_line(person.email or "").strip()
    return email if EMAIL.fullmatch(email) else None


def _student_id(person: Person) -> str | None:
    return made_one_line(person.student_id or "").strip() or None


def name_of(person: Person) -> str | None:
    return made_one_line(person.full_name).strip() or None


def _tied(session: Session, platform_id: int, which: ColumnElement[bool]) -> Account | None:
    query = (
        select(Account)
        .join(User, User.account_id == Account.id)
        .join(LmsMember, LmsMember.user_id == User.id)
        .join(LmsContext, LmsContext.id == LmsMember.context_id)
        .where(LmsContext.platform_id == platform_id, which)
    )
    with across_courses(session):
        return session.scalar(query.order_by(LmsMember.id.desc()).limit(1))


def known_account(session: Session, platform_id: int, subject: str) -> Account | None:
    """Many sites share Canvas's issuer, so a subject means something only on its own platform."""
    return _tied(session, platform_id, LmsMember.subject == subject)


def is_tied(session: Session, platform_id: int, account: Account) -> bool:
    return account.uses_lms and _tied(session, platform_id, Account.id == account.id) is not None


def member_of(session: Session, context: LmsContext, subject: str) -> LmsMember | None:
    return session.scalar(select(LmsMember).filter_by(context_id=context.id, subject=subject))


def _with_address(session: Session, email: str | None) -> Sequence[Account]:
    if email is None:
        return []
    same = (func.lower(Account.email) == func.lower(email)) | (Account.folded_name == folded(email))
    return session.scalars(select(Account).where(same)).all()


def _on_roster(session: Session, which: ColumnElement[bool]) -> list[Account]:
    return [user.account for user in session.scalars(select(User).where(which))]


def vouched_account(session: Session, context: LmsContext, person: Person) -> Account | None:
    """The one student's account that a fact finds which the school assigns.

    Any instructor can make an account with somebody's address, and keep its password. So an address finds one that
    is in use only on this course's roster. A student id is only this roster's word, and opens no other course.
    """
    platform, student_id, found = context.platform, _student_id(person), set[Account]()
    for account in _with_address(session, _email(person) if platform.trusts_email else None):
        is_here = any(one.course_id == context.course_id for one in users_of(session, account.id))
        found |= {account} if is_here or is_unused(session, account) else set()
    if platform.trusts_student_id and student_id:
        for account in _on_roster(session, User.sis_id == student_id):
            is_only_here = len(users_of(session, account.id)) == 1
            found |= {account} if is_only_here or is_unused(session, account) else set()
    if len(found) != 1:
        return None
    (account,) = found
    has_rights = account.is_admin or any(one.is_staff for one in users_of(session, account.id))
    return None if has_rights or is_tied(session, platform.id, account) else account


def may_have_account(session: Session, context: LmsContext, person: Person) -> bool:
    """A likeness is a reason to ask, and never to join."""
    email, student_id, name = _email(person), _student_id(person), name_of(person)
    alike = (
        (func.lower(User.email) == func.lower(email) if email else false())
        | (User.folded_name == folded(email.rpartition("@")[0]) if email else false())
        | (User.sis_id == student_id if student_id else false())
        | (func.lower(User.display_name) == func.lower(name) if name else false())
    )
    accounts = (*_with_address(session, email), *_on_roster(session, alike))
    return any(not is_tied(session, context.platform_id, account) for account in accounts)


def _new_user(session: Session, context: LmsContext, person: Person) -> User:
    """Imports and single sign-on find accounts by login, address and id, so none is stored on the person's word."""
    platform, name = context.platform, name_of(person)
    login = email = _email(person) if platform.trusts_email else None
    if _with_address(session, email):
        login = email = None
    while login is None or find_account(session, login):
        login = f"{slug_of(name or '')[:_MAX_LOGIN_STEM].rstrip('-') or 'lms'}-{secrets.token_hex(3)}"
    student_id = _student_id(person) if platform.trusts_student_id else None
    return enrol(session, login, None, role=person.role, display_name=name, email=email, sis_id=student_id)


def add_member(session: Session, context: LmsContext, person: Person, account: Account | None) -> LmsMember:
    """With no account, it makes one. Somebody who is in the course already loses no rights by it."""
    assert person.role
    if account is None:
        user = _new_user(session, context, person)
    elif here := session.scalar(select(User).where(User.account_id == account.id)):
        user = here
        user.role = max(user.role, person.role, key=_RANKS.index)
    else:
        user = enrol(session, account.name, account, role=person.role, email=account.email)
    user.display_name = user.display_name or name_of(person)
    user.account.uses_lms = True
    session.add(
        member := LmsMember(context_id=context.id, user=user, subject=person.subject, role=person.role)
    )
    session.flush()
    if account:
        revoke_others_links(session, user)
    return member


def _role_in_lms(session: Session, user: User) -> str | None:
    """The highest, where several of the LMS's courses are connected to this one."""
    roles = (
        select(LmsMember.role).join(LmsContext).where(LmsMember.user_id == user.id, LmsContext.is_connected)
    )
    return max(filter(None, session.scalars(roles)), key=_RANKS.index, default=None)


def follow(session: Session, member: LmsMember, role: str | None) -> None:
    """Only a change in the LMS is followed, so that what an instructor has set here stands until then."""
    if member.role == role:
        return
    user, before = member.user, _role_in_lms(session, member.user)
    member.role = role
    if role == "student":  # the LMS may have dropped their grades while they were none
        session.execute(
            update(LmsMark).filter_by(member_id=member.id).values(state="pending", retry_at=now())
        )
    if (after := _role_in_lms(session, user)) == before:
        return
    others = select(User.id).where(User.role == "instructor", User.active, User.id != user.id)
    if user.is_instructor and user.active and not session.scalar(others.limit(1)):
        return
    user.role = after or user.role
    if None in (before, after):
        user.active = after is not None
    revoke_others_links(session, user)
    if not user.active:
        session.execute(delete(Token).where(Token.user_id == user.id))
    if not may_sign_in(session, user.account):
        session.execute(delete(Token).where(Token.account_id == user.account_id))


def members_of(session: Session, context: LmsContext) -> dict[str, LmsMember]:
    query = select(LmsMember).filter_by(context_id=context.id).options(joinedload(LmsMember.user))
    return {member.subject: member for member in session.scalars(query)}


def is_newer(member: LmsMember, asked_at: datetime) -> bool:
    """Whether a launch has spoken of them since the roster was asked for."""
    return member.launched_at is not None and member.launched_at >= asked_at


def add_listed(session: Session, context: LmsContext, person: Person) -> bool:
    """Says whether they are a member now. One who may have an account is left to say so at their first launch."""
    if member_of(session, context, person.subject):
        return True
    account = known_account(session, context.platform_id, person.subject)
    account = account or vouched_account(session, context, person)
    if account is None and may_have_account(session, context, person):
        return False
    add_member(session, context, person, account)
    return True
