"""Signing in and out, and invitation and reset links."""

import re

from fastapi import APIRouter, Response

from warpgrade.errors import UsageError
from warpgrade.http.pages import cookies
from warpgrade.http.pages.visit import Anyone, Visit
from warpgrade.http.parameters import Address
from warpgrade.service.identity.passwords import MIN_CHARS
from warpgrade.store.tables import Account

router = APIRouter()


def local_path(text: str) -> str:
    """Where to go after signing in. Browsers read `//host`, and `/\\host`, as another site."""
    return text if re.fullmatch(r"/(?![/\\])[!-~]{0,500}", text) else "/"


def _landing(visit: Visit) -> str:
    """Only somebody with several courses is asked which."""
    if len(current := visit.caller.current) == 1:
        return visit.url_in(current[0].course, "workspace.home")
    return visit.url_in(None, "courses.list_page")


def admit(
    visit: Visit, account: Account, destination: str, notice: str | None = None, *, is_chosen: bool = False
) -> Response:
    """Unless it `is_chosen`, the root is wherever the account usually starts."""
    if visit.signed_in:
        visit.deployment.credentials.revoke(visit.caller, visit.caller.token.id)
    secret = visit.deployment.credentials.open_session(account)
    visit.signed_in = visit.deployment.credentials.identify(secret, "session")
    path = local_path(destination)
    response = visit.go(_landing(visit) if path == "/" and not is_chosen else path, notice)
    cookies.set_session(response, visit.deployment.settings, secret)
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
        account = visit.deployment.passwords.check(visit.text("name"), visit.text("password"), address)
        return admit(visit, account, visit.text("next"))

    return visit.attempt(act, lambda: sign_in_page(visit))


@router.post("/sign-out")
def sign_out(visit: Anyone) -> Response:
    if visit.signed_in:
        visit.deployment.credentials.revoke(visit.caller, visit.caller.token.id)
    response = visit.go(visit.url_for("sign_in.sign_in_page"), "You are signed out.")
    cookies.set_session(response, visit.deployment.settings, None)
    return response


@router.get("/join/{secret}")
def join_page(visit: Anyone, secret: str) -> Response:
    """Only the form uses the link up, since mail scanners open links."""
    return visit.page("join.html", invited=visit.deployment.passwords.invited(secret), min_chars=MIN_CHARS)


@router.post("/join/{secret}")
def join(visit: Anyone, secret: str) -> Response:
    def act() -> Response:
        account = visit.deployment.passwords.redeem(secret, new_password(visit))
        if visit.signed_in and visit.caller.account.id == account.id:  # that session has just been revoked
            visit.signed_in = None
        return admit(visit, account, "/")

    return visit.attempt(act, lambda: join_page(visit, secret))
