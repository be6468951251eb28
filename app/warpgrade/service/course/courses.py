"""The courses of a server: an administrator makes them, and each person sees their own."""

from datetime import datetime

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from warpgrade.errors import ConflictError, NotFoundError, UsageError
from warpgrade.service.course.users import NewUser, find_user, insert_user
from warpgrade.service.identity.accounts import changing_users, folded, revoke_others_links
from warpgrade.service.identity.caller import Caller
from warpgrade.service.models import Asked, Name, Role, Shown, Slug, made_one_line, slug_of
from warpgrade.service.roles import require_admin, require_instructor
from warpgrade.service.staleness import require_version, version_of
from warpgrade.store.database import Database
from warpgrade.store.problems import stock_course
from warpgrade.store.scope import confine, require_unarchived
from warpgrade.store.tables import Course, now

_NO_SUCH = "There is no such course."


class CourseName(Asked):
    title: Name
    slug: Slug | None = Field(None, title="Short name", description="By default it is made from the title.")


class NewCourse(CourseName):
    instructor: Name | None = Field(None, title="Instructor's login", description="By default, you.")


class CourseChanges(Asked):
    title: Name | None = None
    archived: bool | None = None


class CourseView(Shown):
    slug: str
    title: str
    is_first: bool = Field(description="Whether it is the one that a request means if it names none.")
    archived_at: datetime | None
    created_at: datetime
    role: Role | None = Field(description="Yours. Null for an administrator who is not in the course.")

    @classmethod
    def of(cls, course: Course, role: str | None = None) -> "CourseView":
        return cls.model_validate({name: getattr(course, name, role) for name in cls.model_fields})


def role_in(caller: Caller, course: Course) -> str | None:
    return next((one.role for one in caller.users if one.course_id == course.id), None)


def course_named(session: Session, name: str) -> Course:
    if course := session.scalar(select(Course).where(Course.slug == slug_of(name))):
        return course
    raise NotFoundError(_NO_SUCH)


def visible_course(session: Session, caller: Caller, name: str) -> Course:
    course = course_named(session, name)
    if not (caller.is_admin or role_in(caller, course)):
        raise NotFoundError(_NO_SUCH)
    return course


def managed_course(session: Session, caller: Caller, name: str) -> Course:
    """For its instructors, and for administrators."""
    course = visible_course(session, caller, name)
    if not caller.is_admin:
        require_instructor(caller.naming(name).user)
    return course


def insert_course(session: Session, name: CourseName) -> Course:
    """Confines the session to it."""
    if not (slug := slug_of(name.slug or name.title)):
        raise UsageError("Give the course a short name too, of lower-case letters, digits and hyphens.")
    if session.scalar(select(Course.id).where(Course.slug == slug)):
        raise ConflictError(f"There is already a course named {slug}.")
    session.add(course := Course(slug=slug, title=name.title))
    session.flush()
    confine(session, course.id)
    return course


class Courses:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self, caller: Caller) -> list[CourseView]:
        """An administrator sees every course. Those that are archived come last."""
        courses = [one.course for one in caller.users]
        if caller.is_admin:
            with self._database.reading() as session:
                courses = list(session.scalars(select(Course)))
        courses.sort(key=lambda one: (bool(one.archived_at), one.id))
        return [CourseView.of(one, role_in(caller, one)) for one in courses]

    def get(self, caller: Caller, name: str, *, to_manage: bool = False) -> CourseView:
        with self._database.reading() as session:
            course = (managed_course if to_manage else visible_course)(session, caller, name)
            return CourseView.of(course, role_in(caller, course))

    def named(self, name: str | None) -> Course:
        """For whoever runs the server. With no name: the first course, or else the only one."""
        with self._database.reading() as session:
            courses = session.scalars(select(Course).order_by(Course.id)).all()
        only = courses[0] if len(courses) == 1 and name is None else None
        wanted = (one for one in courses if (one.is_first if name is None else one.slug == slug_of(name)))
        if course := next(wanted, only):
            return course
        cause = "Name a course" if name is None else f"There is no course named {made_one_line(name)}"
        raise NotFoundError(
            f"{cause}. The courses are: {', '.join(one.slug for one in courses) or 'none yet'}."
        )

    def create(self, caller: Caller, new: NewCourse) -> CourseView:
        require_admin(caller)
        instructor = new.instructor or caller.account.name
        is_own = folded(instructor) == caller.account.folded_name
        return CourseView.of(self.add(new, instructor), "instructor" if is_own else None)

    def add(self, name: CourseName, instructor: str | None) -> Course:
        """For whoever runs the server. It has the bundled problems, open for practice."""
        with changing_users(self._database) as session:
            course = insert_course(session, name)
            stock_course(session)
            if instructor:
                insert_user(session, NewUser(name=instructor, role="instructor"))
            return course

    def change(
        self, caller: Caller, name: str, changes: CourseChanges, expected: str | None = None
    ) -> CourseView:
        with changing_users(self._database) as session:
            course = managed_course(session, caller, name)
            if changes.title not in (None, course.title):
                require_version(expected, version_of(course.title), "The title")
                course.title = str(changes.title)
            if changes.archived not in (None, bool(course.archived_at)):
                course.archived_at = now() if changes.archived else None
                if not changes.archived:  # it has missed the releases since
                    stock_course(confine(session, course.id))
            return CourseView.of(course, role_in(caller, course))

    def appoint(self, caller: Caller, name: str, login: str) -> None:
        """Makes somebody an instructor of a course that the caller need not be in."""
        require_admin(caller)
        with changing_users(self._database) as session:
            confine(session, (course := course_named(session, name)).id)
            user = find_user(session, login) or insert_user(session, NewUser(name=login, role="instructor"))
            if not user.is_staff:  # their marks would leave the gradebook
                require_unarchived(course)
            user.role, user.active = "instructor", True
            revoke_others_links(session, user)
