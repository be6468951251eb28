"""The debugger's page. A worker makes each run, and the page's script steps through it."""

import gzip

from fastapi import APIRouter, Response

from warpgrade.debug_text import FIELDS, shrunk_shape
from warpgrade.http.pages import listings
from warpgrade.http.pages.visit import Member

router = APIRouter(prefix="/submissions/{submission_id}/debugger")


@router.get("")
def debugger_page(visit: Member, submission_id: str, run: str = "") -> Response:
    """With no run that is kept, the page asks for one, by default at the report's failing case."""
    service, viewer = visit.service, visit.user
    submission = service.submissions.detail(viewer, submission_id)
    subject = service.debuggings.subject(viewer, submission_id)
    found = service.debuggings.find(viewer, submission_id, run) if run else None
    report = submission.report
    failing = (
        {"case": report.failure.case, "shape": shrunk_shape(report)} if report and report.failure else {}
    )
    files = service.submissions.files(viewer, submission_id)
    return visit.page(
        "debugger/page.html",
        submission=submission,
        subject=subject,
        run_id=found.id if found and found.status != "expired" else None,
        typed=found.typed if found else failing,
        files=listings.listed(files.texts) if files else [],
    )


@router.post("")
def start(visit: Member, submission_id: str) -> Response:
    def act() -> Response:
        typed = {name: visit.text(name) for name in FIELDS}
        run = visit.service.debuggings.start(visit.user, submission_id, typed)
        return visit.go(visit.url_for("debugger.debugger_page", submission_id=submission_id, run=run))

    return act() if visit.is_by_script else visit.attempt(act, lambda: debugger_page(visit, submission_id))


@router.get("/{debugging_id}")
def result(visit: Member, submission_id: str, debugging_id: str) -> Response:
    """202, with nothing, until it is ready."""
    if (packed := visit.service.debuggings.result(visit.user, submission_id, debugging_id)) is None:
        return Response(status_code=202)
    if "gzip" not in visit.request.headers.get("accept-encoding", ""):
        return Response(gzip.decompress(packed), media_type="application/json")
    return Response(packed, media_type="application/json", headers={"Content-Encoding": "gzip"})
