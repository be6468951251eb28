"""A user's own password, tokens and name on leaderboards."""

from fastapi import APIRouter, Response

from warpgrade.http.pages.routes.sign_in import new_password
from warpgrade.http.pages.visit import Member, SignedIn, Visit
from warpgrade.http.parameters import Address, Id, site_url
from warpgrade.service.identity.credentials import NewToken
from warpgrade.service.identity.passwords import MIN_CHARS
from warpgrade.service.staleness import version_of

router = APIRouter(prefix="/account")


def _page(visit: Visit, new_token: str | None = None) -> Response:
    return visit.page(
        "account.html",
        tokens=visit.deployment.credentials.tokens(visit.caller),
        new_token=new_token,
        alias=visit.user_if_any and visit.service.leaderboards.alias(visit.user),
        site=site_url(visit.request),
        min_chars=MIN_CHARS,
    )


def _back(visit: Visit, notice: str) -> Response:
    return visit.go(visit.url_for("account.account_page"), notice)


@router.get("")
def account_page(visit: SignedIn) -> Response:
    return _page(visit)


@router.post("/password")
def change_password(visit: SignedIn, address: Address) -> Response:
    def act() -> Response:
        visit.deployment.passwords.change(visit.caller, visit.text("old"), new_password(visit), address)
        return _back(visit, "Your password is changed, and your other browsers are signed out.")

    return visit.attempt(act, lambda: _page(visit))


@router.post("/name")
def show_name(visit: Member) -> Response:
    visit.service.users.show_name(visit.user, bool(visit.text("shows_name")))
    return _back(visit, "Saved.")


@router.post("/tokens")
def create_token(visit: SignedIn) -> Response:
    return visit.attempt(
        lambda: _page(visit, visit.deployment.credentials.create(visit.caller, visit.asked(NewToken)).token),
        lambda: _page(visit),
    )


@router.post("/tokens/{token_id}/revoke")
def revoke_token(visit: SignedIn, token_id: Id) -> Response:
    # SQLite gives a deleted row's number to the next, so an old page's number may be another token's.
    if visit.version and visit.version not in map(
        version_of, visit.deployment.credentials.tokens(visit.caller)
    ):
        return _back(visit, "That token was revoked before.")
    visit.deployment.credentials.revoke(visit.caller, token_id)
    return _back(visit, "The token is revoked.")
