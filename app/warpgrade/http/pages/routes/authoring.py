"""The course's problems: creating, editing, uploading, checking and publishing them."""

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse

from warpgrade.authoring.template import new_problem_files, public_answers_notice
from warpgrade.errors import UsageError
from warpgrade.http.pages import prose
from warpgrade.http.pages.visit import Instructor, Staff, Visit
from warpgrade.http.parameters import download
from warpgrade.problems.archive import MAX_FILE_BYTES, pack
from warpgrade.problems.folder import bundled_slugs, check_slug
from warpgrade.service.catalogue import ProblemSwitches
from warpgrade.service.drafts import DraftView

router = APIRouter(prefix="/course")

_RECENT = 10
_FIRST = (
    "statement.md",
    "problem.toml",
    "problem.py",
    "reference.py",
    "starter.py",
    "background.md",
    "walkthrough.md",
)


@router.get("/problems")
def problems_page(visit: Staff) -> Response:
    service, user = visit.service, visit.user
    return visit.page(
        "course/problems.html",
        problems=service.catalogue.in_order(user),
        drafts=service.drafts.recent(user, _RECENT) if user.is_instructor else [],
        bundled=bundled_slugs(),
    )


def _editor(
    visit: Visit,
    slug: str,
    files: dict[str, str],
    origin: str,
    draft: DraftView | None = None,
    warning: str = "",
) -> Response:
    """`origin` names what the files began as, and so which of the browser's unsent edits belong to them."""
    order = sorted(files, key=lambda name: (_FIRST.index(name) if name in _FIRST else len(_FIRST), name))
    return visit.page(
        "course/editor.html",
        slug=slug,
        files={name: files[name] for name in order},
        previews={
            name: prose.to_html(text[:MAX_FILE_BYTES]) for name, text in files.items() if name.endswith(".md")
        },
        added=visit.text("new_path").strip(),
        origin=origin,
        draft=draft,
        warning=warning,
    )


@router.get("/new-problem")
def new_problem_page(visit: Instructor, slug: str = "", base: str = "") -> Response:
    def act() -> Response:
        check_slug(slug)
        if slug in (one.slug for one in visit.service.catalogue.all(visit.user)):
            raise UsageError(f"There is already a problem named {slug}. Edit it, or choose another name.")
        warning = public_answers_notice(base) if base else ""
        return _editor(visit, slug, new_problem_files(slug, base or None), f"new-{base}", warning=warning)

    return visit.attempt(act, lambda: problems_page(visit))


@router.post("/problems")
def upload(visit: Instructor) -> Response:
    def act() -> Response:
        slug = visit.text("slug") or None
        draft = visit.service.drafts.add_archive(visit.user, slug, visit.required_upload(), publishes=False)
        return visit.go(f"/course/drafts/{draft.id}")

    return visit.attempt(act, lambda: problems_page(visit))


@router.get("/problems/{slug}")
def problem_page(visit: Staff, slug: str) -> Response:
    service, user = visit.service, visit.user
    return visit.page(
        "course/problem.html",
        problem=service.catalogue.detail(user, slug),
        assignments=service.assignments.all(user, slug),
        rejudges=service.rejudges.recent(user, _RECENT, slug),
    )


@router.post("/problems/{slug}")
def switch(visit: Instructor, slug: str) -> Response:
    switches = ProblemSwitches(**{name: bool(visit.text(name)) for name in ProblemSwitches.model_fields})
    visit.service.catalogue.switch(visit.user, slug, switches)
    return visit.go(f"/course/problems/{slug}", "Saved.")


@router.get("/problems/{slug}/archive")
def archive(visit: Staff, slug: str) -> Response:
    return download(pack(slug, visit.service.catalogue.files(visit.user, slug, whole=True)), slug, "zip")


@router.get("/problems/{slug}/edit")
def edit_page(visit: Instructor, slug: str) -> Response:
    problem = visit.service.catalogue.problem(visit.user, slug)
    return _editor(visit, slug, problem.files, problem.version)


@router.post("/problems/{slug}/edit")
def edit(visit: Instructor, slug: str) -> Response:
    """Only `check` stores anything. The other buttons show the files again, with one added or removed."""
    check_slug(slug)
    files = dict(zip(visit.texts("path"), visit.texts("text"), strict=False))
    files.pop(visit.text("remove"), None)
    if added := visit.text("new_path").strip():
        files.setdefault(added, "")

    def show() -> Response:
        return _editor(visit, slug, files, visit.text("origin"))

    def check() -> Response:
        return visit.go(
            f"/course/drafts/{visit.service.drafts.add(visit.user, slug, files, publishes=False).id}"
        )

    return visit.attempt(check, show) if visit.text("check") else show()


@router.post("/preview")
def preview(visit: Instructor) -> Response:
    if len(text := visit.text("text")) > MAX_FILE_BYTES:
        raise UsageError("The file is too large for a problem.")
    return HTMLResponse(prose.to_html(text).encode(errors="replace"))


@router.get("/drafts/{draft_id}")
def draft_page(visit: Instructor, draft_id: str) -> Response:
    draft = visit.service.drafts.get(visit.user, draft_id)
    return _editor(visit, draft.slug, visit.service.drafts.files(visit.user, draft_id), draft.id, draft)


@router.post("/drafts/{draft_id}/publish")
def publish(visit: Instructor, draft_id: str) -> Response:
    draft = visit.service.drafts.publish(visit.user, draft_id)
    return visit.go(f"/course/problems/{draft.slug}", f"Published as version {draft.version_id}.")
