"""Sending work, and reading its grades."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent

from warpgrade.grading.basics import MAX_SEED
from warpgrade.http.events import after_waiting, events_of
from warpgrade.http.parameters import PREFIX, Paged, TheCaller, TheService, Viewer, Wait, download
from warpgrade.http.upload import OPENAPI_SUBMISSION, download_kind, read_submission
from warpgrade.report import GradeMode
from warpgrade.service.facade import CourseService
from warpgrade.service.identity.caller import Caller
from warpgrade.service.submissions.intake import Arrival
from warpgrade.service.submissions.reading import Filter, GradeView, SubmissionDetail, SubmissionSummary

router = APIRouter(prefix=PREFIX, tags=["submissions"])

_NOT_YET_GRADED: dict[int | str, dict[str, Any]] = {
    202: {"model": SubmissionDetail, "description": "Stored, and not yet graded"}
}
_FILE_OR_ZIP: dict[int | str, dict[str, Any]] = {
    200: {"content": {"application/octet-stream": {}, "application/zip": {}}}
}
Seed = Annotated[int | None, Query(ge=0, le=MAX_SEED, description="For staff only.")]
Key = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=200,
        description="A repeat with the same key answers with the first submission.",
    ),
]


@router.post("/problems/{slug}/submissions", openapi_extra=OPENAPI_SUBMISSION, responses=_NOT_YET_GRADED)
async def submit(
    service: TheService,
    caller: TheCaller,
    request: Request,
    response: Response,
    slug: str,
    mode: GradeMode = "full",
    wait: Wait = 0,
    assignment: Annotated[
        str | None, Query(description="Needed only if two open ones hold the problem.")
    ] = None,
    seed: Seed = None,
    idempotency_key: Key = None,
) -> SubmissionDetail:
    source, name = await read_submission(request)
    return await _accept(
        service, caller, response, Arrival(slug, source, mode, name, assignment, seed, idempotency_key), wait
    )


@router.post("/problems/{slug}/profiles", openapi_extra=OPENAPI_SUBMISSION, responses=_NOT_YET_GRADED)
async def profile(
    service: TheService,
    caller: TheCaller,
    request: Request,
    response: Response,
    slug: str,
    wait: Wait = 0,
    seed: Seed = None,
    idempotency_key: Key = None,
) -> SubmissionDetail:
    """A submission whose mode is `profile`. It waits behind every grade."""
    source, name = await read_submission(request)
    return await _accept(
        service, caller, response, Arrival(slug, source, "profile", name, None, seed, idempotency_key), wait
    )


async def _accept(
    service: CourseService, caller: Caller, response: Response, arrival: Arrival, wait: float
) -> SubmissionDetail:
    stored = await run_in_threadpool(service.intake.submit, caller, arrival)
    submission = await after_waiting(service, caller.user, stored, wait)
    response.status_code = 200 if submission.status == "done" else 202
    query = "" if service.course.is_first else f"?course={service.course.slug}"
    response.headers["Location"] = f"{PREFIX}/submissions/{submission.id}{query}"
    return submission


@router.get("/submissions")
def list_submissions(
    service: TheService,
    viewer: Viewer,
    pager: Paged,
    problem: str | None = None,
    user: str | None = None,
    assignment: str | None = None,
    before: Annotated[str | None, Query(description="The last id of the previous page.")] = None,
) -> list[SubmissionSummary]:
    found = service.submissions.page(viewer, Filter(problem, user, assignment, before), pager.to_fetch)
    return pager.page(found, "before", lambda last: last.id)


def _named(service: TheService, viewer: Viewer, submission_id: str) -> SubmissionDetail:
    return service.submissions.detail(viewer, submission_id)


Named = Annotated[SubmissionDetail, Depends(_named)]


@router.get("/submissions/{submission_id}")
async def get_submission(
    service: TheService, viewer: Viewer, submission_id: str, wait: Wait = 0
) -> SubmissionDetail:
    submission = await run_in_threadpool(service.submissions.detail, viewer, submission_id)
    return await after_waiting(service, viewer, submission, wait)


@router.get("/submissions/{submission_id}/events", response_class=EventSourceResponse)
async def stream_events(
    service: TheService, submission: Named, last_event_id: Annotated[int, Header(ge=0)] = 0
) -> AsyncIterator[ServerSentEvent]:
    async for event in events_of(service, submission, last_event_id):
        yield event


@router.get("/submissions/{submission_id}/source", response_class=Response, responses=_FILE_OR_ZIP)
def get_source(service: TheService, viewer: Viewer, submission_id: str) -> Response:
    """Several files come as a zip."""
    source = service.submissions.source(viewer, submission_id)
    return download(source, submission_id, download_kind(source))


@router.get("/submissions/{submission_id}/grades")
def list_grades(service: TheService, viewer: Viewer, submission_id: str) -> list[GradeView]:
    """A rejudge adds one. The last counts."""
    return service.submissions.grades(viewer, submission_id)
