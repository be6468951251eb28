"""A student's write-up, and what staff have made of their work."""

from fastapi import APIRouter, Response

from warpgrade.decoding import decode
from warpgrade.errors import UnconfirmedError, UsageError
from warpgrade.http.body_limits import UPLOAD_BYTES
from warpgrade.http.pages.forms import long_form
from warpgrade.http.pages.visit import Member, Visit
from warpgrade.http.parameters import document_download
from warpgrade.service.marking.sheets import Feedback
from warpgrade.service.marking.write_ups import MAX_MARKDOWN_KIB, MAX_PDF_MIB

router = APIRouter()


def markdown_of(visit: Visit, feedback: Feedback) -> str | None:
    """Of the write-up that counts, unless that is a PDF."""
    counting = next((one for one in feedback.write_ups if one.counts and one.kind == "md"), None)
    return decode(visit.service.write_ups.document(visit.user, counting.id).data).text if counting else None


@router.get("/assignments/{slug}")
def feedback_page(visit: Member, slug: str) -> Response:
    service = visit.service
    feedback = service.sheets.own(visit.user, slug)
    return visit.page(
        "feedback.html",
        assignment=service.assignments.get(visit.user, slug),
        feedback=feedback,
        markdown=markdown_of(visit, feedback),
        prospect=service.write_ups.prospect(visit.user, slug),
        limits=f"A PDF of up to {MAX_PDF_MIB} MiB, or Markdown of up to {MAX_MARKDOWN_KIB} KiB.",
    )


@router.post("/assignments/{slug}", dependencies=[long_form(UPLOAD_BYTES)])
def hand_in(visit: Member, slug: str) -> Response:
    def act() -> Response:
        if (upload := visit.upload()) is None:
            raise UsageError("Choose a file first.")
        try:
            visit.service.write_ups.hand_in(visit.user, slug, *upload, visit.text("confirmed"))
        except UnconfirmedError as error:
            error.args = (f"Nothing was handed in. {error} To go ahead, choose the file again.",)
            raise
        return visit.go(visit.url_for("handing_in.feedback_page", slug=slug), "Your write-up is handed in.")

    return visit.attempt(act, lambda: feedback_page(visit, slug))


@router.get("/write-ups/{write_up_id}")
def write_up(visit: Member, write_up_id: str) -> Response:
    return document_download(visit.service.write_ups.document(visit.user, write_up_id))
