"""Waiting for a grade, in silence or as server-sent events."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator

from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from warpgrade.http.parameters import MAX_WAIT_SECONDS
from warpgrade.service.facade import Service
from warpgrade.service.submissions import SubmissionDetail
from warpgrade.store.database import OUTAGES
from warpgrade.store.tables import User


async def after_waiting(
    service: Service, viewer: User, submission: SubmissionDetail, seconds: float
) -> SubmissionDetail:
    if submission.status == "done" or not seconds:
        return submission
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(min(seconds, MAX_WAIT_SECONDS)):
            async for _ in service.following.follow(submission.id):
                pass
    with contextlib.suppress(*OUTAGES):  # it is stored, which an error would hide
        submission = await run_in_threadpool(service.submissions.detail, viewer, submission.id)
    return submission


def event_stream(service: Service, viewer: User, submission_id: str, after: int) -> StreamingResponse:
    submission = service.submissions.detail(viewer, submission_id)

    async def lines() -> AsyncIterator[str]:
        async with contextlib.aclosing(service.following.follow(submission.id, after)) as stream:
            async for news in stream:
                if news is None:
                    yield ": waiting\n\n"  # proxies close a silent connection
                else:
                    number = "" if news.number is None else f"id: {news.number}\n"
                    yield f"{number}event: {news.kind}\ndata: {json.dumps(news.data)}\n\n"

    return StreamingResponse(lines(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})
