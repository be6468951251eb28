"""Marking by hand: write-ups, sheets, comments on lines, and their release."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from warpgrade.http.api.long_json import LongJsonRoute
from warpgrade.http.parameters import (
    PREFIX,
    Confirmed,
    Cursor,
    Id,
    NamedUpload,
    Paged,
    TheService,
    Viewer,
    document_download,
    downloads,
)
from warpgrade.http.upload import OPENAPI_BODY
from warpgrade.service.course.assignments import AssignmentView
from warpgrade.service.marking.comments import CommentView, NewComment
from warpgrade.service.marking.sheets import Feedback, Marking, Sheet
from warpgrade.service.marking.turns import MarkingRow
from warpgrade.service.marking.write_ups import WriteUpView
from warpgrade.service.models import MAX_ID

router = APIRouter(prefix=PREFIX, tags=["marking"], route_class=LongJsonRoute)


@router.post("/assignments/{slug}/write-ups", status_code=201, openapi_extra=OPENAPI_BODY)
def hand_in(
    service: TheService, viewer: Viewer, slug: str, upload: NamedUpload, confirmed: Confirmed = None
) -> WriteUpView:
    """A PDF or Markdown, which takes the place of your earlier one."""
    return service.write_ups.hand_in(viewer, slug, *upload, confirmed)


@router.get("/write-ups/{write_up_id}", **downloads("pdf", "md"))
def get_write_up(service: TheService, viewer: Viewer, write_up_id: str) -> Response:
    return document_download(service.write_ups.document(viewer, write_up_id))


@router.get("/assignments/{slug}/feedback")
def get_feedback(service: TheService, viewer: Viewer, slug: str) -> Feedback:
    return service.sheets.own(viewer, slug)


@router.get("/assignments/{slug}/sheets")
def list_sheets(
    service: TheService, viewer: Viewer, pager: Paged, slug: str, section: str = "", skip: Cursor = 0
) -> list[MarkingRow]:
    return pager.page_after(skip, service.turns.rows(viewer, slug, section)[skip : skip + pager.to_fetch])


@router.get("/assignments/{slug}/sheets/{user_id}")
def get_sheet(service: TheService, viewer: Viewer, slug: str, user_id: Id) -> Sheet:
    return service.sheets.get(viewer, slug, user_id)


@router.patch("/assignments/{slug}/sheets/{user_id}")
def mark(
    service: TheService,
    viewer: Viewer,
    slug: str,
    user_id: Id,
    marking: Marking,
    revision: Annotated[
        str | None, Query(description="As you read it. Without it, you can only fill in what is empty.")
    ] = None,
    confirmed: Confirmed = None,
) -> Sheet:
    return service.sheets.mark(viewer, slug, user_id, marking, revision, confirmed)


@router.post("/assignments/{slug}/turns")
def take_turn(
    service: TheService,
    viewer: Viewer,
    slug: str,
    after: Annotated[int | None, Query(ge=1, le=MAX_ID, description="A student's id, to go on from.")] = None,
    section: str = "",
) -> Sheet | None:
    """The next sheet that needs marking, which for a while no other marker is given. Null if there is none."""
    user_id = service.turns.take_next(viewer, slug, after, section)
    return service.sheets.get(viewer, slug, user_id) if user_id else None


@router.post("/assignments/{slug}/marks-release")
def release_marks(
    service: TheService, viewer: Viewer, slug: str, confirmed: Confirmed = None
) -> AssignmentView:
    service.turns.set_released(viewer, slug, True, confirmed)
    return service.assignments.get(viewer, slug)


@router.delete("/assignments/{slug}/marks-release")
def withhold_marks(
    service: TheService, viewer: Viewer, slug: str, confirmed: Confirmed = None
) -> AssignmentView:
    service.turns.set_released(viewer, slug, False, confirmed)
    return service.assignments.get(viewer, slug)


@router.get("/submissions/{submission_id}/comments")
def list_comments(service: TheService, viewer: Viewer, submission_id: str) -> list[CommentView]:
    return service.comments.on(viewer, submission_id)


@router.post("/submissions/{submission_id}/comments", status_code=201)
def add_comment(service: TheService, viewer: Viewer, submission_id: str, comment: NewComment) -> CommentView:
    return service.comments.add(viewer, submission_id, comment)


@router.delete("/submissions/{submission_id}/comments/{comment_id}", status_code=204)
def remove_comment(service: TheService, viewer: Viewer, submission_id: str, comment_id: Id) -> None:
    service.comments.remove(viewer, submission_id, comment_id)
