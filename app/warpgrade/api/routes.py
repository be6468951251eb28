"""The routes under /api/v1. They validate and delegate."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel

from warpgrade.api.upload import OPENAPI_BODY, read_upload
from warpgrade.problems.folder import Problem
from warpgrade.report import GradeMode, Mode
from warpgrade.service import Service
from warpgrade.store.submissions import SubmissionDetail, SubmissionSummary
from warpgrade.store.tables import User

MAX_WAIT_SECONDS = 300
_NOT_YET_GRADED: dict[int | str, dict[str, Any]] = {
    202: {"model": SubmissionDetail, "description": "Stored, and not yet graded"}
}

router = APIRouter(prefix="/api/v1")


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def _signed_in(service: TheService, credentials: Credentials) -> User:
    if credentials and (user := service.users.by_token(credentials.credentials)):
        return user
    detail = (
        "The token is not known here." if credentials else "Send the header `Authorization: Bearer TOKEN`."
    )
    raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


Viewer = Annotated[User, Depends(_signed_in)]
Wait = Annotated[
    float,
    Query(
        ge=0,
        allow_inf_nan=False,
        description=f"Seconds to wait for the grade; {MAX_WAIT_SECONDS} at most count.",
    ),
]


class ProblemSummary(BaseModel):
    slug: str
    title: str
    version: str

    @classmethod
    def of(cls, problem: Problem) -> "ProblemSummary":
        return cls(slug=problem.slug, title=problem.spec.title, version=problem.version)


class ProblemDetail(ProblemSummary):
    statement: str
    starter: str


@router.get("/problems")
def list_problems(service: TheService, viewer: Viewer) -> list[ProblemSummary]:
    return [ProblemSummary.of(problem) for problem in service.problems.all()]


@router.get("/problems/{slug}")
def get_problem(service: TheService, viewer: Viewer, slug: str) -> ProblemDetail:
    problem = service.problems.current(slug)
    texts = {"statement": problem.files["statement.md"], "starter": problem.files["starter.py"]}
    return ProblemDetail(**ProblemSummary.of(problem).model_dump(), **texts)


@router.post("/problems/{slug}/submissions", openapi_extra=OPENAPI_BODY, responses=_NOT_YET_GRADED)
async def submit(
    service: TheService,
    viewer: Viewer,
    request: Request,
    response: Response,
    slug: str,
    mode: GradeMode = "full",
    wait: Wait = 0,
) -> SubmissionDetail:
    return await _accept(service, viewer, request, response, slug, mode, wait)


@router.post("/problems/{slug}/profiles", openapi_extra=OPENAPI_BODY, responses=_NOT_YET_GRADED)
async def profile(
    service: TheService, viewer: Viewer, request: Request, response: Response, slug: str, wait: Wait = 0
) -> SubmissionDetail:
    """A submission whose mode is `profile`. It waits behind every grade."""
    return await _accept(service, viewer, request, response, slug, "profile", wait)


async def _accept(
    service: Service, viewer: User, request: Request, response: Response, slug: str, mode: Mode, wait: float
) -> SubmissionDetail:
    submission_id = await run_in_threadpool(service.submit, viewer, slug, await read_upload(request), mode)
    submission = await _after_waiting(service, viewer, submission_id, wait)
    response.status_code = 200 if submission.status == "done" else 202
    response.headers["Location"] = f"{router.prefix}/submissions/{submission_id}"
    return submission


@router.get("/submissions")
def list_submissions(
    service: TheService,
    viewer: Viewer,
    request: Request,
    response: Response,
    problem: str | None = None,
    before: Annotated[str | None, Query(description="The last id of the previous page.")] = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> list[SubmissionSummary]:
    found = service.submissions.page(viewer, problem, before, limit + 1)
    if len(found) > limit:
        following = request.url.include_query_params(before=found[limit - 1].id)
        response.headers["Link"] = f'<{following.path}?{following.query}>; rel="next"'
    return found[:limit]


@router.get("/submissions/{submission_id}")
async def get_submission(
    service: TheService, viewer: Viewer, submission_id: str, wait: Wait = 0
) -> SubmissionDetail:
    submission = await run_in_threadpool(service.submissions.detail, viewer, submission_id)
    if submission.status == "done" or not wait:
        return submission
    return await _after_waiting(service, viewer, submission_id, wait)


@router.get("/submissions/{submission_id}/events", response_class=StreamingResponse)
def stream_events(
    service: TheService, viewer: Viewer, submission_id: str, last_event_id: Annotated[int, Header(ge=0)] = 0
) -> StreamingResponse:
    service.submissions.detail(viewer, submission_id)

    async def lines() -> AsyncIterator[str]:
        async with contextlib.aclosing(service.follow(submission_id, last_event_id)) as events:
            async for event in events:
                yield f"id: {event.number}\nevent: {event.kind}\ndata: {json.dumps(event.data)}\n\n"

    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(lines(), media_type="text/event-stream", headers=headers)


async def _after_waiting(
    service: Service, viewer: User, submission_id: str, seconds: float
) -> SubmissionDetail:
    if seconds:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, MAX_WAIT_SECONDS)):
                async for _ in service.follow(submission_id):
                    pass
    return await run_in_threadpool(service.submissions.detail, viewer, submission_id)
