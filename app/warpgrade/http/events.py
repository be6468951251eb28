"""Waiting for a grade, in silence or as server-sent events."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from fastapi.concurrency import run_in_threadpool
from fastapi.sse import ServerSentEvent

from warpgrade.http.parameters import MAX_WAIT_SECONDS
from warpgrade.service.facade import CourseService
from warpgrade.service.submissions.reading import SubmissionDetail
from warpgrade.store.database import OUTAGES
from warpgrade.store.tables import User


async def after_waiting(
    service: CourseService, viewer: User, submission: SubmissionDetail, seconds: float
) -> SubmissionDetail:
    if submission.status == "done" or not seconds:
        return submission
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(min(seconds, MAX_WAIT_SECONDS)):
            await service.deployment.waiting.until_done(submission.id)
    with contextlib.suppress(*OUTAGES):  # it is stored, which an error would hide
        submission = await run_in_threadpool(service.submissions.detail, viewer, submission.id)
    return submission


async def events_of(
    service: CourseService, submission: SubmissionDetail, after: int
) -> AsyncIterator[ServerSentEvent]:
    """Find the submission in a dependency: once a stream has begun, it is too late to refuse."""
    async with contextlib.aclosing(service.deployment.following.follow(submission.id, after)) as stream:
        async for news in stream:
            yield ServerSentEvent(
                event=news.kind, data=news.data, id=str(news.number) if news.number else None
            )
