"""The LMSs that may launch us, our keys, and what a course has yet to send there."""

from fastapi import APIRouter

from warpgrade.http.parameters import Deployment, Id, Revision, SignedIn, TheService, Viewer
from warpgrade.service.lms.connections import ConnectionView
from warpgrade.service.lms.keys import KeyView
from warpgrade.service.lms.platforms import NewPlatform, PlatformView

router = APIRouter(prefix="/api/v1/lms", tags=["lms"])


@router.get("/platforms")
def list_platforms(deployment: Deployment, caller: SignedIn) -> list[PlatformView]:
    return deployment.lms.platforms.all(caller)


@router.post("/platforms", status_code=201)
def add_platform(deployment: Deployment, caller: SignedIn, new: NewPlatform) -> PlatformView:
    return deployment.lms.platforms.add(caller, new)


@router.put("/platforms/{platform_id}")
def change_platform(
    deployment: Deployment, caller: SignedIn, platform_id: Id, new: NewPlatform, revision: Revision = None
) -> PlatformView:
    return deployment.lms.platforms.change(caller, platform_id, new, revision)


@router.post("/keys")
def rotate_keys(deployment: Deployment, caller: SignedIn, replaces_all: bool = False) -> list[KeyView]:
    """The next key signs from now on. After a leak, `replaces_all` withdraws every key that has been published."""
    deployment.lms.keys.rotate(caller, replaces_all=replaces_all)
    return deployment.lms.keys.all(caller)


@router.get("/connections")
def list_connections(service: TheService, viewer: Viewer) -> list[ConnectionView]:
    """The LMS's courses that are connected to this one, with the marks that are pending or refused."""
    return service.connections.all(viewer)
