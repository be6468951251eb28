"""Deep Linking: inside the LMS, an instructor connects its course to one here, and picks assignments.

The picker stands in the LMS's frame, where it has no cookies. Its pass, in a field of its form, stands for them.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from warpgrade.errors import ConflictError, ForbiddenError, UsageError
from warpgrade.lti import answers
from warpgrade.lti.messages import Launch, Picking
from warpgrade.lti.signatures import RefusedLaunchError, sign
from warpgrade.service.course.records import Assigned, all_assigned
from warpgrade.service.identity.accounts import changing_users, users_of
from warpgrade.service.lms import contexts, members, passes
from warpgrade.service.lms.keys import Keys
from warpgrade.service.lms.launches import held, require_role
from warpgrade.store.database import Database
from warpgrade.store.scope import confine
from warpgrade.store.tables import Course, LmsContext, LmsPlatform, User, now

_SAVING = timedelta(minutes=5)  # the LMS makes the column only when its own form is saved


@dataclass(frozen=True)
class Unconnected:
    title: str
    courses: list[Course]  # that the person is known to teach


@dataclass(frozen=True)
class Choices:
    course: Course
    assignments: list[Assigned]
    takes_several: bool


@dataclass(frozen=True)
class Picked:
    """For the browser to post."""

    url: str
    token: str


def _opened(session: Session, secret: str) -> tuple[LmsPlatform, Launch, Picking]:
    platform_id, launch = held(passes.read(session, "picker", secret))
    if (platform := session.get(LmsPlatform, platform_id)) is None:
        raise ConflictError("Your LMS is no longer registered with this server.")
    require_role(launch, ("ta", "instructor"), "Only a course's instructors and TAs can add a link.")
    if not (launch.picking and answers.LINK_TYPE in launch.picking.accept_types):
        raise RefusedLaunchError(
            "This place in your LMS takes no link to a tool. Add an assignment or an activity instead.",
            "it accepts no resource link",
        )
    return platform, launch, launch.picking


def _teaching(session: Session, platform: LmsPlatform, launch: Launch) -> list[User]:
    account = members.known_account(session, platform.id, launch.subject)
    users = users_of(session, account.id) if account else ()
    return [one for one in users if one.is_instructor and one.active and not one.course.archived_at]


def _maker_of(session: Session, code: str) -> User:
    data = passes.read(session, "connection", code.strip().lower(), uses_up=True)
    user = session.get(User, data["user_id"]) if data else None
    if not (user and user.is_instructor and user.active and not user.course.archived_at):
        raise ForbiddenError("This code is wrong, has been used, or has expired. Make a new one.")
    return user


def _connect(session: Session, platform: LmsPlatform, launch: Launch, instructor: User) -> None:
    own = {"platform_id": platform.id, "key": launch.context.id}
    context = confine(session, instructor.course_id).scalar(select(LmsContext).filter_by(**own))
    session.add(context := context or LmsContext(**own, title=contexts.title_of(launch)))
    context.is_connected, context.roster_due_at = True, now()
    session.flush()
    contexts.learn(session, context, launch)
    if members.member_of(session, context, launch.subject) is None:
        account = members.known_account(session, platform.id, launch.subject)
        # If another person of this LMS has that account, they made the code for a colleague.
        if account or not members.is_tied(session, platform.id, instructor.account):
            members.add_member(session, context, launch.person, account or instructor.account)


class Picker:
    def __init__(self, database: Database, keys: Keys) -> None:
        self._database, self._keys = database, keys

    def open(self, secret: str) -> Unconnected | Choices:
        with self._database.reading() as session:
            platform, launch, picking = _opened(session, secret)
            if context := contexts.connected(session, platform.id, launch):
                course = confine(session, context.course_id).get_one(Course, context.course_id)
                return Choices(course, all_assigned(session), bool(picking.accept_multiple))
            require_role(launch, ("instructor",), "An instructor must connect this course first.")
            taught = [one.course for one in _teaching(session, platform, launch)]
            return Unconnected(contexts.title_of(launch), taught)

    def connect(self, secret: str, code: str, course: str) -> None:
        """By an instructor's code or, for one whose account is known, by the course's name."""
        with changing_users(self._database) as session:
            platform, launch, _ = _opened(session, secret)
            require_role(launch, ("instructor",), "An instructor must connect this course first.")
            if contexts.connected(session, platform.id, launch):
                return
            named = (one for one in _teaching(session, platform, launch) if one.course.slug == course)
            _connect(session, platform, launch, next(named, None) or _maker_of(session, code))

    def pick(self, secret: str, slugs: Collection[str], ours: answers.Addresses) -> Picked:
        """No slugs is how the LMS is told that nothing was picked."""
        with changing_users(self._database) as session:
            platform, launch, picking = _opened(session, secret)
            if (context := contexts.connected(session, platform.id, launch)) is None:
                raise ConflictError("This course is no longer connected.")
            chosen = [one for one in all_assigned(confine(session, context.course_id)) if one.slug in slugs]
            if len(chosen) < len(set(slugs)):
                raise UsageError("That assignment is no longer there.")
            if len(chosen) > 1 and not picking.accept_multiple:
                raise UsageError("Your LMS takes only one assignment here.")
            contexts.learn(session, context, launch)
            context.roster_due_at = min(context.roster_due_at, now() + _SAVING)
        items = [answers.link_item(ours, one.slug, one.terms.title, one.terms.points) for one in chosen]
        token = sign(self._keys.signing(), answers.picked(launch, platform.client_id, items))
        return Picked(picking.deep_link_return_url, token)
