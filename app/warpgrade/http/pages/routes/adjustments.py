"""One student's extension, overridden score or returned attempt."""

from fastapi import APIRouter, Response

from warpgrade.errors import ConflictError, UsageError
from warpgrade.http.pages.confirming import attempt_confirmed
from warpgrade.http.pages.routes.assignments import assignment_page
from warpgrade.http.pages.routes.submissions import submission_page
from warpgrade.http.pages.time_fields import time_sent
from warpgrade.http.pages.visit import Staff, Visit
from warpgrade.service.course.adjustments import Extension, Override, Return, ReturnKind
from warpgrade.service.models import Asked

router = APIRouter()


class _Seen(Asked):
    form_version: int | None = None


def _seen(visit: Visit) -> int | None:
    return visit.asked(_Seen).form_version


def _require_in_force(visit: Visit, slug: str, login: str, kind: str, problem: str | None = None) -> None:
    in_force = visit.service.adjustments.in_force(visit.user, slug, login)
    if not any((one.kind, one.problem) == (kind, problem) for one in in_force):
        raise ConflictError(f"{login} has no {kind}{f' for {problem}' if problem else ''} to withdraw.")


@router.post("/course/assignments/{slug}/extensions")
def extend(visit: Staff, slug: str) -> Response:
    def act(confirmed: str) -> Response:
        terms = visit.service.assignments.get(visit.user, slug).terms
        if visit.text("withdraws"):
            extension = visit.asked(Extension, due_at=None, extra_attempts=0)
            _require_in_force(visit, slug, extension.user, "extension")
        elif due_at := time_sent(visit, "due_at", "Due", terms.time_zone):
            extension = visit.asked(Extension, due_at=due_at)
        elif not (extension := visit.asked(Extension)).extra_attempts:
            raise UsageError("Fill in “Due”, or give extra attempts. To end an extension, press Withdraw.")
        entry = visit.service.adjustments.extend(visit.user, slug, extension, _seen(visit), confirmed)
        due_at = visit.service.adjustments.due_time_of(visit.user, slug, entry.user)
        extra = entry.extra_attempts or 0
        attempts = f", with {extra} extra attempt{'s' * (extra > 1)}" if extra else ""
        return visit.go(
            visit.url_for("assignments.assignment_page", slug=slug),
            f"For {entry.user}, it is now due {terms.local(due_at)}{attempts}.",
        )

    return attempt_confirmed(visit, act, lambda: assignment_page(visit, slug))


@router.post("/course/assignments/{slug}/overrides")
def override(visit: Staff, slug: str) -> Response:
    def act(confirmed: str) -> Response:
        if visit.text("withdraws"):
            asked = visit.asked(Override, score=None)
            _require_in_force(visit, slug, asked.user, "override", asked.problem)
        else:
            asked = visit.asked(Override, score=visit.decimal("score"))
        entry = visit.service.adjustments.override(visit.user, slug, asked, _seen(visit), confirmed)
        score = "as it was graded" if entry.score is None else f"{entry.score:g}"
        return visit.go(
            visit.url_for("assignments.assignment_page", slug=slug),
            f"The mark of {entry.user} for {entry.problem} is now {score}.",
        )

    return attempt_confirmed(visit, act, lambda: assignment_page(visit, slug))


def _set_returned(visit: Visit, submission_id: str, kind: ReturnKind, notice: str) -> Response:
    def act(confirmed: str) -> Response:
        why = visit.asked(Return)
        visit.service.adjustments.set_returned(visit.user, submission_id, kind, why, _seen(visit), confirmed)
        return visit.go(visit.url_for("submissions.submission_page", submission_id=submission_id), notice)

    return attempt_confirmed(visit, act, lambda: submission_page(visit, submission_id))


@router.post("/submissions/{submission_id}/return")
def return_attempt(visit: Staff, submission_id: str) -> Response:
    notice = "The attempt is returned: it costs none, and earns no score."
    return _set_returned(visit, submission_id, "return", notice)


@router.post("/submissions/{submission_id}/reinstate")
def reinstate(visit: Staff, submission_id: str) -> Response:
    return _set_returned(visit, submission_id, "reinstatement", "The return is undone.")
