"""The list of problems, and the page on which one is read, written and run."""

import hashlib
import secrets
from typing import Any, Literal, cast, get_args

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from warpgrade.errors import NotFoundError, UsageError
from warpgrade.grading.findings.codes import Rejected
from warpgrade.grading.reading.source import read_source
from warpgrade.http.events import after_waiting
from warpgrade.http.pages.visit import PAGE_SIZE, Member, Visit
from warpgrade.report import Mode
from warpgrade.service.catalogue import ProblemDetail
from warpgrade.service.intake import Arrival
from warpgrade.service.submissions import MAX_SHOWN_KIB, Filter, SubmissionDetail

router = APIRouter()

Tab = Literal["statement", "background", "history", "walkthrough", "leaderboard"]
_WAIT_WITHOUT_SCRIPTS_SECONDS = 20


@router.get("/")
def home(visit: Member) -> Response:
    problems = visit.service.catalogue.in_order(visit.user)
    assignments = sorted(visit.service.assignments.all(visit.user), key=lambda one: not one.mine.is_open)
    return visit.page("home.html", problems={one.slug: one for one in problems}, assignments=assignments)


def _reading(visit: Visit, problem: ProblemDetail, tab: Tab) -> dict[str, Any]:
    service, user = visit.service, visit.user
    if tab == "history":
        return {"history": service.submissions.page(user, Filter(problem.slug, user.name), PAGE_SIZE)}
    if tab == "walkthrough":
        return {"answers": service.catalogue.answers(user, problem.slug) if problem.has_answers else None}
    if tab == "leaderboard":
        return {"boards": service.leaderboards.of(user, problem.slug)}
    return {}


@router.get("/problems/{slug}")
def problem_page(
    visit: Member, slug: str, tab: Tab = "statement", submission: str | None = None, starter: bool = False
) -> Response:
    """Shows the named submission, or else the user's latest."""
    service, user = visit.service, visit.user
    problem = service.catalogue.detail(user, slug)
    latest = [] if submission or starter else service.submissions.page(user, Filter(slug, user.name), 1)
    shown_id = submission or next((one.id for one in latest), None)
    shown = service.submissions.detail(user, shown_id) if shown_id else None
    if shown and shown.problem != slug:
        raise NotFoundError("That submission is for another problem.")
    return visit.page(
        "problem.html",
        problem=problem,
        tab=tab,
        submission=shown,
        source=shown and service.submissions.text(user, shown.id),
        assignments=service.assignments.all(user, slug),
        key=secrets.token_hex(16),
        **_reading(visit, problem, tab),
    )


def _arrival(visit: Visit, slug: str) -> Arrival:
    if (mode := visit.text("mode")) not in get_args(Mode):
        raise UsageError("The mode must be sample, full or profile.")
    source, name = visit.upload() or (visit.text("source").encode(errors="surrogatepass"), None)
    assignment = visit.text("assignment") if mode == "full" else ""
    # A second click, or a retry after a lost answer, must not cost a second attempt.
    same = hashlib.sha256(repr((visit.text("key"), slug, mode, assignment)).encode() + source).hexdigest()
    return Arrival(
        slug, source, cast(Mode, mode), name, assignment or None, None, same if visit.text("key") else None
    )


@router.post("/problems/{slug}")
async def submit(visit: Member, slug: str) -> Response:
    def store() -> SubmissionDetail:
        return visit.service.intake.submit(visit.caller, _arrival(visit, slug))

    if "text/html" not in visit.request.headers.get("accept", ""):
        return JSONResponse({"id": (await run_in_threadpool(store)).id}, 202)
    try:
        stored = await run_in_threadpool(store)
    except UsageError as error:
        visit.refuse(error)
        return await run_in_threadpool(problem_page, visit, slug)
    await after_waiting(visit.service, visit.user, stored, _WAIT_WITHOUT_SCRIPTS_SECONDS)
    return visit.go(f"/problems/{slug}?submission={stored.id}#result")


@router.post("/source")
def read_file(visit: Member) -> dict[str, str]:
    """A file for the editor, read as the grader would: any encoding, or a notebook."""
    try:
        return {"text": read_source(visit.required_upload(), MAX_SHOWN_KIB).text}
    except Rejected as rejection:
        raise UsageError(rejection.finding.message) from None
