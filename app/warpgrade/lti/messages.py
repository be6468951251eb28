"""What a platform sends, as far as we read it."""

import ipaddress
from collections.abc import Collection
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

LTI = "https://purl.imsglobal.org/spec/lti"
VERSION = "1.3.0"
SCORE_SCOPE = f"{LTI}-ags/scope/score"
COLUMNS_SCOPE = f"{LTI}-ags/scope/lineitem.readonly"
ROSTER_SCOPE = f"{LTI}-nrps/scope/contextmembership.readonly"
ASSIGNMENT_KEY = "assignment"  # among a link's custom values

_MEMBERSHIP = "http://purl.imsglobal.org/vocab/lis/v2/membership"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _safe_url(url: str) -> str:
    parts = urlsplit(url)
    is_safe = parts.scheme == "https" or (parts.scheme == "http" and _is_loopback(parts.hostname or ""))
    is_plain = url.isascii() and url.isprintable() and not any(one in url for one in " \\")
    if not (is_safe and is_plain and parts.hostname and parts.port != 0 and parts.username is None):
        raise ValueError("must be an address that begins with https://")
    return url


def _stated(value: object) -> object:
    """Canvas leaves a variable's name, such as `$Person.sourcedId`, where it has no value."""
    return None if isinstance(value, str) and value.strip()[:1] in ("", "$") else value


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must not hold control characters")
    return text


Url = Annotated[str, Field(max_length=2000), AfterValidator(str.strip), AfterValidator(_safe_url)]
Key = Annotated[str, Field(min_length=1, max_length=255), AfterValidator(_printable)]
Stated = Annotated[str | None, BeforeValidator(_stated)]
_NONE_IF_EMPTY = BeforeValidator(lambda value: value or None)  # PHP writes an empty object as []
OptionalUrl = Annotated[Url | None, _NONE_IF_EMPTY]


def origin_of(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    place = ".".join(str(part).rpartition("/")[2] for part in fault["loc"])
    return f"{place or 'the whole'}: {fault['msg'].removeprefix('Value error, ')}"


def role_among(roles: Collection[str]) -> Literal["student", "ta", "instructor"] | None:
    """Only roles in the course count. Somebody who studies here may be an instructor of the institution."""
    own = {one.removeprefix(_MEMBERSHIP).lstrip("/#") for one in roles}
    assists = any(one.removeprefix("Instructor#").startswith("TeachingAssistant") for one in own)
    if "Instructor" in own:  # Canvas gives a TA this too
        return "ta" if assists else "instructor"
    if "Learner" in own:  # Open edX calls a student who moderates its forum a TA
        return "student"
    return "ta" if assists else None


class Message(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, frozen=True, allow_inf_nan=False)


class Person(Message):
    """In the words of a roster. All but the subject may be withheld."""

    subject: Key = Field(alias="user_id")
    roles: list[str] = []
    status: str | None = None
    name: Stated = None
    given_name: Stated = None
    family_name: Stated = None
    email: Stated = None
    student_id: Stated = Field(None, alias="lis_person_sourcedid")

    @property
    def role(self) -> str | None:
        return role_among(self.roles) if self.status in (None, "Active") else None

    @property
    def full_name(self) -> str:
        return self.name or " ".join(filter(None, (self.given_name, self.family_name)))


class RosterPage(Message):
    members: list[Person]


class LineItem(Message):
    url: Url = Field(alias="id")
    assignment: str | None = Field(None, alias="resourceId")


class Context(Message):
    id: Key
    title: Stated = None
    label: Stated = None


class Picking(Message):
    deep_link_return_url: Url
    accept_types: list[str]
    accept_multiple: bool | None = False
    data: Any = None


class _Grades(Message):
    lineitems: OptionalUrl = None
    lineitem: OptionalUrl = None


class _Roster(Message):
    context_memberships_url: OptionalUrl = None


class _SchoolIds(Message):
    person_sourcedid: Stated = None


class Launch(Message):
    issuer: str = Field(alias="iss")
    audience: str | list[str] = Field(alias="aud")
    party: str | None = Field(None, alias="azp")
    issued_at: float = Field(alias="iat")
    expires_at: float = Field(alias="exp")
    nonce: str
    subject: Key = Field(alias="sub")
    name: Stated = None
    given_name: Stated = None
    family_name: Stated = None
    email: Stated = None
    version: Literal["1.3.0"] = Field(alias=f"{LTI}/claim/version")
    kind: Literal["LtiResourceLinkRequest", "LtiDeepLinkingRequest"] = Field(
        alias=f"{LTI}/claim/message_type"
    )
    deployment: Key = Field(alias=f"{LTI}/claim/deployment_id")
    target: Stated = Field(None, alias=f"{LTI}/claim/target_link_uri")
    roles: list[str] = Field(alias=f"{LTI}/claim/roles")
    context: Context = Field(alias=f"{LTI}/claim/context")
    custom: Annotated[dict[str, Any] | None, _NONE_IF_EMPTY] = Field(None, alias=f"{LTI}/claim/custom")
    school_ids: Annotated[_SchoolIds | None, _NONE_IF_EMPTY] = Field(None, alias=f"{LTI}/claim/lis")
    grades: Annotated[_Grades | None, _NONE_IF_EMPTY] = Field(None, alias=f"{LTI}-ags/claim/endpoint")
    roster: Annotated[_Roster | None, _NONE_IF_EMPTY] = Field(
        None, alias=f"{LTI}-nrps/claim/namesroleservice"
    )
    picking: Picking | None = Field(None, alias=f"{LTI}-dl/claim/deep_linking_settings")

    @property
    def is_picking(self) -> bool:
        return self.kind == "LtiDeepLinkingRequest"

    @property
    def assignment(self) -> str | None:
        named = (self.custom or {}).get(ASSIGNMENT_KEY)
        return str(named) if named else None

    @property
    def person(self) -> Person:
        details = self.model_dump(include={"roles", "name", "given_name", "family_name", "email"})
        student_id = self.school_ids and self.school_ids.person_sourcedid
        return Person.model_validate(details | {"user_id": self.subject, "lis_person_sourcedid": student_id})
