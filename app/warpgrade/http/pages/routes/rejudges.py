"""A rejudge: its preview, and applying or discarding it."""

from fastapi import APIRouter, Response

from warpgrade.http.pages.routes.authoring import problem_page
from warpgrade.http.pages.visit import PAGE_SIZE, Instructor, Staff

router = APIRouter(prefix="/course")


@router.post("/problems/{slug}/rejudges")
def start(visit: Instructor, slug: str) -> Response:
    def act() -> Response:
        rejudge = visit.service.rejudges.start(visit.user, slug, visit.text("assignment") or None)
        return visit.go(f"/course/rejudges/{rejudge.id}")

    return visit.attempt(act, lambda: problem_page(visit, slug))


@router.get("/rejudges/{rejudge_id}")
def rejudge_page(visit: Staff, rejudge_id: str, after: str | None = None) -> Response:
    rejudges = visit.service.rejudges
    rejudge, found = (
        rejudges.get(visit.user, rejudge_id),
        rejudges.changes(visit.user, rejudge_id, after, PAGE_SIZE + 1),
    )
    changes, more = visit.paged(found, "after", lambda one: one.submission)
    return visit.page("course/rejudge.html", rejudge=rejudge, changes=changes, more=more)


@router.post("/rejudges/{rejudge_id}/apply")
def apply(visit: Instructor, rejudge_id: str) -> Response:
    def act() -> Response:
        visit.service.rejudges.apply(visit.user, rejudge_id)
        return visit.go(
            f"/course/rejudges/{rejudge_id}", "The new grades count now. The earlier ones are kept."
        )

    return visit.attempt(act, lambda: rejudge_page(visit, rejudge_id))


@router.post("/rejudges/{rejudge_id}/discard")
def discard(visit: Instructor, rejudge_id: str) -> Response:
    problem = visit.service.rejudges.get(visit.user, rejudge_id).problem
    visit.service.rejudges.discard(visit.user, rejudge_id)
    return visit.go(f"/course/problems/{problem}", "The rejudge is discarded. No grade changed.")
