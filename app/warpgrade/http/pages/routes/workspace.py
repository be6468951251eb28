"""The list of problems, and the page on which one is read and written."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from warpgrade.errors import NotFoundError
from warpgrade.grading.findings.codes import Rejected
from warpgrade.grading.reading.files import Files, read_files
from warpgrade.http.pages.visit import PAGE_SIZE, Member, Visit
from warpgrade.service.course.assignments import AssignmentView
from warpgrade.service.models import MAX_ID
from warpgrade.service.problems.catalogue import ProblemDetail
from warpgrade.service.submissions.reading import MAX_SHOWN_KIB, Filter, SubmissionDetail
from warpgrade.service.submissions.stakes import next_change, stakes_of
from warpgrade.store.tables import now

router = APIRouter()

Tab = Literal["statement", "background", "history", "drafts", "walkthrough", "leaderboard"]
WITHDRAWN = "This problem is no longer open to you: it is neither set in an assignment nor open for practice."


class View(BaseModel):
    tab: Tab = "statement"
    submission: str | None = None  # whose result is shown; by default, the user's latest
    assignment: str | None = None  # chosen, where several are open
    # The editor starts from the user's draft, unless one of these names something else.
    starter: bool = False
    load: bool = False  # the submission's code
    draft: int | None = Field(None, ge=1, le=MAX_ID)


@router.get("/")
def home(visit: Member) -> Response:
    problems = visit.service.catalogue.in_order(visit.user)
    assignments = sorted(visit.service.assignments.all(visit.user), key=lambda one: not one.mine.is_open)
    return visit.page("home.html", problems={one.slug: one for one in problems}, assignments=assignments)


def _reading(visit: Visit, problem: ProblemDetail, tab: Tab) -> dict[str, Any]:
    service, user, slug = visit.service, visit.user, problem.slug
    if tab == "history":
        history = service.submissions.page(user, Filter(slug, user.name), PAGE_SIZE)
        return {"history": history, "history_effects": service.submissions.effects(history)}
    if tab == "drafts":
        return {"drafts": service.workspace_drafts.all(user, slug)}
    if tab == "walkthrough":
        return {"answers": service.catalogue.answers(user, slug) if problem.has_answers else None}
    if tab == "leaderboard":
        return {
            "boards": service.leaderboards.of(user, slug) if problem.leaderboard or user.is_staff else None
        }
    return {}


def _results(visit: Visit, slug: str, view: View) -> tuple[SubmissionDetail | None, SubmissionDetail | None]:
    """The submission that is shown, and the user's last Submit."""
    submissions, user = visit.service.submissions, visit.user

    def latest(wanted: Filter) -> SubmissionDetail | None:
        return next((submissions.detail(user, one.id) for one in submissions.page(user, wanted, 1)), None)

    shown = submissions.detail(user, view.submission) if view.submission else latest(Filter(slug, user.name))
    if shown and shown.problem != slug:
        raise NotFoundError("That submission is for another problem.")
    return shown, latest(Filter(slug, user.name, mode="full")) if shown else None


def _editing(
    visit: Visit, slug: str, view: View, starter: str, shown: SubmissionDetail | None
) -> dict[str, Any]:
    service, user = visit.service, visit.user
    draft = service.workspace_drafts.current(user, slug)
    files = shown and service.submissions.files(user, shown.id)
    graded = files.as_text if files else None
    if visit.refusal:
        source = visit.text("source")
    elif view.starter:
        source = starter
    elif view.draft:
        source = service.workspace_drafts.get(user, slug, view.draft).text
    else:
        source = draft.text if draft and not (view.load and graded) else graded or starter
    if files and files.sent and _holds(source, files):
        graded = source
    return {"source": source, "draft": draft, "graded": graded, "starter": starter}


def _holds(source: str, files: Files) -> bool:
    """In whatever order and folder."""
    try:
        return read_files(source.encode(errors="replace"), MAX_SHOWN_KIB).as_text == files.as_text
    except Rejected:
        return False


def _stakes(
    visit: Visit, problem: str, assignments: list[AssignmentView], *wishes: str | None
) -> dict[str, Any]:
    at = now()
    open_now = {one.slug: one for one in assignments if one.mine.is_open and not visit.user.is_staff}
    changes_at = next_change(assignments, at)
    return {
        "choices": [(one, stakes_of(one, problem, at)) for one in open_now.values()],
        "chosen": next((slug for slug in (*wishes, *open_now) if slug in open_now), None),
        "changes_in": changes_at and (changes_at - at).total_seconds(),  # the browser's clock may be wrong
    }


@router.get("/problems/{slug}")
def problem_page(visit: Member, slug: str, view: Annotated[View, Query()]) -> Response:
    service, user = visit.service, visit.user
    try:
        problem = service.catalogue.detail(user, slug)
    except NotFoundError:
        return _withdrawn_page(visit, slug, view)
    shown, last_submit = _results(visit, slug, view)
    assignments = service.assignments.all(user, slug)
    return visit.page(
        "problem.html",
        slug=slug,
        view=view,
        problem=problem,
        submission=shown,
        last_submit=last_submit,
        effects=service.submissions.effects([one for one in (shown, last_submit) if one]),
        assignments=assignments,
        **_editing(visit, slug, view, problem.starter, shown),
        **_stakes(visit, slug, assignments, view.assignment, last_submit.assignment if last_submit else None),
        **_reading(visit, problem, view.tab),
    )


def _withdrawn_page(visit: Visit, slug: str, view: View) -> Response:
    """A student keeps their code and their results when a problem is taken away."""
    shown, last_submit = _results(visit, slug, view)
    drafts = visit.service.workspace_drafts.all(visit.user, slug)
    if not (shown or drafts):
        if "x-page-user" in visit.request.headers or visit.refusal:  # so its page had been open
            raise NotFoundError(WITHDRAWN)
        visit.service.catalogue.detail(visit.user, slug)  # raises, and names the problems that there are
    return visit.page(
        "problem_withdrawn.html",
        slug=slug,
        view=view,
        reason=WITHDRAWN,
        drafts=drafts,
        submission=shown,
        last_submit=last_submit,
        effects=visit.service.submissions.effects([one for one in (shown, last_submit) if one]),
        **_editing(visit, slug, view, "", shown),
    )
