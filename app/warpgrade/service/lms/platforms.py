"""The LMSs that an administrator has registered, by one pasted address or by hand."""

import contextlib
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError, computed_field
from sqlalchemy import func, select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from warpgrade.errors import ConflictError, NotFoundError, UsageError
from warpgrade.lti.answers import Addresses
from warpgrade.lti.client import Client
from warpgrade.lti.messages import Url, first_fault
from warpgrade.lti.registration import register
from warpgrade.service.confirmation import require_confirmed
from warpgrade.service.identity.caller import Caller
from warpgrade.service.lms import passes
from warpgrade.service.lms.contexts import lock_contexts
from warpgrade.service.models import Asked, Name
from warpgrade.service.roles import require_admin
from warpgrade.service.staleness import require_version, version_of
from warpgrade.store.database import Database
from warpgrade.store.tables import Account, LmsContext, LmsMember, LmsPlatform, User

_USED_UP = "This address has been used, or has expired. Make a new one under Courses, LMS platforms."


class PlatformChoices(Asked):
    """What no platform can say of itself."""

    title: Name = Field(title="Name")
    trusts_email: bool = Field(False, description="Whether the school assigns its users' addresses.")
    trusts_student_id: bool = Field(False, description="Whether the school assigns their student ids.")


class NewPlatform(PlatformChoices):
    issuer: Name
    client_id: Name
    deployments: Annotated[list[Name], Field(max_length=200)] = Field([], description="With none, any.")
    authorisation_url: Url = Field(title="Authorisation address")
    token_url: Url = Field(title="Token address")
    keys_url: Url = Field(title="Key set address")
    token_audience: Name | None = Field(None, description="By default the token address.")


class PlatformView(NewPlatform):
    id: int
    courses: int = Field(description="How many of its courses are connected.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def revision(self) -> str:
        return version_of([getattr(self, name) for name in NewPlatform.model_fields])


def _view(session: Session, row: LmsPlatform) -> PlatformView:
    connected = select(func.count()).where(LmsContext.platform_id == row.id, LmsContext.is_connected)
    details = {name: getattr(row, name) for name in NewPlatform.model_fields}
    return PlatformView(id=row.id, courses=session.scalars(connected).one(), **details)


def _numbered(session: Session, platform_id: int, *, locks: bool = False) -> LmsPlatform:
    if row := session.get(LmsPlatform, platform_id, with_for_update=locks):
        return row
    raise NotFoundError("There is no such platform.")


def _insert(session: Session, new: NewPlatform) -> PlatformView:
    session.add(row := LmsPlatform(**new.model_dump()))
    session.flush()
    return _view(session, row)


class Platforms:
    def __init__(self, database: Database, client: Client) -> None:
        self._database, self._client = database, client

    @contextlib.contextmanager
    def _changing(self) -> Iterator[Session]:
        try:
            with self._database.writing() as session:
                yield session
        except IntegrityError:
            raise ConflictError("A platform with this issuer and client id is registered already.") from None

    def all(self, caller: Caller) -> list[PlatformView]:
        require_admin(caller)
        with self._database.reading() as session:
            rows = session.scalars(select(LmsPlatform).order_by(LmsPlatform.id)).all()
            return [_view(session, row) for row in rows]

    def get(self, caller: Caller, platform_id: int) -> PlatformView:
        require_admin(caller)
        with self._database.reading() as session:
            return _view(session, _numbered(session, platform_id))

    def add(self, caller: Caller, new: NewPlatform) -> PlatformView:
        require_admin(caller)
        with self._changing() as session:
            return _insert(session, new)

    def change(
        self, caller: Caller, platform_id: int, new: NewPlatform, expected: str | None = None
    ) -> PlatformView:
        require_admin(caller)
        with self._changing() as session:
            row = _numbered(session, platform_id, locks=True)
            if changes := {name: value for name, value in new if getattr(row, name) != value}:
                require_version(expected, _view(session, row).revision, "The platform")
            for name, value in changes.items():
                setattr(row, name, value)
            return _view(session, row)

    def remove(self, caller: Caller, platform_id: int, confirmed: str | None = None) -> None:
        require_admin(caller)
        with self._changing() as session:
            lock_contexts(session, LmsContext.platform_id == platform_id)
            row = _numbered(session, platform_id, locks=True)
            warning = (
                f"Nobody can arrive from {row.title} any more, no mark goes there, and which of its users has "
                f"which account is forgotten (connected courses: {_view(session, row).courses}). Work is kept."
            )
            require_confirmed(confirmed, [warning])
            session.delete(row)
            session.flush()
            still_tied = select(User.account_id).join(LmsMember, LmsMember.user_id == User.id)
            session.execute(
                update(Account).where(Account.uses_lms, Account.id.not_in(still_tied)).values(uses_lms=False)
            )

    def invite(self, caller: Caller, choices: PlatformChoices) -> str:
        """The secret of an address at which one platform can register itself."""
        require_admin(caller)
        with self._database.writing() as session:
            return passes.issue(session, "registration", choices.model_dump())

    def register(self, secret: str, configuration_url: str, token: str, ours: Addresses) -> PlatformView:
        """Nothing is fetched for somebody who lacks the secret, and a failure leaves it good."""
        with self._database.reading() as session:
            if (choices := passes.read(session, "registration", secret)) is None:
                raise NotFoundError(_USED_UP)
        if not configuration_url:
            raise UsageError("Paste this address into your LMS, which then opens it.")
        try:
            url = TypeAdapter(Url).validate_python(configuration_url)
            theirs, registration = register(self._client, url, token, ours)
            new = NewPlatform(
                issuer=theirs.issuer,
                client_id=registration.client_id,
                deployments=list(filter(None, [registration.tool.deployment_id])),
                authorisation_url=theirs.authorization_endpoint,
                token_url=theirs.token_endpoint,
                keys_url=theirs.jwks_uri,
                token_audience=theirs.authorization_server,
                **choices,
            )
        except ValidationError as error:
            raise UsageError(f"The LMS's configuration cannot be used ({first_fault(error)}).") from None
        with self._changing() as session:
            if passes.read(session, "registration", secret, uses_up=True) is None:
                raise NotFoundError(_USED_UP)
            return _insert(session, new)
