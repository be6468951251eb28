"""Comments on lines, from a submission's page or from a sheet."""

from collections.abc import Callable

from fastapi import APIRouter, Response
from pydantic import Field

from warpgrade.http.pages.routes.submissions import submission_page
from warpgrade.http.pages.visit import Staff, Visit
from warpgrade.service.marking.comments import NewComment
from warpgrade.service.models import MAX_ID, Asked

router = APIRouter(prefix="/submissions/{submission_id}")


class _Chosen(Asked):
    comment_id: int = Field(ge=1, le=MAX_ID)


def _then_back(visit: Visit, submission_id: str, change: Callable[[], object]) -> Response:
    def act() -> Response:
        shown = visit.service.submissions.detail(visit.user, submission_id)
        change()
        if visit.text("sheet") and shown.assignment:
            user_id = visit.service.users.named(shown.user).id
            return visit.go(visit.url_for("marking.sheet_page", slug=shown.assignment, user_id=user_id))
        return visit.go(visit.url_for("submissions.submission_page", submission_id=submission_id))

    return act() if visit.is_by_script else visit.attempt(act, lambda: submission_page(visit, submission_id))


@router.post("/comments")
def add(visit: Staff, submission_id: str) -> Response:
    def change() -> None:
        comment = visit.asked(NewComment, text=visit.text("comment"))
        visit.service.comments.add(visit.user, submission_id, comment)

    return _then_back(visit, submission_id, change)


@router.post("/comments/remove")
def remove(visit: Staff, submission_id: str) -> Response:
    def change() -> None:
        visit.service.comments.remove(visit.user, submission_id, visit.asked(_Chosen).comment_id)

    return _then_back(visit, submission_id, change)
