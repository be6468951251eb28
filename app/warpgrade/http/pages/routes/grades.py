"""What staff read: the gradebook and its exports, the class's mistakes, and the queue."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from warpgrade.errors import UsageError
from warpgrade.http.pages.visit import PAGE_SIZE, Staff
from warpgrade.http.parameters import Cursor, download
from warpgrade.service.insights import STUCK_AFTER

router = APIRouter(prefix="/course")

_NAMED_ROWS = 10


@router.get("/gradebook")
def gradebook_page(visit: Staff, assignment: str = "", after: Cursor = 0) -> Response:
    found = visit.service.gradebook.page(visit.user, assignment or None, after, PAGE_SIZE + 1)
    rows, more = visit.paged(found, "after", lambda one: one.user_id)
    assignments = visit.service.assignments.all(visit.user)
    return visit.page(
        "course/gradebook.html",
        rows=rows,
        more=more and f"/course/gradebook{more}",
        assignments=assignments,
        unsettled=visit.service.gradebook.unsettled(visit.user, assignment or None),
        chosen=next((one for one in assignments if one.slug == assignment), None),
    )


@router.get("/gradebook/export")
def export(
    visit: Staff,
    assignment: str = "",
    form: Annotated[Literal["csv", "canvas"], Query(alias="format")] = "csv",
) -> Response:
    def act() -> Response:
        data = visit.service.gradebook.export(visit.user, assignment or None, form)
        return download(data, f"grades-{assignment or 'all'}", "csv")

    return visit.attempt(act, lambda: gradebook_page(visit, assignment))


@router.post("/gradebook/moodle")
def fill_worksheet(visit: Staff, assignment: str) -> Response:
    def act() -> Response:
        filled, unmatched = visit.service.gradebook.fill_worksheet(
            visit.user, assignment, visit.required_upload()
        )
        if unmatched and not visit.text("skips_unmatched"):
            more = f" and {len(unmatched) - _NAMED_ROWS} more" if len(unmatched) > _NAMED_ROWS else ""
            raise UsageError(f"No student here fits {', '.join(unmatched[:_NAMED_ROWS])}{more}.")
        return download(filled, f"worksheet-{assignment}", "csv")

    return visit.attempt(act, lambda: gradebook_page(visit, assignment))


@router.get("/class")
def class_page(visit: Staff, problem: str = "", assignment: str = "") -> Response:
    service, scope = visit.service, (visit.user, problem or None, assignment or None, PAGE_SIZE)
    return visit.page(
        "course/class.html",
        mistakes=service.insights.mistakes(*scope),
        stuck=service.insights.stuck(*scope),
        stuck_after=STUCK_AFTER,
        titles={one.slug: one.title for one in service.catalogue.all(visit.user)},
        assignments=service.assignments.all(visit.user),
    )


@router.get("/class/sources")
def sources(visit: Staff, problem: str = "", assignment: str = "", latest: bool = False) -> Response:
    data = visit.service.insights.sources(visit.user, problem or None, assignment or None, latest_only=latest)
    return download(data, "sources", "zip")


@router.get("/queue")
def queue_page(visit: Staff) -> Response:
    return visit.page("course/queue.html", status=visit.service.fleet.status())
