"""The editor of a problem's files, which keeps them on the server, has them checked, and publishes them."""

import dataclasses

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse, JSONResponse

from warpgrade.authoring.template import new_problem_files, public_answers_notice
from warpgrade.errors import UnconfirmedError, UsageError
from warpgrade.http.body_limits import TEXT_BYTES
from warpgrade.http.pages import prose
from warpgrade.http.pages.confirming import attempt_confirmed, question
from warpgrade.http.pages.forms import long_form
from warpgrade.http.pages.routes.authoring import problems_page
from warpgrade.http.pages.visit import Instructor, Visit
from warpgrade.problems import pictures
from warpgrade.problems.archive import MAX_FILE_BYTES, MAX_PICTURE_BYTES
from warpgrade.problems.folder import KEPT_SUFFIXES, check_slug, decode
from warpgrade.service.problems.history import changed_files, differences
from warpgrade.service.problems.working_copies import Editing
from warpgrade.store.problems import shipped_versions

router = APIRouter(prefix="/course")

_FIRST = (
    "statement.md",
    "problem.toml",
    "problem.py",
    "reference.py",
    "starter.py",
    "background.md",
    "walkthrough.md",
)


def _editor(visit: Visit, editing: Editing, *, is_restored: bool = False, copied: str = "") -> Response:
    """`copied` is the bundled problem that a new one starts from."""
    service, user, files = visit.service, visit.user, editing.files
    check = service.checks.get(user, editing.check_id) if editing.check_id else None
    base = service.history.files(user, editing.slug, editing.base) if editing.base else None
    checked = service.checks.files(user, check.id) if check else None
    order = sorted(files, key=lambda name: (_FIRST.index(name) if name in _FIRST else len(_FIRST), name))
    slug, version = (copied, shipped_versions()[copied]) if copied else (editing.slug, editing.base)
    origin = {"copy": editing.copy_id, "check": editing.check_id, "slug": slug, "version": version}
    route = visit.url_for("pictures.in_editor", **origin)
    return visit.page(
        "course/editor.html",
        editing=editing,
        files={name: files[name] for name in sorted(order, key=pictures.is_picture)},
        origin=origin,
        previews={
            name: prose.to_html(text[:MAX_FILE_BYTES], pictures=route)
            for name, text in files.items()
            if name.endswith(".md")
        },
        check=check,
        checked=checked,
        edited=changed_files(checked or base or files, files),
        is_restored=is_restored,
        kept_suffixes=KEPT_SUFFIXES,
        max_picture_bytes=MAX_PICTURE_BYTES,
        picture_suffixes=list(pictures.MEDIA_TYPES),
        warnings=[
            *([public_answers_notice(copied)] if copied else []),
            *service.history.warnings(user, editing.slug, files, editing.base),
        ],
    )


def _address(visit: Visit, editing: Editing, file: str = "") -> str:
    version = None if editing.copy_id else editing.base
    return visit.url_for(
        "editor.edit_page", slug=editing.slug, copy=editing.copy_id, version=version, file=file
    )


@router.get("/new-problem")
def new_problem_page(visit: Instructor, slug: str = "", base: str = "") -> Response:
    """`base` is a bundled problem, or `entry:KIND` for the small problem with that entry."""

    def act() -> Response:
        check_slug(slug)
        if slug in (one.slug for one in visit.service.catalogue.all(visit.user)):
            raise UsageError(f"There is already a problem named {slug}. Edit it, or choose another name.")
        if visit.service.working_copies.all(visit.user, slug):
            return edit_page(visit, slug)
        if base.startswith("entry:"):
            return _editor(visit, Editing(slug, new_problem_files(slug, entry=base.removeprefix("entry:"))))
        return _editor(visit, Editing(slug, new_problem_files(slug, base or None)), copied=base)

    return visit.attempt(act, lambda: problems_page(visit))


@router.get("/problems/{slug}/edit")
def edit_page(visit: Instructor, slug: str, copy: str = "", version: str = "") -> Response:
    """Opens the working copy or version that is named, or else the last working copy, or else the live version."""
    service, user = visit.service, visit.user
    if not version and (ids := [one.id for one in service.working_copies.all(user, slug)]):
        editing = service.working_copies.get(user, copy if copy in ids else ids[0])
        return _editor(visit, editing, is_restored=copy not in ids)
    version = version or service.catalogue.problem(user, slug).version
    return _editor(visit, Editing(slug, service.history.files(user, slug, version), version))


@router.get("/drafts/{draft_id}")
def check_page(visit: Instructor, draft_id: str) -> Response:
    service, user = visit.service, visit.user
    check = service.checks.get(user, draft_id)
    copies = service.working_copies.all(user, check.slug)
    if copy := next((one for one in copies if one.check_id == check.id), None):
        return _editor(visit, service.working_copies.get(user, copy.id))
    files, base = service.checks.files(user, check.id), check.version_id or check.base_version_id
    return _editor(visit, Editing(check.slug, files, base, check.id))


def _sent(visit: Visit, slug: str) -> Editing:
    check_slug(slug)
    files = dict(zip(visit.texts("path"), visit.texts("text"), strict=False))
    files |= zip(visit.texts("path.picture"), visit.texts("text.picture"), strict=False)
    base, check_id, copy_id = (visit.text(name) or None for name in ("base", "check_id", "copy_id"))
    return Editing(slug, files, base, check_id, copy_id)


def _rearranged(visit: Visit, sent: dict[str, str]) -> tuple[dict[str, str], str]:
    """With a file added, removed, renamed or uploaded, and the name of the one to show."""
    files, name, text = dict(sent), visit.text("new_path").strip(), ""
    files.pop(visit.text("remove"), None)
    if (old := visit.text("rename")) in files:
        new_names = dict(zip(sent, visit.texts("new_name"), strict=False))
        if not (name := new_names.get(old, "").strip()):
            raise UsageError(f"Fill in the new name of {old}.")
        if any(kind(old) != kind(name) for kind in (pictures.is_picture, pictures.is_binary)):
            raise UsageError(f"{old} cannot become {name}, which is another kind of file.")
        text = files.pop(old)
    elif pictures.is_picture(name):
        raise UsageError(f"{name} is a picture. Choose its file under “A picture”.")
    if name in files:
        raise UsageError(f"There is already a file named {name}.")
    files |= {name: text} if name else {}
    if upload := visit.upload():
        data, name = upload
        if not pictures.is_picture(name):
            raise UsageError(f"{name[:200]} is not a picture: one of {', '.join(pictures.MEDIA_TYPES)}.")
        namesakes = [path for path in files if path.endswith(f"/{name}")]
        if name not in files and len(namesakes) == 1:  # a browser does not say which folder it came from
            name = namesakes[0]
        files[name] = decode(name, data)
    elif visit.text("add_picture"):
        raise UsageError("Choose a picture first.")
    return files, name


def _publish(visit: Visit, check_id: str, confirmed: str) -> Response:
    service, user = visit.service, visit.user
    try:
        check = service.checks.publish(user, check_id, confirmed)
    except UnconfirmedError as error:
        live = service.catalogue.problem(user, service.checks.get(user, check_id).slug)
        changes = differences(live.files, service.checks.files(user, check_id))
        return question(visit, error, visit.url_for("editor.publish", draft_id=check_id), [], changes)
    return visit.go(
        visit.url_for("authoring.problem_page", slug=check.slug), f"Published as version {check.version_id}."
    )


@router.post("/problems/{slug}/edit", dependencies=[long_form(TEXT_BYTES)])
def edit(visit: Instructor, slug: str) -> Response:
    """Every button saves the files. Publish has them checked first if they have changed since their check."""
    service, user, sent = visit.service, visit.user, _sent(visit, slug)

    def act() -> Response:
        files, shown = _rearranged(visit, sent.files)
        saved = service.working_copies.save(user, dataclasses.replace(sent, files=files), visit.version)
        if not (visit.text("check") or visit.text("publish")):
            return visit.go(_address(visit, saved, shown))
        if (
            visit.text("publish")
            and saved.check_id
            and saved.files == service.checks.files(user, saved.check_id)
        ):
            return _publish(visit, saved.check_id, "")
        check = service.checks.add(user, slug, saved.files, publishes=False, base=saved.base)
        saved = service.working_copies.save(
            user, dataclasses.replace(saved, check_id=check.id), saved.revision
        )
        notice = "Nothing is published yet: the files had changed since their check, so they get another."
        return visit.go(_address(visit, saved), notice if visit.text("publish") else None)

    return visit.attempt(act, lambda: _editor(visit, sent))


@router.post("/problems/{slug}/autosave", dependencies=[long_form(TEXT_BYTES)])
def autosave(visit: Instructor, slug: str) -> Response:
    saved = visit.service.working_copies.save(visit.user, _sent(visit, slug), visit.version)
    return JSONResponse(
        {"copy": saved.copy_id or "", "revision": saved.revision, "address": _address(visit, saved)}
    )


@router.post("/preview", dependencies=[long_form(TEXT_BYTES)])
def preview(
    visit: Instructor, copy: str = "", check: str = "", slug: str = "", version: str = ""
) -> Response:
    if len(text := visit.text("text")) > MAX_FILE_BYTES:
        raise UsageError("The file is too large for a problem.")
    route = visit.url_for("pictures.in_editor", copy=copy, check=check, slug=slug, version=version)
    return HTMLResponse(prose.to_html(text, pictures=route).encode(errors="replace"))


@router.post("/edits/{copy_id}/discard")
def discard_edits(visit: Instructor, copy_id: str) -> Response:
    def act() -> Response:
        visit.service.working_copies.discard(visit.user, copy_id, visit.version)
        return visit.go(visit.url_for("authoring.problems_page"), "The edits are discarded.")

    return visit.attempt(act, lambda: problems_page(visit))


@router.post("/drafts/{draft_id}/publish")
def publish(visit: Instructor, draft_id: str) -> Response:
    return attempt_confirmed(
        visit, lambda confirmed: _publish(visit, draft_id, confirmed), lambda: check_page(visit, draft_id)
    )


@router.post("/drafts/{draft_id}/cancel")
def cancel_check(visit: Instructor, draft_id: str) -> Response:
    def act() -> Response:
        visit.service.checks.cancel(visit.user, draft_id)
        return visit.go(visit.url_for("editor.check_page", draft_id=draft_id))

    return visit.attempt(act, lambda: check_page(visit, draft_id))


@router.post("/drafts/{draft_id}/discard")
def discard_check(visit: Instructor, draft_id: str) -> Response:
    visit.service.checks.discard(visit.user, draft_id)
    return visit.go(
        visit.url_for("authoring.problems_page"), "It is discarded. “All checks” still has its files."
    )
