"""Submissions: their list, one with its report and its changes, and its live events."""

from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from warpgrade.errors import NotFoundError
from warpgrade.http.events import events_of
from warpgrade.http.pages import listings
from warpgrade.http.pages.visit import PAGE_SIZE, Member
from warpgrade.http.parameters import download
from warpgrade.http.upload import download_kind
from warpgrade.service.submissions.reading import Filter, SubmissionDetail

router = APIRouter(prefix="/submissions")


@router.get("")
def list_page(
    visit: Member, problem: str = "", user: str = "", assignment: str = "", before: str = ""
) -> Response:
    service, wanted = visit.service, Filter(problem or None, user or None, assignment or None, before or None)
    found, more = visit.paged(
        service.submissions.page(visit.user, wanted, PAGE_SIZE + 1), "before", lambda one: one.id
    )
    return visit.page(
        "submissions.html",
        submissions=found,
        effects=service.submissions.effects(found),
        more=more,
        titles={one.slug: one.title for one in service.catalogue.all(visit.user)},
        assignments=service.assignments.all(visit.user),
    )


@router.get("/{submission_id}")
def submission_page(visit: Member, submission_id: str, against: str = "") -> Response:
    """By default a Submit is compared with the Submit before it, and anything else with whatever came before."""
    submissions, viewer = visit.service.submissions, visit.user
    shown = submissions.detail(viewer, submission_id)
    wanted = Filter(shown.problem, shown.user, before=shown.id)
    earlier = submissions.page(viewer, wanted, PAGE_SIZE)
    alike = submissions.page(viewer, replace(wanted, mode="full"), 1) if shown.mode == "full" else earlier[:1]
    earlier += [one for one in alike if one.id not in {other.id for other in earlier}]
    against = against or next((one.id for one in alike), "")
    files, before = submissions.files(viewer, shown.id), against and submissions.files(viewer, against)
    return visit.page(
        "submission.html",
        submission=shown,
        effects=submissions.effects([shown]),
        files=listings.listed(files.texts) if files else [],
        comments=visit.service.comments.on(viewer, shown.id),
        earlier=earlier,
        page_size=PAGE_SIZE,
        against=against,
        changes=listings.compare_files(before.texts, files.texts) if before and files else None,
        hidden_cases=visit.service.history.hidden_cases(viewer, shown.report)
        if viewer.is_staff and shown.report
        else {},
        grades=submissions.grades(viewer, shown.id),
        adjustment=visit.service.adjustments.last_about(viewer, shown.id) if viewer.is_staff else None,
    )


def _named(visit: Member, submission_id: str) -> SubmissionDetail:
    return visit.service.submissions.detail(visit.user, submission_id)


@router.get("/{submission_id}/events", response_class=EventSourceResponse)
async def events(
    visit: Member,
    submission: Annotated[SubmissionDetail, Depends(_named)],
    last_event_id: Annotated[int, Header(ge=0)] = 0,
) -> AsyncIterator[ServerSentEvent]:
    async for event in events_of(visit.service, submission, last_event_id):
        yield event


@router.get("/{submission_id}/source")
def source(visit: Member, submission_id: str) -> Response:
    data = visit.service.submissions.source(visit.user, submission_id)
    return download(data, submission_id, download_kind(data))


@router.get("/{submission_id}/chart.png")
def chart(visit: Member, submission_id: str, dark: bool = False) -> Response:
    from warpgrade.display.chart import chart_png  # matplotlib is large, and few ask for it

    report = visit.service.submissions.detail(visit.user, submission_id).report
    if not (report and report.profile and report.profile.points):
        raise NotFoundError("Only a right kernel's profile on a real GPU has a chart.")
    image = chart_png(report.profile, report.timing.device, dark)
    return Response(image, media_type="image/png", headers={"Cache-Control": "private, max-age=86400"})
