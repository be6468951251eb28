"""The course's problems: what students see of each, its versions, and its unpublished work."""

from typing import Any

from fastapi import APIRouter, Response

from warpgrade.authoring.template import ENTRIES
from warpgrade.http.body_limits import ARCHIVE_BYTES
from warpgrade.http.pages.forms import long_form
from warpgrade.http.pages.visit import PAGE_SIZE, Instructor, Staff, Visit
from warpgrade.http.parameters import Cursor, download
from warpgrade.problems.archive import pack
from warpgrade.problems.folder import bundled_slugs
from warpgrade.service.problems.catalogue import ProblemSwitches

router = APIRouter(prefix="/course")


def _unpublished(visit: Visit, slug: str | None = None) -> dict[str, Any]:
    """The viewer's working copies, each with the check of those very files, and the checks that belong to none."""
    service, user = visit.service, visit.user
    if not user.is_instructor:
        return {"copies": [], "checks": []}
    copies = service.working_copies.all(user, slug)
    covered = {one.check_id for one in copies}
    return {
        "copies": [
            (one, service.checks.get(user, one.check_id) if one.check_id and one.is_as_checked else None)
            for one in copies
        ],
        "checks": [one for one in service.checks.unpublished(user, slug) if one.id not in covered],
    }


@router.get("/problems")
def problems_page(visit: Staff) -> Response:
    return visit.page(
        "course/problems.html",
        problems=visit.service.catalogue.in_order(visit.user),
        held_back=visit.service.history.held_back(visit.user),
        bundled=bundled_slugs(),
        entries=ENTRIES,
        **_unpublished(visit),
    )


@router.post("/problems", dependencies=[long_form(ARCHIVE_BYTES)])
def upload(visit: Instructor) -> Response:
    def act() -> Response:
        slug = visit.text("slug") or None
        check = visit.service.checks.add_archive(visit.user, slug, visit.required_upload(), publishes=False)
        return visit.go(visit.url_for("editor.check_page", draft_id=check.id))

    return visit.attempt(act, lambda: problems_page(visit))


@router.get("/checks")
def checks_page(visit: Instructor, problem: str = "", skip: Cursor = 0) -> Response:
    found = visit.service.checks.page(visit.user, problem or None, skip, PAGE_SIZE + 1)
    checks, more = visit.paged(found, "skip", lambda _: skip + PAGE_SIZE)
    return visit.page("course/checks.html", checks=checks, more=more, problem=problem)


@router.get("/problems/{slug}")
def problem_page(visit: Staff, slug: str, skip: Cursor = 0) -> Response:
    service, user = visit.service, visit.user
    problem, found = (
        service.catalogue.detail(user, slug),
        service.rejudges.recent(user, PAGE_SIZE + 1, slug, skip),
    )
    rejudges, more = visit.paged(found, "skip", lambda _: skip + PAGE_SIZE)
    return visit.page(
        "course/problem.html",
        problem=problem,
        assignments=service.assignments.all(user, slug),
        versions=service.history.versions(user, slug),
        is_held_back=slug in service.history.held_back(user),
        rejudges=rejudges,
        more=more and visit.url_for("authoring.problem_page", slug=slug) + more,
        **_unpublished(visit, slug),
    )


def _switch(visit: Visit, slug: str, names: tuple[str, ...], notice: str) -> Response:
    def act() -> Response:
        switches = ProblemSwitches(**{name: bool(visit.text(name)) for name in names})
        visit.service.catalogue.switch(visit.user, slug, switches, visit.version)
        return visit.go(visit.url_for("authoring.problem_page", slug=slug), notice)

    return visit.attempt(act, lambda: problem_page(visit, slug))


@router.post("/problems/{slug}")
def switch(visit: Instructor, slug: str) -> Response:
    return _switch(visit, slug, ("practice", "released", "leaderboard"), "Saved.")


@router.post("/problems/{slug}/retire")
def retire(visit: Instructor, slug: str) -> Response:
    notice = "The problem is retired." if visit.text("retired") else "The problem is back, with practice off."
    return _switch(visit, slug, ("retired",), notice)


@router.get("/problems/{slug}/archive")
def archive(visit: Staff, slug: str) -> Response:
    return download(pack(slug, visit.service.catalogue.files(visit.user, slug, whole=True)), slug, "zip")


@router.get("/problems/{slug}/versions/{version_id}")
def version_page(visit: Staff, slug: str, version_id: str, against: str = "") -> Response:
    """By default it is compared with the live version, and the live one with the one before it."""
    history = visit.service.history
    versions = {one.id: one for one in history.versions(visit.user, slug)}
    live, ids = next(one for one in versions.values() if one.is_live), list(versions)
    if not against:
        against = live.id if version_id != live.id else ids[(ids.index(live.id) + 1) % len(ids)]
    changes = history.changes(visit.user, slug, version_id, against)
    return visit.page(
        "course/version.html",
        slug=slug,
        changes=changes,
        version=versions[version_id],
        versions=versions.values(),
        against=against,
        live=live,
    )


@router.post("/problems/{slug}/versions/{version_id}")
def make_live(visit: Instructor, slug: str, version_id: str) -> Response:
    def act() -> Response:
        visit.service.history.make_live(visit.user, slug, version_id, visit.version)
        return visit.go(
            visit.url_for("authoring.problem_page", slug=slug),
            f"Version {version_id} is live. Earlier grades stand until you rejudge.",
        )

    return visit.attempt(act, lambda: version_page(visit, slug, version_id))
