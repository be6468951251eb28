"""Reading, publishing and rejudging problems."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from warpgrade.http.parameters import (
    PREFIX,
    Archive,
    Confirmed,
    Cursor,
    Limit,
    Paged,
    Revision,
    TheService,
    Viewer,
    download,
    downloads,
)
from warpgrade.http.upload import OPENAPI_BODY
from warpgrade.problems.archive import pack
from warpgrade.service.course.mark_changes import MarkChange
from warpgrade.service.problems.catalogue import Answers, ProblemDetail, ProblemSummary, ProblemSwitches
from warpgrade.service.problems.checks import CheckView
from warpgrade.service.problems.history import FileChange, VersionView
from warpgrade.service.submissions.leaderboard import Leaderboard
from warpgrade.service.submissions.rejudges import Change, RejudgeView

router = APIRouter(prefix=PREFIX, tags=["problems"])


@router.get("/problems")
def list_problems(service: TheService, viewer: Viewer) -> list[ProblemSummary]:
    return service.catalogue.all(viewer)


@router.get("/problems/{slug}")
def get_problem(service: TheService, viewer: Viewer, slug: str) -> ProblemDetail:
    return service.catalogue.detail(viewer, slug)


@router.patch("/problems/{slug}")
def switch_problem(
    service: TheService, viewer: Viewer, slug: str, asked: ProblemSwitches, revision: Revision = None
) -> ProblemSummary:
    return service.catalogue.switch(viewer, slug, asked, revision)


@router.get("/problems/{slug}/versions")
def list_versions(service: TheService, viewer: Viewer, slug: str) -> list[VersionView]:
    return service.history.versions(viewer, slug)


@router.get("/problems/{slug}/versions/{version_id}/changes")
def compare_versions(
    service: TheService, viewer: Viewer, slug: str, version_id: str, against: str | None = None
) -> list[FileChange]:
    """From the version `against`, which is by default the live one."""
    return service.history.changes(viewer, slug, version_id, against)


@router.post("/problems/{slug}/versions/{version_id}/publish", status_code=204)
def publish_version(service: TheService, viewer: Viewer, slug: str, version_id: str) -> None:
    """Makes it the live version. No grade changes."""
    service.history.make_live(viewer, slug, version_id)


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
    archive: Archive,
    publish: Annotated[bool, Query(description="As soon as it passes its check.")] = True,
) -> CheckView:
    """Takes a zip of a problem's folder, and queues its check."""
    return service.checks.add_archive(viewer, slug, archive, publishes=publish)


@router.get("/drafts")
def list_drafts(
    service: TheService, viewer: Viewer, pager: Paged, problem: str | None = None, skip: Cursor = 0
) -> list[CheckView]:
    return pager.page_after(skip, service.checks.page(viewer, problem, skip, pager.to_fetch))


@router.get("/drafts/{draft_id}")
def get_draft(service: TheService, viewer: Viewer, draft_id: str) -> CheckView:
    return service.checks.get(viewer, draft_id)


@router.post("/drafts/{draft_id}/publish")
def publish_draft(
    service: TheService, viewer: Viewer, draft_id: str, confirmed: Confirmed = None
) -> CheckView:
    return service.checks.publish(viewer, draft_id, confirmed)


@router.post("/drafts/{draft_id}/cancel")
def cancel_draft(service: TheService, viewer: Viewer, draft_id: str) -> CheckView:
    """Stops its check. Its files are kept."""
    return service.checks.cancel(viewer, draft_id)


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


@router.get("/rejudges/{rejudge_id}/marks")
def list_moved_marks(service: TheService, viewer: Viewer, rejudge_id: str) -> list[MarkChange]:
    """The marks that its grades move, before and after."""
    return service.rejudges.marks(viewer, rejudge_id)


@router.post("/rejudges/{rejudge_id}/apply")
def apply_rejudge(
    service: TheService, viewer: Viewer, rejudge_id: str, confirmed: Confirmed = None
) -> RejudgeView:
    return service.rejudges.apply(viewer, rejudge_id, confirmed)


@router.delete("/rejudges/{rejudge_id}", status_code=204)
def discard_rejudge(service: TheService, viewer: Viewer, rejudge_id: str) -> None:
    service.rejudges.discard(viewer, rejudge_id)
