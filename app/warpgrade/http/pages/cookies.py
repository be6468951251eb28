"""Two cookies: `session` says who is signed in, and the signed `browser` holds the forms' token and a notice."""

import hmac
import secrets

from fastapi import Request, Response

from warpgrade.errors import ForbiddenError
from warpgrade.service.identity.credentials import LIFETIMES
from warpgrade.settings import Settings


def is_secure(settings: Settings) -> bool:
    return (settings.public_url or "").startswith("https://")


def name_of(kind: str, settings: Settings) -> str:
    # The prefix keeps a neighbouring subdomain from planting a cookie of its own.
    return f"{'__Host-' * is_secure(settings)}warpgrade_{kind}"


def set_session(response: Response, settings: Settings, secret: str | None) -> None:
    response.set_cookie(
        name_of("session", settings),
        secret or "",
        max_age=int(LIFETIMES["session"].total_seconds()) if secret else 0,
        secure=is_secure(settings),
        httponly=True,
        samesite="lax",
    )


def form_token(request: Request) -> str:
    """It outlasts a session, so that a page left open still works after a sign-in in another tab."""
    if "csrf" not in request.session:
        request.session["csrf"] = secrets.token_urlsafe(24)
    return str(request.session["csrf"])


def check_origin(request: Request, offered: str) -> None:
    if request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        raise ForbiddenError("This form was sent from another site, so nothing was done.")
    if not hmac.compare_digest(form_token(request).encode(), offered.encode(errors="replace")):
        raise ForbiddenError("This page is out of date, or cookies are blocked. Load it again, and retry.")
