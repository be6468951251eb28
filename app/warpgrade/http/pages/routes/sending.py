"""What a problem's page sends: code to grade, a draft to keep, and a file to read."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import cast, get_args

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import TypeAdapter, ValidationError

from warpgrade.errors import NotFoundError, UsageError
from warpgrade.grading.findings.codes import Rejected
from warpgrade.grading.reading.files import read_files, read_part
from warpgrade.grading.reading.joining import joined
from warpgrade.grading.reading.packing import plain_path
from warpgrade.http.body_limits import TEXT_BYTES, UPLOAD_BYTES
from warpgrade.http.events import after_waiting
from warpgrade.http.pages.forms import long_form
from warpgrade.http.pages.routes.workspace import WITHDRAWN, View, problem_page
from warpgrade.http.pages.visit import Member, Visit
from warpgrade.http.upload import as_submission, file_name_of
from warpgrade.report import Mode
from warpgrade.service.submissions.intake import Arrival
from warpgrade.service.submissions.reading import MAX_SHOWN_KIB, SubmissionDetail
from warpgrade.service.submissions.stakes import Stakes
from warpgrade.service.submissions.workspace_drafts import Saved, Typing

router = APIRouter()

_WAIT_WITHOUT_SCRIPTS_SECONDS = 20
_STAKES = TypeAdapter(Stakes)
_SENT_BEFORE = (
    "You sent this code before, so this is that submission, and it cost no further attempt. "
    "Any change to the code makes a new one."
)
_SET_ASIDE = "A newer draft was saved from another tab or machine. Both are under Drafts."


@contextlib.contextmanager
def _from_an_open_page() -> Iterator[None]:
    try:
        yield
    except NotFoundError:
        raise NotFoundError(WITHDRAWN) from None


def _stated(visit: Visit) -> Stakes | None:
    if "assignment" not in visit.form:
        return None
    slug = visit.text("assignment")
    stakes = visit.text(f"stakes.{slug}")
    try:
        return replace(_STAKES.validate_json(stakes), assignment=slug) if stakes else Stakes(slug or None)
    except ValidationError:
        raise UsageError("The form is damaged. Load the page again, and retry.") from None


def _store(visit: Visit, slug: str) -> tuple[SubmissionDetail, str | None]:
    """With a notice, if it is an attempt that was made before."""
    if (mode := visit.text("mode")) not in get_args(Mode):
        raise UsageError("The mode must be sample, full or profile.")
    parts = (part for part in visit.form.getlist("file") if not isinstance(part, str))
    uploads = [(file_name_of(part), part.file.read()) for part in parts if part.filename]
    source, name = as_submission(uploads or [("", visit.text("source").encode(errors="surrogatepass"))])
    stated = _stated(visit) if mode == "full" else None
    arrival = Arrival(slug, source, cast(Mode, mode), name, stated.assignment if stated else None)
    with _from_an_open_page():
        stored, is_new = visit.service.intake.submit_once(visit.caller, arrival, stated)
    return stored, _SENT_BEFORE if stored.assignment and not is_new else None


def _save(visit: Visit, slug: str, tab: str) -> Saved:
    typing = Typing(visit.text("source"), visit.text("draft_version"), tab, visit.text("stretch"))
    with _from_an_open_page():
        return visit.service.workspace_drafts.save(visit.user, slug, typing)


@router.post("/problems/{slug}", dependencies=[long_form(UPLOAD_BYTES)])
async def submit(visit: Member, slug: str) -> Response:
    if visit.is_by_script:
        stored, notice = await run_in_threadpool(_store, visit, slug)
        events = visit.url_for("submissions.events", submission_id=stored.id)
        return JSONResponse({"id": stored.id, "events": events, "notice": notice}, 202)
    chosen = visit.text("assignment") or None
    try:
        saved = await run_in_threadpool(_save, visit, slug, visit.text("form_key"))
        stored, notice = await run_in_threadpool(_store, visit, slug)
    except UsageError as error:
        visit.refuse(error)
        return await run_in_threadpool(problem_page, visit, slug, View(assignment=chosen))
    await after_waiting(visit.service, visit.user, stored, _WAIT_WITHOUT_SCRIPTS_SECONDS)
    load = "true" if saved.is_set_aside or stored.file_name else None
    page = visit.url_for(
        "workspace.problem_page", slug=slug, submission=stored.id, assignment=chosen, load=load
    )
    return visit.go(f"{page}#results", " ".join(filter(None, (notice, _SET_ASIDE * saved.is_set_aside))))


@router.post("/problems/{slug}/draft", dependencies=[long_form(TEXT_BYTES)])
def save_draft(visit: Member, slug: str) -> Saved:
    return _save(visit, slug, visit.text("tab"))


@router.post("/source", dependencies=[long_form(UPLOAD_BYTES)])
def read_file(visit: Member) -> dict[str, str]:
    """A file for the editor, read as the grader would: any encoding, a notebook, or a zip.

    With a `path` it is one of several, whose texts can be put end to end.
    """
    data, path = visit.required_upload(), visit.text("path")
    try:
        if not path:
            return {"text": read_files(data, MAX_SHOWN_KIB).as_text}
        return {"text": joined({plain_path(path): read_part(data, MAX_SHOWN_KIB).text})}
    except Rejected as rejection:
        raise UsageError(f"{path}: " * bool(path) + rejection.finding.message) from None
