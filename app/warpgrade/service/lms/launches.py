"""A launch, from the platform's first request to the user whom it lets in.

The platform's POST comes from another site, and so without our cookies. It only leaves a pass. The browser then
comes for that with a GET, and with the cookie that it got at the start.
"""

import functools
import hmac
import secrets
from dataclasses import dataclass
from typing import Any, Literal

from itsdangerous import BadData, SignatureExpired, URLSafeTimedSerializer
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from warpgrade.errors import ConflictError
from warpgrade.lti.answers import Addresses, authorisation_request
from warpgrade.lti.client import Client
from warpgrade.lti.messages import Launch
from warpgrade.lti.signatures import AGAIN, Expected, RefusedLaunchError, verified
from warpgrade.service.identity.accounts import changing_users
from warpgrade.service.identity.credentials import digest
from warpgrade.service.lms import contexts, members, passes
from warpgrade.service.models import made_one_line
from warpgrade.store.database import Database
from warpgrade.store.scope import confine
from warpgrade.store.tables import Account, Course, LmsContext, LmsMember, LmsPlatform, User, now

Choice = Literal["new", "mine"]

_STATE_SECONDS = 600  # less than a used nonce is kept
_REPLAYED = f"This launch has been used already. {AGAIN}"
_UNREGISTERED = "Your LMS is not registered with this server. Tell the administrator of your LMS."


@dataclass(frozen=True)
class Begun:
    url: str  # at the platform
    nonce: str
    proof: str  # for the browser to keep; the nonce is its hash


@dataclass(frozen=True)
class Arrival:
    user: User
    assignment: str | None


@dataclass(frozen=True)
class Question:
    """Whether the person has an account here already."""

    name: str | None
    platform: str
    may_join: bool  # the account that is signed in


def held(data: dict[str, Any] | None) -> tuple[int, Launch]:
    """The platform's id and the launch, from a pass."""
    if data is None:
        raise RefusedLaunchError(f"This launch has been used, or has expired. {AGAIN}", "its pass is spent")
    return data["platform_id"], Launch.model_validate(data["launch"])


def require_role(launch: Launch, roles: tuple[str, ...], message: str) -> None:
    if launch.person.role not in roles:
        raise RefusedLaunchError(message, f"its roles are {launch.roles!r}")


def _context_of(session: Session, platform_id: int, launch: Launch) -> LmsContext:
    if context := contexts.connected(session, platform_id, launch):
        return context
    raise RefusedLaunchError(
        "This course of your LMS is not connected to one here. An instructor connects it by adding a link "
        "to warpgrade there.",
        f"its context {launch.context.id!r} is connected to no course",
    )


def _new_member(
    session: Session, context: LmsContext, launch: Launch, signed_in: Account | None, choice: Choice | None
) -> LmsMember | Question:
    person, platform_id = launch.person, context.platform_id
    account = members.known_account(session, platform_id, person.subject)
    if (account := account or members.vouched_account(session, context, person)) is None:
        own = session.get(Account, signed_in.id) if signed_in else None
        may_join = own is not None and not members.is_tied(session, platform_id, own)
        if choice == "mine" and may_join:
            account = own
        elif choice != "new" and (choice or may_join or members.may_have_account(session, context, person)):
            return Question(members.name_of(person), context.platform.title, may_join)
    return members.add_member(session, context, person, account)


class Launches:
    def __init__(self, database: Database, client: Client, signing_key: str) -> None:
        self._database, self._client = database, client
        self._states = URLSafeTimedSerializer(signing_key, salt="lti state")

    def platform_for(self, issuer: str, client_id: str) -> LmsPlatform:
        query = select(LmsPlatform).where(LmsPlatform.issuer == made_one_line(issuer))
        with self._database.reading() as session:
            found = [one for one in session.scalars(query) if client_id in ("", one.client_id)]
        if len(found) != 1:
            cause = f"{len(found)} platforms have the issuer {issuer[:200]!r} and the client id {client_id[:200]!r}"
            raise RefusedLaunchError(_UNREGISTERED, cause)
        return found[0]

    def begin(self, platform: LmsPlatform, ours: Addresses, login_hint: str, message_hint: str) -> Begun:
        """It stores nothing, since anybody can ask for it."""
        nonce = digest(proof := secrets.token_urlsafe(24))
        url = authorisation_request(
            platform.authorisation_url,
            ours,
            client_id=platform.client_id,
            state=self._states.dumps([platform.id, nonce]),
            nonce=nonce,
            login_hint=login_hint,
            lti_message_hint=message_hint,
        )
        return Begun(url, nonce, proof)

    def _started(self, state: str) -> tuple[LmsPlatform, str]:
        try:
            platform_id, nonce = self._states.loads(state.encode(errors="replace"), max_age=_STATE_SECONDS)
        except SignatureExpired:
            raise RefusedLaunchError(f"This launch has expired. {AGAIN}", "its state has expired") from None
        except BadData:
            raise RefusedLaunchError(
                f"This launch did not begin here. {AGAIN}", "its state is not ours"
            ) from None
        with self._database.reading() as session:
            if platform := session.get(LmsPlatform, platform_id):
                return platform, nonce
        raise RefusedLaunchError(_UNREGISTERED, "its platform has been removed")

    def receive(self, state: str, token: str, ours: Addresses) -> tuple[Launch, str]:
        """Returns the launch, and the secret of its pass."""
        platform, nonce = self._started(state)
        expected = Expected(platform.issuer, platform.client_id, platform.deployments, nonce, ours.site)
        launch = verified(token, functools.partial(self._client.keys, platform.keys_url), expected)
        data = {"platform_id": platform.id, "launch": launch.model_dump(mode="json", by_alias=True)}
        try:
            with self._database.writing() as session:
                passes.keep(session, "nonce", f"nonce {nonce}", None)
                return launch, passes.issue(session, "picker" if launch.is_picking else "arrival", data)
        except IntegrityError:
            raise RefusedLaunchError(_REPLAYED, "its nonce has been used") from None

    def nonce_of(self, secret: str) -> str:
        with self._database.reading() as session:
            return held(passes.read(session, "arrival", secret))[1].nonce

    def arrive(
        self, secret: str, proof: str, signed_in: Account | None, choice: Choice | None = None
    ) -> Arrival | Question:
        with changing_users(self._database) as session:
            platform_id, launch = held(passes.read(session, "arrival", secret))
            if not hmac.compare_digest(digest(proof), launch.nonce):
                raise RefusedLaunchError(
                    f"This launch began in another browser, or this one keeps no cookies. {AGAIN}",
                    "the browser lacks the cookie of its state",
                )
            require_role(
                launch,
                ("student", "ta", "instructor"),
                "Only a course's students, TAs and instructors can enter.",
            )
            context = _context_of(session, platform_id, launch)
            course = confine(session, context.course_id).get_one(Course, context.course_id)
            contexts.lock_contexts(session, LmsContext.id == context.id)
            member = members.member_of(session, context, launch.subject)
            if member is None and course.archived_at:
                raise ConflictError(f"{course.title} is archived, so nobody can join it.")
            found = member or _new_member(session, context, launch, signed_in, choice)
            if isinstance(found, Question):
                return found
            if not course.archived_at:
                members.follow(session, found, launch.person.role)
                contexts.learn(session, context, launch)
            if not found.user.active:
                raise RefusedLaunchError(
                    "You have been switched off in this course. Ask your instructor.",
                    "its user is switched off",
                )
            found.launched_at = now()
            passes.read(session, "arrival", secret, uses_up=True)
            session.flush()
            session.refresh(found.user, ["account", "course"])
            return Arrival(found.user, launch.assignment)
