"""Who is in the course."""

import itertools
from datetime import datetime

from pydantic import Field, ValidationError, computed_field
from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session, joinedload

from warpgrade.errors import ConflictError, NotFoundError, UsageError
from warpgrade.service.confirmation import require_confirmed
from warpgrade.service.course.mark_changes import lowered_between, scores_now
from warpgrade.service.course.search import users_matching
from warpgrade.service.course.sections import section_names, sections_in_use
from warpgrade.service.identity.accounts import (
    changing_users,
    enrol,
    find_account,
    folded,
    governs,
    may_sign_in,
    refusal_of,
    rename,
    require_free,
    revoke_others_links,
    share_details,
)
from warpgrade.service.identity.caller import Caller
from warpgrade.service.models import MAX_NAME_CHARS, Asked, Email, Line, Name, Role, Shown, made_one_line
from warpgrade.service.roles import require_instructor, require_staff
from warpgrade.service.staleness import require_version, version_of
from warpgrade.store.scope import CourseDatabase, require_unarchived
from warpgrade.store.tables import Account, Token, User


class NewUser(Asked):
    name: Name = Field(title="Login")
    role: Role = "student"
    display_name: Line | None = Field(None, title="Full name")
    email: Email | None = None
    section: Line | None = None


class UserChanges(Asked):
    name: Name | None = Field(None, title="Login")
    role: Role | None = None
    active: bool | None = Field(None, title="May sign in")
    display_name: Line | None = Field(None, title="Full name")
    email: Email | None = None
    section: Line | None = None


class UserView(Shown):
    id: int
    name: str
    role: Role
    active: bool
    display_name: str | None
    email: str | None
    section: str | None
    canvas_id: str | None
    shows_name: bool
    has_joined: bool = Field(
        description="Whether they have a password, single sign-on, or an LMS to come from."
    )
    created_at: datetime

    @computed_field(description="It changes with whatever an instructor can set.")  # type: ignore[prop-decorator]
    @property
    def revision(self) -> str:
        details = [self.name, self.role, self.active, self.display_name, self.email]
        return version_of([*details, self.section] if self.section else details)


def find_user(session: Session, name: str) -> User | None:
    """Without regard to case, unless two names differ in nothing else."""
    found = session.scalars(select(User).where(User.folded_name == folded(made_one_line(name)))).all()
    return found[0] if len(found) == 1 else next((user for user in found if user.name == name.strip()), None)


def user_named(session: Session, name: str) -> User:
    if user := find_user(session, name):
        return user
    raise NotFoundError(f"There is no user named {made_one_line(name)}.")


def user_numbered(session: Session, user_id: int) -> User:
    if user := session.get(User, user_id):
        return user
    raise NotFoundError("There is no such user.")


def _email_warnings(session: Session, email: str | None, owner: User) -> list[str]:
    same = select(User.name).where(func.lower(User.email) == func.lower(email), User.id != owner.id)
    if email and (other := session.scalar(same.limit(1))):
        return [
            f"{other} has the address {email} too. An import or single sign-on cannot tell the two apart."
        ]
    return []


def other_address_warning(user: User) -> list[str]:
    """Two people may have been given one login in different courses."""
    known = user.account.email
    if user.email and known and folded(known) != folded(user.email):
        return [
            f"The login {user.name} has an account here already, with another address than {user.email}. "
            "If that is somebody else, give this person another login."
        ]
    return []


def insert_user(session: Session, new: NewUser) -> User:
    """A login that has an account from another course is that account."""
    account = find_account(session, new.name)
    if account is None or session.scalar(select(User.id).where(User.account_id == account.id)):
        require_free(session, new.name)
    user = enrol(session, new.name, account, **new.model_dump(exclude={"name"}))
    session.flush()
    return user


class Users:
    def __init__(self, database: CourseDatabase) -> None:
        self._database = database

    def add(self, name: str, role: Role) -> User:
        """For whoever runs the server, who needs no account. The server's first instructor is its administrator."""
        try:
            new = NewUser(name=name, role=role)
        except ValidationError:
            raise UsageError(
                f"A name has 1 to {MAX_NAME_CHARS} characters, and no control characters."
            ) from None
        with changing_users(self._database) as session:
            user = insert_user(session, new)
            if user.is_instructor and not session.scalar(select(Account.id).where(Account.is_admin).limit(1)):
                user.account.is_admin = True
            return user

    def named(self, name: str) -> User:
        with self._database.reading() as session:
            session.refresh(user := user_named(session, name), ["account"])
            return user

    def create(self, caller: Caller, new: NewUser, confirmed: str | None = None) -> UserView:
        require_instructor(caller.user)
        with changing_users(self._database) as session:
            user = insert_user(session, new)
            require_confirmed(
                confirmed, _email_warnings(session, new.email, user) + other_address_warning(user)
            )
            share_details(session, caller, user, ["email"] if user.email and not user.account.email else [])
            return UserView.model_validate(user)

    def get(self, viewer: User, user_id: int) -> UserView:
        require_staff(viewer)
        with self._database.reading() as session:
            return UserView.model_validate(user_numbered(session, user_id))

    def id_of(self, viewer: User, name: str) -> int:
        require_staff(viewer)
        with self._database.reading() as session:
            return user_named(session, name).id

    def namesakes(self, viewer: User) -> list[UserView]:
        """Those whose logins differ only in case, as an older database may hold."""
        require_staff(viewer)
        shared = select(User.folded_name).group_by(User.folded_name).having(func.count() > 1)
        query = select(User).where(User.folded_name.in_(shared)).order_by(User.folded_name, User.id)
        with self._database.reading() as session:
            return [UserView.model_validate(user) for user in session.scalars(query)]

    def sections(self, viewer: User) -> list[str]:
        require_staff(viewer)
        with self._database.reading() as session:
            return section_names(sections_in_use(session))

    def page(self, viewer: User, search: str | None, after: int, limit: int) -> list[UserView]:
        require_staff(viewer)
        query = (
            select(User)
            .options(joinedload(User.account))
            .where(User.id > after)
            .order_by(User.id)
            .limit(limit)
        )
        with self._database.reading() as session:
            if search:
                later = (number for number in sorted(users_matching(session, search)) if number > after)
                query = query.where(User.id.in_(list(itertools.islice(later, limit))))
            return [UserView.model_validate(user) for user in session.scalars(query)]

    def change(
        self,
        caller: Caller,
        user_id: int,
        changes: UserChanges,
        expected: str | None = None,
        confirmed: str | None = None,
    ) -> UserView:
        require_instructor(viewer := caller.user)
        with changing_users(self._database, even_if_archived=True) as session:
            user = user_numbered(session, user_id)
            given = {name: None if value == "" else value for name, value in changes if value is not None}
            if new := {name: value for name, value in given.items() if getattr(user, name) != value}:
                require_version(
                    expected, UserView.model_validate(user).revision, f"The details of {user.name}"
                )
            if new.keys() - {"name", "email"}:  # by those two they sign in, to read
                require_unarchived(self._database.course)
            if changes.name and "name" in new:
                if not governs(session, caller, user.account):
                    raise refusal_of(user.account, "change its login")
                rename(session, user.account, changes.name)
            before = scores_now(session, user_id=user.id)
            for name, value in new.items():
                setattr(user, name, value)
            if not session.scalar(select(User.id).where(User.role == "instructor", User.active).limit(1)):
                raise ConflictError("The course would be left without an instructor.")
            lowered = lowered_between(before, scores_now(session, user_id=user.id))
            warnings = [f"{user.name} leaves the gradebook and its exports. Their work is kept."] * bool(
                lowered and (user.is_staff or not user.active)
            )
            if user.id == viewer.id and new.keys() & {"role", "active"}:
                warnings.append(
                    "This takes away your own rights. Only another instructor can give them back."
                )
            require_confirmed(confirmed, warnings + _email_warnings(session, new.get("email"), user), lowered)
            share_details(session, caller, user, new)
            if new.keys() & {"role", "active"}:
                revoke_others_links(session, user)
            if not user.active:
                session.execute(delete(Token).where(Token.user_id == user.id))
            if not may_sign_in(session, user.account):
                session.execute(delete(Token).where(Token.account_id == user.account_id))
            return UserView.model_validate(user)

    def show_name(self, viewer: User, shows_name: bool) -> UserView:
        with self._database.writing(even_if_archived=True) as session:
            user = user_numbered(session, viewer.id)
            user.shows_name = shows_name
            return UserView.model_validate(user)
