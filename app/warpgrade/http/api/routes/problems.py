"""Reading, publishing and rejudging problems."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from warpgrade.http.parameters import PREFIX, Limit, Paged, TheService, Upload, Viewer, download, downloads
from warpgrade.http.upload import OPENAPI_BODY
from warpgrade.problems.archive import pack
from warpgrade.service.catalogue import Answers, ProblemDetail, ProblemSummary, ProblemSwitches
from warpgrade.service.drafts import DraftView
from warpgrade.service.leaderboard import Leaderboard
from warpgrade.service.rejudges import Change, RejudgeView

router = APIRouter(prefix=PREFIX, tags=["problems"])


@router.get("/problems")
def list_problems(service: TheService, viewer: Viewer) -> list[ProblemSummary]:
    return service.catalogue.all(viewer)


@router.get("/problems/{slug}")
def get_problem(service: TheService, viewer: Viewer, slug: str) -> ProblemDetail:
    return service.catalogue.detail(viewer, slug)


@router.patch("/problems/{slug}")
def switch_problem(service: TheService, viewer: Viewer, slug: str, asked: ProblemSwitches) -> ProblemSummary:
    return service.catalogue.switch(viewer, slug, asked)


@router.get("/problems/{slug}/answers")
def get_answers(service: TheService, viewer: Viewer, slug: str) -> Answers:
    """The walkthrough and the reference kernel, once they are released."""
    return service.catalogue.answers(viewer, slug)


@router.get("/problems/{slug}/archive", **downloads("zip"))
def get_archive(
    service: TheService,
    viewer: Viewer,
    slug: str,
    whole: Annotated[bool, Query(description="With the answers; for staff only.")] = False,
) -> Response:
    """A copy that grades at home."""
    files = service.catalogue.files(viewer, slug, whole=whole)
    return download(pack(slug, files), slug, "zip")


@router.get("/problems/{slug}/leaderboards")
def get_leaderboards(service: TheService, viewer: Viewer, slug: str) -> list[Leaderboard]:
    return service.leaderboards.of(viewer, slug)


@router.post("/problems/{slug}/drafts", status_code=202, openapi_extra=OPENAPI_BODY)
def upload_problem(
    service: TheService,
    viewer: Viewer,
    slug: str,
    archive: Upload,
    publish: Annotated[bool, Query(description="As soon as it passes its check.")] = True,
) -> DraftView:
    """Takes a zip of a problem's folder, and queues its check."""
    return service.drafts.add_archive(viewer, slug, archive, publishes=publish)


@router.get("/drafts")
def list_drafts(service: TheService, viewer: Viewer, limit: Limit = 50) -> list[DraftView]:
    return service.drafts.recent(viewer, limit)


@router.get("/drafts/{draft_id}")
def get_draft(service: TheService, viewer: Viewer, draft_id: str) -> DraftView:
    return service.drafts.get(viewer, draft_id)


@router.post("/drafts/{draft_id}/publish")
def publish_draft(service: TheService, viewer: Viewer, draft_id: str) -> DraftView:
    return service.drafts.publish(viewer, draft_id)


@router.post("/problems/{slug}/rejudges", status_code=202)
def start_rejudge(
    service: TheService, viewer: Viewer, slug: str, assignment: str | None = None
) -> RejudgeView:
    """Grades the full submissions again on the current version. No grade changes until it is applied."""
    return service.rejudges.start(viewer, slug, assignment)


@router.get("/rejudges")
def list_rejudges(service: TheService, viewer: Viewer, limit: Limit = 20) -> list[RejudgeView]:
    return service.rejudges.recent(viewer, limit)


@router.get("/rejudges/{rejudge_id}")
def get_rejudge(service: TheService, viewer: Viewer, rejudge_id: str) -> RejudgeView:
    return service.rejudges.get(viewer, rejudge_id)


@router.get("/rejudges/{rejudge_id}/changes")
def list_changes(
    service: TheService, viewer: Viewer, pager: Paged, rejudge_id: str, after: str | None = None
) -> list[Change]:
    found = service.rejudges.changes(viewer, rejudge_id, after, pager.to_fetch)
    return pager.page(found, "after", lambda last: last.submission)


@router.post("/rejudges/{rejudge_id}/apply")
def apply_rejudge(service: TheService, viewer: Viewer, rejudge_id: str) -> RejudgeView:
    return service.rejudges.apply(viewer, rejudge_id)


@router.delete("/rejudges/{rejudge_id}", status_code=204)
def discard_rejudge(service: TheService, viewer: Viewer, rejudge_id: str) -> None:
    service.rejudges.discard(viewer, rejudge_id)
