"""Signs our messages, and checks that a launch is a platform's, is meant for us, and is of now."""

import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from joserfc import jwt
from joserfc.errors import InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet, RSAKey
from joserfc.jws import JWSRegistry
from pydantic import ValidationError

from warpgrade.errors import ForbiddenError
from warpgrade.lti.messages import Launch, first_fault, origin_of

ALGORITHM = "RS256"
AGAIN = "Go back to your course, and open the link again."
_CLOCK_SLACK_SECONDS = 60
_SIGNED_SECONDS = 300
_RULES = JWSRegistry(algorithms=[ALGORITHM], strict_check_header=False)
_FORGED = f"This launch could not be shown to come from your LMS. {AGAIN}"
_MISADDRESSED = "This launch was not meant for this server. Tell the administrator of your LMS."


class RefusedLaunchError(ForbiddenError):
    """The message is for the person, and the cause for the log."""

    def __init__(self, message: str, cause: str) -> None:
        super().__init__(message)
        self.cause = cause


@dataclass(frozen=True)
class Expected:
    issuer: str
    client_id: str
    deployments: Sequence[str]  # with none, any
    nonce: str
    site: str


def sign(key: RSAKey, claims: dict[str, Any]) -> str:
    """It is dated a little early, since some platforms allow for no difference between clocks."""
    at = int(time.time())
    times = {"iat": at - 5, "exp": at + _SIGNED_SECONDS, "jti": secrets.token_urlsafe(16)}
    return jwt.encode({"alg": ALGORITHM, "kid": key.kid}, claims | times, key)


def _claims(token: str, keys: Callable[[bool], KeySet]) -> dict[str, Any]:
    try:
        try:
            return jwt.decode(token, keys(False), registry=_RULES).claims
        except InvalidKeyIdError:  # the platform may have a new key
            return jwt.decode(token, keys(True), registry=_RULES).claims
    except (JoseError, ValueError, TypeError, RecursionError) as error:
        raise RefusedLaunchError(_FORGED, f"its signature does not hold: {error!r}") from None


def _leads_to(target: str | None, site: str) -> bool:
    try:
        return origin_of(target or "") == origin_of(site)
    except ValueError:
        return False


def _wrong_address(launch: Launch, expected: Expected) -> str | None:
    audience = [launch.audience] if isinstance(launch.audience, str) else launch.audience
    if launch.issuer != expected.issuer:
        return f"its issuer is {launch.issuer!r}, and not {expected.issuer!r}"
    if expected.client_id not in audience:
        return f"its audience is {audience!r}, and not {expected.client_id!r}"
    if (launch.party or len(audience) > 1) and launch.party != expected.client_id:
        return f"its authorised party is {launch.party!r}, and not {expected.client_id!r}"
    if expected.deployments and launch.deployment not in expected.deployments:
        return f"its deployment {launch.deployment!r} is not among those registered"
    if (launch.target or not launch.is_picking) and not _leads_to(launch.target, expected.site):
        return f"its target is {launch.target!r}, and this server is {expected.site!r}"
    return None


def verified(token: str, keys: Callable[[bool], KeySet], expected: Expected) -> Launch:
    """`keys` gives the platform's, and takes whether to fetch them afresh."""
    try:
        launch = Launch.model_validate(_claims(token, keys))
    except ValidationError as error:
        raise RefusedLaunchError(
            "Your LMS did not say all that a launch must, such as who you are and in which course. "
            "Open the link from inside a course, or tell the administrator of your LMS.",
            f"a claim is faulty: {first_fault(error)}",
        ) from None
    if cause := _wrong_address(launch, expected):
        raise RefusedLaunchError(_MISADDRESSED, cause)
    if (late := time.time() - launch.expires_at) > _CLOCK_SLACK_SECONDS:
        raise RefusedLaunchError(f"This launch has expired. {AGAIN}", f"it expired {late:.0f} s ago")
    if (early := launch.issued_at - time.time()) > _CLOCK_SLACK_SECONDS:
        raise RefusedLaunchError(
            "The clocks of your LMS and of this server disagree. Tell the administrator of your LMS.",
            f"it is dated {early:.0f} s ahead",
        )
    if launch.nonce != expected.nonce:
        raise RefusedLaunchError(_FORGED, "its nonce is not that of its state")
    return launch
