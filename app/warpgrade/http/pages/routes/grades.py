"""What staff read: the gradebook and its exports, the class's mistakes, and the queue."""

import math
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BeforeValidator

from warpgrade.errors import UsageError
from warpgrade.http.body_limits import UPLOAD_BYTES
from warpgrade.http.pages.forms import long_form
from warpgrade.http.pages.number_fields import with_decimal_point
from warpgrade.http.pages.visit import PAGE_SIZE, Staff, Visit
from warpgrade.http.parameters import Cursor, OutOf, download
from warpgrade.platforms.tables import some_of
from warpgrade.service.submissions.insights import STUCK_AFTER

router = APIRouter(prefix="/course")

_TypedOutOf = Annotated[OutOf, BeforeValidator(with_decimal_point)]


@router.get("/gradebook")
def gradebook_page(
    visit: Staff, assignment: str = "", after: Cursor = 0, search: str = "", sort: str = ""
) -> Response:
    gradebook, sort = visit.service.gradebook, sort or "login"
    found = gradebook.page(visit.user, assignment or None, after, PAGE_SIZE + 1, search, sort)
    rows, more = visit.paged(found, "after", lambda one: one.user_id)
    assignments = visit.service.assignments.all(visit.user)
    return visit.page(
        "course/gradebook.html",
        rows=rows,
        more=more and visit.url_for("grades.gradebook_page") + more,
        search=search,
        sort=sort,
        assignments=assignments,
        unsettled=gradebook.unsettled(visit.user, assignment or None),
        held_up=visit.service.connections.held_up(visit.user),
        chosen=next((one for one in assignments if one.slug == assignment), None),
    )


@router.get("/gradebook/export")
def export(
    visit: Staff,
    assignment: str = "",
    form: Annotated[Literal["csv", "canvas"], Query(alias="format")] = "csv",
    points: OutOf = None,
) -> Response:
    def act() -> Response:
        data = visit.service.gradebook.export(visit.user, assignment or None, form, points)
        return download(data, f"grades-{assignment or 'all'}", "csv")

    return visit.attempt(act, lambda: gradebook_page(visit, assignment))


def _platform_page(visit: Visit, template: str, assignment: str, **context: object) -> Response:
    return visit.page(
        template,
        assignment=assignment,
        assignments=visit.service.assignments.all(visit.user),
        unsettled=visit.service.gradebook.unsettled(visit.user, assignment or None),
        **context,
    )


@router.get("/gradebook/canvas")
def canvas_page(visit: Staff, assignment: str = "", points: _TypedOutOf = None) -> Response:
    def act() -> Response:
        warnings = visit.service.gradebook.canvas_warnings(visit.user, assignment or None, points)
        return _platform_page(visit, "course/canvas.html", assignment, warnings=warnings, points=points)

    return visit.attempt(act, lambda: gradebook_page(visit, assignment))


@router.get("/gradebook/moodle")
def moodle_page(visit: Staff, assignment: str = "") -> Response:
    return _platform_page(visit, "course/moodle.html", assignment)


@router.post("/gradebook/moodle", dependencies=[long_form(UPLOAD_BYTES)])
def fill_worksheet(visit: Staff, assignment: str = "") -> Response:
    assignment = visit.text("assignment") or assignment

    def act() -> Response:
        filled = visit.service.gradebook.fill_worksheet(visit.user, assignment, visit.required_upload())
        gaps = [f"No student here fits {some_of(filled.unmatched)}."] * bool(filled.unmatched)
        gaps += [f"The worksheet has no row for the mark of {some_of(filled.missing)}."] * bool(
            filled.missing
        )
        if gaps and not visit.text("skips_unmatched"):
            raise UsageError(
                " ".join([*gaps, "To go on without them, tick the box and choose the file again."])
            )
        return download(filled.data, f"worksheet-{assignment}", "csv")

    return visit.attempt(act, lambda: moodle_page(visit, assignment))


@router.get("/class")
def class_page(
    visit: Staff, problem: str = "", assignment: str = "", skip_mistakes: Cursor = 0, skip_stuck: Cursor = 0
) -> Response:
    service, scope = visit.service, (visit.user, problem or None, assignment or None, PAGE_SIZE + 1)
    mistakes, more_mistakes = visit.paged(
        service.insights.mistakes(*scope, skip_mistakes, math.inf if problem else PAGE_SIZE),
        "skip_mistakes",
        lambda _: skip_mistakes + PAGE_SIZE,
    )
    stuck, more_stuck = visit.paged(
        service.insights.stuck(*scope, skip_stuck), "skip_stuck", lambda _: skip_stuck + PAGE_SIZE
    )
    return visit.page(
        "course/class.html",
        mistakes=mistakes,
        more_mistakes=more_mistakes,
        stuck=stuck,
        more_stuck=more_stuck,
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
    return visit.page("course/queue.html", status=visit.deployment.fleet.status(visit.user.course_id))
