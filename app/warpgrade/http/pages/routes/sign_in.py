"""Signing in and out, and invitation and reset links."""

import re

from fastapi import APIRouter, Response

from warpgrade.errors import UsageError
from warpgrade.http.pages import cookies
from warpgrade.http.pages.visit import Anyone, Visit
from warpgrade.http.parameters import Address
from warpgrade.service.identity.passwords import MIN_CHARS
from warpgrade.store.tables import User

router = APIRouter()


def local_path(text: str) -> str:
    """Where to go after signing in. Browsers read `//host`, and `/\\host`, as another site."""
    return text if re.fullmatch(r"/(?![/\\])[!-~]{0,500}", text) else "/"


def admit(visit: Visit, user: User, destination: str) -> Response:
    if visit.signed_in:
        visit.service.credentials.revoke(visit.user, visit.caller.token.id)
    response = visit.go(local_path(destination))
    cookies.set_session(response, visit.service.settings, visit.service.credentials.open_session(user))
    return response


def new_password(visit: Visit) -> str:
    if visit.text("password") != visit.text("repeated"):
        raise UsageError("The two passwords differ.")
    return visit.text("password")


@router.get("/sign-in")
def sign_in_page(visit: Anyone) -> Response:
    destination = local_path(visit.text("next") or visit.request.query_params.get("next", "/"))
    return visit.page(
        "sign_in.html", destination=destination, has_provider=bool(visit.request.app.state.provider)
    )


@router.post("/sign-in")
def sign_in(visit: Anyone, address: Address) -> Response:
    def act() -> Response:
        user = visit.service.passwords.check(visit.text("name"), visit.text("password"), address)
        return admit(visit, user, visit.text("next"))

    return visit.attempt(act, lambda: sign_in_page(visit))


@router.post("/sign-out")
def sign_out(visit: Anyone) -> Response:
    if visit.signed_in:
        visit.service.credentials.revoke(visit.user, visit.caller.token.id)
    response = visit.go(visit.url_for("sign_in.sign_in_page"), "You are signed out.")
    cookies.set_session(response, visit.service.settings, None)
    return response


@router.get("/join/{secret}")
def join_page(visit: Anyone, secret: str) -> Response:
    """Only the form uses the link up, since mail scanners open links."""
    return visit.page("join.html", invited=visit.service.passwords.invited(secret), min_chars=MIN_CHARS)


@router.post("/join/{secret}")
def join(visit: Anyone, secret: str) -> Response:
    def act() -> Response:
        user = visit.service.passwords.redeem(secret, new_password(visit))
        if visit.signed_in and visit.user.id == user.id:  # that session has just been revoked
            visit.signed_in = None
        return admit(visit, user, visit.url_for("workspace.home"))

    return visit.attempt(act, lambda: join_page(visit, secret))
