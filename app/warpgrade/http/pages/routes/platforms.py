"""An administrator's pages for the LMSs that may launch us, and for our keys."""

from fastapi import APIRouter, Response

from warpgrade.http.pages.confirming import attempt_confirmed
from warpgrade.http.pages.visit import Administrator, Visit
from warpgrade.http.parameters import Id, site_url
from warpgrade.lti.answers import Addresses
from warpgrade.service.lms.platforms import NewPlatform, PlatformChoices

router = APIRouter(prefix="/lms")


def _list(visit: Visit, secret: str | None = None) -> Response:
    lms = visit.deployment.lms
    return visit.page(
        "lti/platforms.html",
        platforms=lms.platforms.all(visit.caller),
        keys=lms.keys.all(visit.caller),
        ours=Addresses.under(site_url(visit.request)),
        secret=secret,
    )


def _back(visit: Visit, notice: str) -> Response:
    return visit.go(visit.url_for("platforms.list_page"), notice)


def _asked(visit: Visit) -> NewPlatform:
    return visit.asked(NewPlatform, deployments=visit.text("deployments").replace(",", " ").split())


@router.get("")
def list_page(visit: Administrator) -> Response:
    return _list(visit)


@router.post("/invitations")
def invite(visit: Administrator) -> Response:
    return visit.attempt(
        lambda: _list(
            visit, visit.deployment.lms.platforms.invite(visit.caller, visit.asked(PlatformChoices))
        ),
        lambda: _list(visit),
    )


@router.post("/keys")
def rotate(visit: Administrator) -> Response:
    def act() -> Response:
        replaces_all = bool(visit.text("replaces_all"))
        visit.deployment.lms.keys.rotate(visit.caller, replaces_all=replaces_all, expected=visit.version)
        return _back(visit, "Every key is replaced." if replaces_all else "The next key signs from now on.")

    return visit.attempt(act, lambda: _list(visit))


@router.post("/platforms")
def add(visit: Administrator) -> Response:
    def act() -> Response:
        added = visit.deployment.lms.platforms.add(visit.caller, _asked(visit))
        return _back(visit, f"{added.title} is registered.")

    return visit.attempt(act, lambda: _list(visit))


@router.get("/platforms/{platform_id}")
def platform_page(visit: Administrator, platform_id: Id) -> Response:
    return visit.page(
        "lti/platform.html", platform=visit.deployment.lms.platforms.get(visit.caller, platform_id)
    )


@router.post("/platforms/{platform_id}")
def change(visit: Administrator, platform_id: Id) -> Response:
    def act() -> Response:
        visit.deployment.lms.platforms.change(visit.caller, platform_id, _asked(visit), visit.version)
        return _back(visit, "Saved.")

    return visit.attempt(act, lambda: platform_page(visit, platform_id))


@router.post("/platforms/{platform_id}/remove")
def remove(visit: Administrator, platform_id: Id) -> Response:
    def act(confirmed: str) -> Response:
        visit.deployment.lms.platforms.remove(visit.caller, platform_id, confirmed)
        return _back(visit, "The platform is removed.")

    return attempt_confirmed(visit, act, lambda: platform_page(visit, platform_id))
