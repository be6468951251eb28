"""Exports a course whole, and imports one.

An export is a SQLite database that holds the one course, so the migrations bring an old export up to date, and the
backup of a server with one course is an export too.
"""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, TypeAdapter
from sqlalchemy import Connection, Row, select
from sqlalchemy.exc import StatementError
from sqlalchemy.orm import Session

from warpgrade.errors import UsageError
from warpgrade.platforms.tables import some_of
from warpgrade.queue.jobs import Queue
from warpgrade.service.course.courses import CourseName, CourseView, insert_course, managed_course
from warpgrade.service.course.terms import Points, Terms
from warpgrade.service.course.users import NewUser, other_address_warning
from warpgrade.service.identity.accounts import changing_users, folded, meant_by, revoke_others_links
from warpgrade.service.identity.caller import Caller
from warpgrade.service.marking.write_ups import Kind
from warpgrade.service.models import Asked, Name, Shown, Slug
from warpgrade.service.roles import require_admin
from warpgrade.store.copying import Copying, Edits, Values
from warpgrade.store.database import OUTAGES, Database, cause_of, sqlite_url
from warpgrade.store.exports import DAMAGED, opened_export
from warpgrade.store.ownership import Reach, reaching, rows_of_course
from warpgrade.store.problems import stock_course
from warpgrade.store.tables import FIRST_COURSE_ID, Account, Course, User

log = logging.getLogger(__name__)

_SCORES, _KIND = TypeAdapter(dict[Slug, Points]), TypeAdapter[Kind](Kind)
_PEOPLE = select(User.account_id, User.name, User.email, User.sis_login).order_by(User.id)
_WITH_SIGN_IN = _PEOPLE.add_columns(Account.password_hash, Account.oidc_subject).join(User.account)


class Arriving(Asked):
    title: Name | None = Field(None, description="By default as it was.")
    slug: Slug | None = Field(None, title="Short name", description="By default as it was.")


class Imported(Shown):
    course: CourseView
    users: int
    submissions: int
    warnings: list[str]


def _new_account(person: Row[*tuple[Any, ...]]) -> Account:
    details = {name: value for name, value in person._asdict().items() if name != "account_id"}
    return Account(folded_name=folded(person.name), **details)


def _requeue(job: Values) -> None:
    job.update(workflow_id=None, worker_id=None, offered_to="", tries=0)


def _copy(
    reader: Connection, source_id: int, session: Session, course: Course, accounts: dict[int, Account]
) -> dict[str, int]:
    session.add_all(accounts.values())
    session.flush()
    by_id = {one.id: one for one in accounts.values()}

    def name_by_account(user: Values) -> None:
        NewUser(name=user["name"], role=user["role"])
        user.update(name=by_id[user["account_id"]].name, folded_name=by_id[user["account_id"]].folded_name)

    edits: Edits = {
        "users": name_by_account,
        "jobs": _requeue,
        "assignments": lambda row: Terms.model_validate(row["terms"]),
        "hand_marks": lambda row: _SCORES.validate_python(row["scores"], strict=True),
        "write_ups": lambda row: _KIND.validate_python(row["kind"]),
    }
    ids = {old: account.id for old, account in accounts.items()}
    copying = Copying(reader, session.connection(), (source_id, course.id), ids)
    return copying.copy(reaching(rows_of_course(source_id), Reach.EXPORT), edits)


def _accounts_for(session: Session, people: Sequence[Row[*tuple[Any, ...]]]) -> dict[int, Account]:
    """By the id in the file: the account with that login or single sign-on here, or else a new one."""
    known = session.scalars(select(Account)).all()
    by_subject, by_name = {one.oidc_subject: one for one in known if one.oidc_subject}, defaultdict(list)
    for account in known:
        by_name[account.folded_name].append(account)
    found: dict[Account, Row[*tuple[Any, ...]]] = {}
    for person in people:
        known_as = by_subject.get(person.oidc_subject) or meant_by(person.name, by_name[folded(person.name)])
        if (other := found.setdefault(known_as or _new_account(person), person)) is not person:
            raise UsageError(
                f"The logins {other.name} and {person.name} of the file are one account here. Merge them first."
            )
    return {person.account_id: account for account, person in found.items()}


class Moving:
    def __init__(self, queue: Queue) -> None:
        self._queue, self._database = queue, queue.database

    def export(self, caller: Caller, name: str, path: Path) -> Course:
        """Into a new file. It holds no password or token, and of an account only what the course's roster does."""
        with self._database.reading() as session:
            course = managed_course(session, caller, name)
        with (
            contextlib.closing(Database(sqlite_url(path))) as target,
            self._database.snapshot() as reader,
            target.writing() as session,
        ):
            copy = session.get_one(Course, FIRST_COURSE_ID)
            copy.slug, copy.title, copy.archived_at = course.slug, course.title, course.archived_at
            people = reader.execute(_PEOPLE.where(User.course_id == course.id))
            _copy(reader, course.id, session, copy, {one.account_id: _new_account(one) for one in people})
        return course

    def take_in(self, caller: Caller, path: Path, arriving: Arriving) -> Imported:
        """As a new course, whole or not at all. The file must be the caller's own copy, since it is changed."""
        require_admin(caller)
        with opened_export(path) as reader:
            try:
                imported = self._take_in(caller, reader, arriving)
            except OUTAGES:
                raise
            except (StatementError, ValueError, KeyError, TypeError) as error:
                log.warning("An import was refused: %s", cause_of(error))
                raise UsageError(DAMAGED) from None
        self._queue.hand_over()
        return imported

    def _take_in(self, caller: Caller, reader: Connection, arriving: Arriving) -> Imported:
        if (
            len(
                held := reader.execute(select(Course.id, Course.slug, Course.title, Course.archived_at)).all()
            )
            != 1
        ):
            raise UsageError(f"The file holds {len(held)} courses. Export one of them, and import that.")
        source = held[0]
        name = CourseName(
            title=arriving.title or source.title,
            slug=arriving.slug or (None if arriving.title else source.slug),
        )
        with changing_users(self._database) as session:
            accounts = _accounts_for(session, reader.execute(_WITH_SIGN_IN).all())
            known = [one.id for one in accounts.values() if one.id]
            course = insert_course(session, name)
            course.archived_at = source.archived_at
            counts = _copy(reader, source.id, session, course, accounts)
            if not course.archived_at:
                stock_course(session)
            joined = session.scalars(select(User).where(User.account_id.in_(known)).order_by(User.id)).all()
            warnings = [
                f"These logins had an account here, and keep it: {some_of([one.name for one in joined])}."
            ] * bool(joined)
            if course.archived_at:
                warnings.append(
                    "It arrives archived, as it was, so nothing in it can change until it is opened again."
                )
            for user in joined:
                revoke_others_links(session, user)
                warnings += other_address_warning(user)
            role = next(
                (one.role for one in joined if one.account_id == caller.account.id and one.active), None
            )
        return Imported(
            course=CourseView.of(course, role),
            users=counts["users"],
            submissions=counts["submissions"],
            warnings=warnings,
        )
