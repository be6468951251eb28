"""Who is in the course."""

import contextlib
import unicodedata
from collections.abc import Iterator
from datetime import datetime

from pydantic import Field, ValidationError
from sqlalchemy import delete, func, or_, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from warpgrade.errors import ConflictError, ForbiddenError, NotFoundError, UsageError
from warpgrade.service.models import MAX_NAME_CHARS, Asked, Line, Name, Role, Shown, made_one_line
from warpgrade.service.roles import require_instructor, require_staff
from warpgrade.store.database import Database
from warpgrade.store.tables import Token, User


class NewUser(Asked):
    name: Name
    role: Role = "student"
    display_name: Line | None = None
    email: Line | None = None


class UserChanges(Asked):
    role: Role | None = None
    active: bool | None = None
    display_name: Line | None = None
    email: Line | None = None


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


class Identity(Asked):
    """What an OpenID Connect provider says of someone."""

    subject: str
    verified_email: str | None
    display_name: str | None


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
def adding_users(database: Database) -> Iterator[Session]:
    try:
        with database.writing() as session:
            yield session
    except IntegrityError:
        raise ConflictError("Somebody added a user of that name at the same moment.") from None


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

    def create(self, viewer: User, new: NewUser) -> UserView:
        require_instructor(viewer)
        return UserView.model_validate(self._insert(new))

    def _insert(self, new: NewUser) -> User:
        with adding_users(self._database) as session:
            if session.scalar(select(User.id).where(User.name == new.name)):
                raise ConflictError(f"There is already a user named {new.name}.")
            session.add(user := User(folded_name=folded(new.name), **new.model_dump()))
        return user

    def get(self, viewer: User, user_id: int) -> UserView:
        require_staff(viewer)
        with self._database.reading() as session:
            return UserView.model_validate(user_numbered(session, user_id))

    def page(self, viewer: User, search: str | None, after: int, limit: int) -> list[UserView]:
        require_staff(viewer)
        query = select(User).where(User.id > after).order_by(User.id).limit(limit)
        if search:
            fields = (User.folded_name, User.display_name, User.email)
            texts = (folded(search), search, search)
            query = query.where(
                or_(*(f.icontains(t, autoescape=True) for f, t in zip(fields, texts, strict=True)))
            )
        with self._database.reading() as session:
            return [UserView.model_validate(user) for user in session.scalars(query)]

    def change(self, viewer: User, user_id: int, changes: UserChanges) -> UserView:
        require_instructor(viewer)
        with self._database.writing() as session:
            in_charge = select(User).where(User.role == "instructor", User.active).order_by(User.id)
            instructors = session.scalars(in_charge.with_for_update()).all()
            user = user_numbered(session, user_id)
            for name, value in changes.model_dump(exclude_none=True).items():
                setattr(user, name, None if value == "" else value)
            if not any(one.is_instructor and one.active for one in (*instructors, user)):
                raise ConflictError("The course would be left without an instructor.")
            if not user.active:
                session.execute(delete(Token).where(Token.user_id == user.id))
            return UserView.model_validate(user)

    def show_name(self, viewer: User, shows_name: bool) -> UserView:
        with self._database.writing() as session:
            user = user_numbered(session, viewer.id)
            user.shows_name = shows_name
            return UserView.model_validate(user)

    def by_identity(self, identity: Identity, enrols: bool) -> User:
        """The first time, a verified address finds the account. From then on only the subject does."""
        with adding_users(self._database) as session:
            user = session.scalar(select(User).where(User.oidc_subject == identity.subject))
            user = user or self._first_time(session, identity, enrols)
            if not user.active:
                raise ForbiddenError("This account has been switched off. Ask your instructor.")
            return user

    def _first_time(self, session: Session, identity: Identity, enrols: bool) -> User:
        if not identity.verified_email:
            raise ForbiddenError("The sign-in provider gave no verified email address.")
        email = made_one_line(identity.verified_email)
        same = or_(func.lower(User.email) == func.lower(email), User.folded_name == folded(email))
        found = list(session.scalars(select(User).where(same)))
        if not found and enrols:
            display_name = identity.display_name and made_one_line(identity.display_name)
            found = [
                User(
                    name=email,
                    folded_name=folded(email),
                    role="student",
                    email=email,
                    display_name=display_name,
                )
            ]
            session.add_all(found)
        if not found:
            raise ForbiddenError(f"{email} is not on this course's roster. Ask your instructor.")
        if len(found) > 1 or found[0].oidc_subject:
            raise ForbiddenError(f"{email} belongs to another account here too. Ask your instructor.")
        found[0].oidc_subject = identity.subject
        session.flush()  # gives a new user the columns' defaults
        return found[0]
