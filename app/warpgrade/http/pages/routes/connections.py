"""The staff's page on a course's ties to an LMS: its roster, and the marks that are pending or refused."""

from fastapi import APIRouter, Response

from warpgrade.http.pages.visit import Instructor, Staff, Visit
from warpgrade.http.parameters import Id

router = APIRouter(prefix="/course/lms")


def _page(visit: Visit, code: str | None = None) -> Response:
    connections = visit.service.connections
    return visit.page(
        "course/lms.html",
        connections=connections.all(visit.user),
        has_platform=connections.has_platform(),
        code=code,
    )


def _back(visit: Visit, notice: str) -> Response:
    return visit.go(visit.url_for("connections.list_page"), notice)


@router.get("")
def list_page(visit: Staff) -> Response:
    return _page(visit)


@router.post("/code")
def make_code(visit: Instructor) -> Response:
    return _page(visit, visit.service.connections.make_code(visit.user))


@router.post("/{connection_id}/sync")
def sync(visit: Staff, connection_id: Id) -> Response:
    resends_all = bool(visit.text("resends_all"))
    visit.service.connections.hurry(visit.user, connection_id, resends_all=resends_all)
    which = "every mark is sent again" if resends_all else "unsent marks are tried again"
    return _back(visit, f"In a moment the roster is read, and {which}.")


@router.post("/{connection_id}/columns/{column_id}/forget")
def forget_column(visit: Instructor, connection_id: Id, column_id: Id) -> Response:
    visit.service.connections.forget_column(visit.user, connection_id, column_id)
    return _back(visit, "The column is forgotten. If the LMS still has it, it comes back.")


@router.post("/{connection_id}/disconnect")
def disconnect(visit: Instructor, connection_id: Id) -> Response:
    visit.service.connections.disconnect(visit.user, connection_id)
    return _back(visit, "The course is disconnected.")
