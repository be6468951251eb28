"""Who is in the course."""

import contextlib
import itertools
import unicodedata
from collections.abc import Iterator
from datetime import datetime

from pydantic import Field, ValidationError, computed_field
from sqlalchemy import delete, func, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from warpgrade.errors import ConflictError, NotFoundError, UsageError
from warpgrade.service.confirmation import require_confirmed
from warpgrade.service.course.mark_changes import lowered_between, scores_now
from warpgrade.service.identity.search import users_matching
from warpgrade.service.models import MAX_NAME_CHARS, Asked, Email, Line, Name, Role, Shown, made_one_line
from warpgrade.service.roles import require_instructor, require_staff
from warpgrade.service.staleness import require_version, version_of
from warpgrade.store.database import Database
from warpgrade.store.tables import Token, User

# No index can keep names apart by case, since older databases may hold such pairs.
_NAMES_LOCK = select(func.pg_advisory_xact_lock(0x77676E6D))


class NewUser(Asked):
    name: Name = Field(title="Login")
    role: Role = "student"
    display_name: Line | None = Field(None, title="Full name")
    email: Email | None = None


class UserChanges(Asked):
    name: Name | None = Field(None, title="Login")
    role: Role | None = None
    active: bool | None = Field(None, title="May sign in")
    display_name: Line | None = Field(None, title="Full name")
    email: Email | None = None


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
    has_joined: bool = Field(description="Whether they have chosen a password, or used single sign-on.")
    created_at: datetime

    @computed_field(description="It changes with whatever an instructor can set.")  # type: ignore[prop-decorator]
    @property
    def revision(self) -> str:
        return version_of([getattr(self, name) for name in UserChanges.model_fields])


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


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


@contextlib.contextmanager
def changing_users(database: Database) -> Iterator[Session]:
    """Changes to who is in the course take turns."""
    try:
        with database.writing() as session:
            database.lock(session, _NAMES_LOCK)
            yield session
    except IntegrityError:
        raise ConflictError("Somebody added a user of that name at the same moment.") from None


def _require_free(session: Session, name: str, owner: User | None = None) -> None:
    alike = select(User.name).where(User.folded_name == folded(name), User.id != (owner.id if owner else 0))
    if taken := session.scalar(alike.limit(1)):
        why = "" if taken == name else " Logins must differ in more than case."
        raise ConflictError(f"There is already a user named {taken}.{why}")


def _email_warnings(session: Session, email: str | None, owner: User) -> list[str]:
    same = select(User.name).where(func.lower(User.email) == func.lower(email), User.id != owner.id)
    if email and (other := session.scalar(same.limit(1))):
        return [
            f"{other} has the address {email} too. An import or single sign-on cannot tell the two apart."
        ]
    return []


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, name: str, role: Role) -> User:
        """For whoever runs the server, who needs no account."""
        try:
            return self._insert(NewUser(name=name, role=role))
        except ValidationError:
            raise UsageError(
                f"A name has 1 to {MAX_NAME_CHARS} characters, and no control characters."
            ) from None

    def named(self, name: str) -> User:
        with self._database.reading() as session:
            return user_named(session, name)

    def instructors(self) -> list[User]:
        with self._database.reading() as session:
            return list(session.scalars(select(User).where(User.role == "instructor")))

    def create(self, viewer: User, new: NewUser, confirmed: str | None = None) -> UserView:
        require_instructor(viewer)
        return UserView.model_validate(self._insert(new, confirmed))

    def _insert(self, new: NewUser, confirmed: str | None = None) -> User:
        with changing_users(self._database) as session:
            _require_free(session, new.name)
            session.add(user := User(folded_name=folded(new.name), **new.model_dump()))
            session.flush()
            require_confirmed(confirmed, _email_warnings(session, new.email, user))
        return user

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

    def page(self, viewer: User, search: str | None, after: int, limit: int) -> list[UserView]:
        require_staff(viewer)
        query = select(User).where(User.id > after).order_by(User.id).limit(limit)
        with self._database.reading() as session:
            if search:
                later = (number for number in sorted(users_matching(session, search)) if number > after)
                query = query.where(User.id.in_(list(itertools.islice(later, limit))))
            return [UserView.model_validate(user) for user in session.scalars(query)]

    def change(
        self,
        viewer: User,
        user_id: int,
        changes: UserChanges,
        expected: str | None = None,
        confirmed: str | None = None,
    ) -> UserView:
        require_instructor(viewer)
        with changing_users(self._database) as session:
            user = user_numbered(session, user_id)
            given = {name: None if value == "" else value for name, value in changes if value is not None}
            if new := {name: value for name, value in given.items() if getattr(user, name) != value}:
                require_version(
                    expected, UserView.model_validate(user).revision, f"The details of {user.name}"
                )
            if changes.name and "name" in new:
                _require_free(session, changes.name, user)
                user.name, user.folded_name = changes.name, folded(changes.name)
            before = scores_now(session, user_id=user.id)
            for name, value in new.items():
                setattr(user, name, value)
            if not session.scalar(select(User.id).where(User.role == "instructor", User.active).limit(1)):
                raise ConflictError("The course would be left without an instructor.")
            lowered = lowered_between(before, scores_now(session, user_id=user.id))
            warnings = [f"{user.name} leaves the gradebook and its exports. Their work is kept."] * bool(
                lowered
            )
            if user.id == viewer.id and new.keys() & {"role", "active"}:
                warnings.append(
                    "This takes away your own rights. Only another instructor can give them back."
                )
            require_confirmed(confirmed, warnings + _email_warnings(session, new.get("email"), user), lowered)
            if not user.active:
                session.execute(delete(Token).where(Token.user_id == user.id))
            return UserView.model_validate(user)

    def show_name(self, viewer: User, shows_name: bool) -> UserView:
        with self._database.writing() as session:
            user = user_numbered(session, viewer.id)
            user.shows_name = shows_name
            return UserView.model_validate(user)
