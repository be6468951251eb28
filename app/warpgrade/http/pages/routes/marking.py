"""Staff go through the class's work, one sheet after another, and release the marks."""

from collections import Counter

from fastapi import APIRouter, Response
from pydantic import TypeAdapter, ValidationError

from warpgrade.errors import UsageError
from warpgrade.http.pages import listings
from warpgrade.http.pages.confirming import attempt_confirmed
from warpgrade.http.pages.routes.handing_in import markdown_of
from warpgrade.http.pages.visit import PAGE_SIZE, Instructor, Staff, Visit
from warpgrade.http.parameters import Cursor, Id
from warpgrade.service.course.terms import Criterion, Points
from warpgrade.service.marking.sheets import Marking, Sheet

router = APIRouter(prefix="/course/assignments/{slug}")

_SCORE = TypeAdapter[float](Points)
_MOST_LISTED = 10  # submissions on one sheet; the others are a link away


@router.get("/marking")
def class_page(visit: Staff, slug: str, section: str = "", skip: Cursor = 0) -> Response:
    service = visit.service
    everyone = service.turns.rows(visit.user, slug, section)
    rows, more = visit.paged(everyone[skip : skip + PAGE_SIZE + 1], "skip", lambda _: skip + PAGE_SIZE)
    return visit.page(
        "course/marking.html",
        assignment=service.assignments.get(visit.user, slug),
        rows=rows,
        more=more and visit.url_for("marking.class_page", slug=slug) + more,
        states=Counter(row.by_hand.state for row in everyone),
        waiting=sum(row.by_hand.needs_marking for row in everyone),
        sections=service.users.sections(visit.user),
        chosen_section=section,
    )


def _go_on(visit: Visit, slug: str, after: int | None, notice: str = "") -> Response:
    section = visit.text("section")
    if user_id := visit.service.turns.take_next(visit.user, slug, after, section):
        return visit.go(
            visit.url_for("marking.sheet_page", slug=slug, user_id=user_id, section=section), notice
        )
    notice = f"{notice} No other work waits for a marker.".strip()
    return visit.go(visit.url_for("marking.class_page", slug=slug, section=section), notice)


@router.post("/turns")
def start(visit: Staff, slug: str) -> Response:
    return visit.attempt(lambda: _go_on(visit, slug, None), lambda: class_page(visit, slug))


@router.get("/sheets/{user_id}")
def sheet_page(visit: Staff, slug: str, user_id: Id, section: str = "") -> Response:
    service, viewer = visit.service, visit.user
    sheet, listed = service.sheets.get(viewer, slug, user_id), {}
    for submission_id in [mark.submission for mark in sheet.progress.marks if mark.submission][:_MOST_LISTED]:
        files = service.submissions.files(viewer, submission_id)
        shown = listings.listed(files.texts) if files else []
        listed[submission_id] = service.submissions.detail(viewer, submission_id), shown
    return visit.page(
        "course/sheet.html",
        assignment=service.assignments.get(viewer, slug),
        sheet=sheet,
        listed=listed,
        markdown=markdown_of(visit, sheet),
        chosen_section=section or visit.text("section"),
    )


def _score_sent(visit: Visit, criterion: Criterion) -> float | None:
    try:
        return _SCORE.validate_python(text) if (text := visit.decimal(f"score-{criterion.name}")) else None
    except ValidationError:
        raise UsageError(f"“{criterion.title}” must be a number from 0 to {criterion.points:g}.") from None


def _saved(sheet: Sheet) -> str:
    """With the sum, in which a slip of the hand shows."""
    part, total = sheet.progress.by_hand, ""
    if part and part.scores:
        given = round(sum(part.scores.values()), 2)
        late = f" ({part.earned:g} after lateness)" if part.earned != given else ""
        total = f" with {given:g} of {part.points:g} points{late}"
    rest = ", and is not complete" if part and part.needs_marking else ""
    return f"The mark of {sheet.user} is saved{total}{rest}."


@router.post("/sheets/{user_id}")
def mark(visit: Staff, slug: str, user_id: Id) -> Response:
    def act(confirmed: str) -> Response:
        if visit.text("then") == "skip":
            visit.service.sheets.get(visit.user, slug, user_id)
            return _go_on(visit, slug, user_id)
        rubric = visit.service.assignments.get(visit.user, slug).terms.rubric
        scores = {one.name: _score_sent(visit, one) for one in rubric if f"score-{one.name}" in visit.form}
        marking = visit.asked(Marking, scores=scores, feedback=visit.text("feedback"))
        sheet = visit.service.sheets.mark(visit.user, slug, user_id, marking, visit.version, confirmed)
        notice = _saved(sheet)
        if visit.text("then") == "next":
            return _go_on(visit, slug, user_id, notice)
        here = visit.url_for("marking.sheet_page", slug=slug, user_id=user_id, section=visit.text("section"))
        return visit.go(here, notice)

    return attempt_confirmed(visit, act, lambda: sheet_page(visit, slug, user_id))


@router.post("/marks-release")
def release(visit: Instructor, slug: str) -> Response:
    def act(confirmed: str) -> Response:
        is_released = not visit.text("withdraws")
        visit.service.turns.set_released(visit.user, slug, is_released, confirmed)
        notice = (
            "The marks and comments are released." if is_released else "Students no longer see the marks."
        )
        return visit.go(visit.url_for("marking.class_page", slug=slug), notice)

    return attempt_confirmed(visit, act, lambda: class_page(visit, slug))
