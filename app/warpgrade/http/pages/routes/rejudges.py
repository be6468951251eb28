"""A rejudge: its preview, and applying or discarding it."""

from fastapi import APIRouter, Response

from warpgrade.http.pages.confirming import attempt_confirmed
from warpgrade.http.pages.routes.authoring import problem_page
from warpgrade.http.pages.visit import PAGE_SIZE, Instructor, Staff
from warpgrade.service.confirmation import confirmation_of

router = APIRouter(prefix="/course")


@router.post("/problems/{slug}/rejudges")
def start(visit: Instructor, slug: str) -> Response:
    def act() -> Response:
        rejudge = visit.service.rejudges.start(visit.user, slug, visit.text("assignment") or None)
        return visit.go(visit.url_for("rejudges.rejudge_page", rejudge_id=rejudge.id))

    return visit.attempt(act, lambda: problem_page(visit, slug))


@router.get("/rejudges/{rejudge_id}")
def rejudge_page(visit: Staff, rejudge_id: str, after: str | None = None) -> Response:
    rejudges = visit.service.rejudges
    rejudge, found = (
        rejudges.get(visit.user, rejudge_id),
        rejudges.changes(visit.user, rejudge_id, after, PAGE_SIZE + 1),
    )
    changes, more = visit.paged(found, "after", lambda one: one.submission)
    marks = rejudges.marks(visit.user, rejudge_id) if rejudge.status in ("ready", "applied") else []
    return visit.page(
        "course/rejudge.html",
        rejudge=rejudge,
        changes=changes,
        more=more,
        marks=marks,
        confirmation=confirmation_of([], [one for one in marks if one.is_lowered]),
    )


@router.post("/rejudges/{rejudge_id}/apply")
def apply(visit: Instructor, rejudge_id: str) -> Response:
    def act(confirmed: str) -> Response:
        visit.service.rejudges.apply(visit.user, rejudge_id, confirmed)
        return visit.go(
            visit.url_for("rejudges.rejudge_page", rejudge_id=rejudge_id),
            "The new grades count now. The earlier ones are kept.",
        )

    return attempt_confirmed(visit, act, lambda: rejudge_page(visit, rejudge_id))


@router.post("/rejudges/{rejudge_id}/discard")
def discard(visit: Instructor, rejudge_id: str) -> Response:
    def act() -> Response:
        slug = visit.service.rejudges.get(visit.user, rejudge_id).problem
        visit.service.rejudges.discard(visit.user, rejudge_id)
        return visit.go(
            visit.url_for("authoring.problem_page", slug=slug), "The rejudge is discarded. No grade changed."
        )

    return visit.attempt(act, lambda: rejudge_page(visit, rejudge_id))
