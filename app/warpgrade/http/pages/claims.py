"""What an OpenID Connect provider's claims prove of a user."""

from collections.abc import Mapping, Sequence
from typing import Any

from warpgrade.errors import ForbiddenError
from warpgrade.service.identity.identities import Identity
from warpgrade.service.models import made_one_line
from warpgrade.settings import Settings

Claims = Mapping[str, Any]

_VERIFICATIONS = ("email_verified", "xms_edov")  # the second is Entra's


def subject_of(id_token: Claims) -> str:
    return f"{id_token['iss']} {id_token['sub']}"


def is_thin(id_token: Claims, settings: Settings) -> bool:
    """Okta's has the address, and leaves it to the userinfo endpoint to say whether that is verified."""
    wanted = filter(None, ("email", settings.oidc_login_claim))
    return not all(_text([id_token], name) for name in wanted) or not _verdicts(id_token)


def identity_of(id_token: Claims, userinfo: Claims, settings: Settings) -> Identity:
    both = (id_token, userinfo)
    email = _text(both, "email")
    if not all(_verdicts(id_token) + _verdicts(userinfo)):
        raise ForbiddenError("The sign-in provider gave no verified email address. Have it verified there.")
    # A verdict on another address says nothing of this one.
    about_it = [claims for claims in both if _address(claims) in ("", (email or "").lower())]
    if not (settings.oidc_trusts_email or any(map(_verdicts, about_it))):
        email = None
    login = _login(both, settings)
    if not (email or login):
        name = settings.oidc_login_claim
        lack = f", and no login of this school as `{name}`" if name else ""
        raise ForbiddenError(
            f"The sign-in provider gave no verified email address{lack}. Tell your instructor."
        )
    return Identity(subject_of(id_token), email, login, _text(both, "name"))


def _address(claims: Claims) -> str:
    return (_text([claims], "email") or "").lower()


def _login(both: Sequence[Claims], settings: Settings) -> str | None:
    login = _text(both, settings.oidc_login_claim) if settings.oidc_login_claim else None
    # A guest's is assigned by another organisation.
    if login and "@" in login and login.rpartition("@")[2].lower() not in settings.oidc_domains:
        return None
    return login


def _verdicts(claims: Claims) -> list[bool]:
    """Some providers send these as text."""
    return [
        str(claims[name]).lower() in ("true", "1") for name in _VERIFICATIONS if claims.get(name) is not None
    ]


def _text(sources: Sequence[Claims], name: str) -> str | None:
    values = (claims.get(name) for claims in sources)
    texts = (made_one_line(value.strip()) for value in values if isinstance(value, str))
    return next(filter(None, texts), None)
