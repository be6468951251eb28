"""Two cookies: `session` says who is signed in, and the signed `browser` holds the forms' token and a notice.

A launch from an LMS has a third while it lasts.
"""

import hmac
import secrets
from datetime import timedelta

from fastapi import Request, Response

from warpgrade.errors import ForbiddenError
from warpgrade.service.identity.credentials import LIFETIMES
from warpgrade.service.lms import passes
from warpgrade.settings import Settings


def is_secure(settings: Settings) -> bool:
    return (settings.public_url or "").startswith("https://")


def name_of(kind: str, settings: Settings) -> str:
    # The prefix keeps a neighbouring subdomain from planting a cookie of its own.
    return f"{'__Host-' * is_secure(settings)}warpgrade_{kind}"


def name_of_launch(nonce: str, settings: Settings) -> str:
    """Each has its own, since several may be under way."""
    return name_of(f"launch_{nonce[:12]}", settings)


def set_session(response: Response, settings: Settings, secret: str | None) -> None:
    _set(response, settings, name_of("session", settings), secret, LIFETIMES["session"])


def set_launch(response: Response, settings: Settings, nonce: str, proof: str | None) -> None:
    _set(response, settings, name_of_launch(nonce, settings), proof, passes.LIFETIME)


def _set(response: Response, settings: Settings, name: str, secret: str | None, lifetime: timedelta) -> None:
    response.set_cookie(
        name,
        secret or "",
        max_age=int(lifetime.total_seconds()) if secret else 0,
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
