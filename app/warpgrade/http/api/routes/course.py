"""Assignments, adjustments, the gradebook, and what staff learn of the class."""

from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Response
from pydantic import BaseModel, Field

from warpgrade.http.api.long_json import LongJsonRoute
from warpgrade.http.parameters import (
    PREFIX,
    Confirmed,
    Cursor,
    OutOf,
    Paged,
    Revision,
    TheService,
    Upload,
    Viewer,
    download,
    downloads,
)
from warpgrade.http.upload import OPENAPI_BODY
from warpgrade.queue.fleet import QueueStatus
from warpgrade.service.course.adjustments import AdjustmentView, Extension, Override, Return
from warpgrade.service.course.assignments import AssignmentView
from warpgrade.service.course.gradebook import SORTS, GradebookRow
from warpgrade.service.course.terms import Terms
from warpgrade.service.models import Slug
from warpgrade.service.roles import require_staff
from warpgrade.service.submissions.insights import CommonMistake, StuckStudent

router = APIRouter(prefix=PREFIX, tags=["course"], route_class=LongJsonRoute)

_UNSETTLED = (
    "The marks that may still change: they wait for a grade, a time, a rejudge, a marker or a release."
)


class Worksheet(BaseModel):
    csv: str
    unmatched: list[str] = Field(description="The rows that fit no student.")
    missing: list[str] = Field(description="The students who have a mark and no row.")
    unsettled: int = Field(description=_UNSETTLED)


@router.get("/assignments")
def list_assignments(service: TheService, viewer: Viewer) -> list[AssignmentView]:
    return service.assignments.all(viewer)


@router.get("/assignments/{slug}")
def get_assignment(service: TheService, viewer: Viewer, slug: str) -> AssignmentView:
    return service.assignments.get(viewer, slug)


@router.put("/assignments/{slug}")
def put_assignment(
    service: TheService,
    viewer: Viewer,
    slug: Annotated[Slug, Path()],
    terms: Terms,
    revision: Revision = None,
    confirmed: Confirmed = None,
) -> AssignmentView:
    return service.assignments.put(viewer, slug, terms, expected=revision, confirmed=confirmed)


@router.delete("/assignments/{slug}", status_code=204)
def delete_assignment(service: TheService, viewer: Viewer, slug: str) -> None:
    service.assignments.delete(viewer, slug)


@router.post("/assignments/{slug}/extensions", status_code=201)
def extend(
    service: TheService, viewer: Viewer, slug: str, asked: Extension, confirmed: Confirmed = None
) -> AdjustmentView:
    return service.adjustments.extend(viewer, slug, asked, confirmed=confirmed)


@router.post("/assignments/{slug}/overrides", status_code=201)
def override(
    service: TheService, viewer: Viewer, slug: str, asked: Override, confirmed: Confirmed = None
) -> AdjustmentView:
    return service.adjustments.override(viewer, slug, asked, confirmed=confirmed)


@router.post("/submissions/{submission_id}/return", status_code=201)
def return_attempt(
    service: TheService, viewer: Viewer, submission_id: str, asked: Return, confirmed: Confirmed = None
) -> AdjustmentView:
    return service.adjustments.set_returned(viewer, submission_id, "return", asked, confirmed=confirmed)


@router.post("/submissions/{submission_id}/reinstate", status_code=201)
def reinstate(
    service: TheService, viewer: Viewer, submission_id: str, asked: Return, confirmed: Confirmed = None
) -> AdjustmentView:
    """Undoes a return."""
    return service.adjustments.set_returned(
        viewer, submission_id, "reinstatement", asked, confirmed=confirmed
    )


@router.get("/assignments/{slug}/adjustments")
def list_adjustments(
    service: TheService, viewer: Viewer, pager: Paged, slug: str, before: Cursor = 0
) -> list[AdjustmentView]:
    return pager.page(
        service.adjustments.page(viewer, slug, before, pager.to_fetch), "before", lambda last: last.id
    )


@router.post("/assignments/{slug}/moodle-worksheet", openapi_extra=OPENAPI_BODY)
def fill_worksheet(service: TheService, viewer: Viewer, slug: str, worksheet: Upload) -> Worksheet:
    """Takes the grading worksheet as Moodle gives it, and fills in the grades and feedback."""
    filled = service.gradebook.fill_worksheet(viewer, slug, worksheet)
    return Worksheet(
        csv=filled.data.decode(),
        unmatched=filled.unmatched,
        missing=filled.missing,
        unsettled=service.gradebook.unsettled(viewer, slug),
    )


@router.get("/gradebook")
def get_gradebook(
    service: TheService,
    viewer: Viewer,
    pager: Paged,
    assignment: str | None = None,
    after: Cursor = 0,
    search: str = "",
    sort: Annotated[str, Query(description=f"By {SORTS}.")] = "",
) -> list[GradebookRow]:
    found = service.gradebook.page(viewer, assignment, after, pager.to_fetch, search, sort)
    return pager.page(found, "after", lambda last: last.user_id)


@router.get("/gradebook/export", **downloads("csv"))
def export_gradebook(
    service: TheService,
    viewer: Viewer,
    assignment: str | None = None,
    form: Annotated[Literal["csv", "canvas"], Query(alias="format")] = "csv",
    points: OutOf = None,
) -> Response:
    """The header `Unsettled-Marks` counts the marks that may still change."""
    unsettled = service.gradebook.unsettled(viewer, assignment)  # first, so that none settles unseen
    response = download(
        service.gradebook.export(viewer, assignment, form, points), f"grades-{assignment or 'all'}", "csv"
    )
    response.headers["Unsettled-Marks"] = str(unsettled)
    return response


@router.get("/gradebook/canvas-warnings")
def list_canvas_warnings(
    service: TheService, viewer: Viewer, assignment: str | None = None, points: OutOf = None
) -> list[str]:
    """What Canvas will do with the export that its sender may not expect."""
    return service.gradebook.canvas_warnings(viewer, assignment, points)


@router.get("/class/mistakes")
def list_mistakes(
    service: TheService,
    viewer: Viewer,
    pager: Paged,
    problem: str | None = None,
    assignment: str | None = None,
    skip: Cursor = 0,
) -> list[CommonMistake]:
    return pager.page_after(
        skip, service.insights.mistakes(viewer, problem, assignment, pager.to_fetch, skip)
    )


@router.get("/class/stuck")
def list_stuck(
    service: TheService,
    viewer: Viewer,
    pager: Paged,
    problem: str | None = None,
    assignment: str | None = None,
    skip: Cursor = 0,
) -> list[StuckStudent]:
    return pager.page_after(skip, service.insights.stuck(viewer, problem, assignment, pager.to_fetch, skip))


@router.get("/class/sources", **downloads("zip"))
def get_sources(
    service: TheService,
    viewer: Viewer,
    problem: str | None = None,
    assignment: str | None = None,
    latest: bool = False,
) -> Response:
    return download(
        service.insights.sources(viewer, problem, assignment, latest_only=latest), "sources", "zip"
    )


@router.get("/queue")
def get_queue(service: TheService, viewer: Viewer) -> QueueStatus:
    require_staff(viewer)
    return service.deployment.fleet.status(viewer.course_id)
