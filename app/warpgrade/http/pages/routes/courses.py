"""The list of courses, and each one's settings."""

from fastapi import APIRouter, Response
from pydantic import Field

from warpgrade.http import course_files
from warpgrade.http.body_limits import EXPORT_BYTES
from warpgrade.http.pages.confirming import attempt_confirmed
from warpgrade.http.pages.forms import long_form
from warpgrade.http.pages.visit import Administrator, SignedIn, Visit
from warpgrade.http.parameters import site_url
from warpgrade.service.course.courses import CourseChanges, NewCourse
from warpgrade.service.course.moving import Arriving
from warpgrade.service.course.new_term import NewTerm
from warpgrade.service.identity.credentials import Link
from warpgrade.service.models import Asked, Name

router = APIRouter()


class _Login(Asked):
    name: Name = Field(title="Login")


def _list(visit: Visit, link: Link | None = None) -> Response:
    deployment, caller = visit.deployment, visit.caller
    return visit.page(
        "courses.html",
        courses=deployment.courses.all(caller),
        homes={one.course.slug: visit.url_in(one.course, "workspace.home") for one in caller.users},
        administrators=deployment.accounts.administrators() if caller.is_admin else [],
        link=link,
        site=site_url(visit.request),
    )


def _to_settings(visit: Visit, course: str, notice: str) -> Response:
    return visit.go(visit.url_for("courses.settings_page", course=course), notice)


@router.get("/courses")
def list_page(visit: SignedIn) -> Response:
    return _list(visit)


@router.post("/courses")
def create(visit: Administrator) -> Response:
    def act() -> Response:
        course = visit.deployment.courses.create(visit.caller, visit.asked(NewCourse))
        return _to_settings(
            visit, course.slug, "The course is made, with the bundled problems open for practice."
        )

    return visit.attempt(act, lambda: _list(visit))


@router.get("/courses/{course}")
def settings_page(visit: SignedIn, course: str) -> Response:
    shown = visit.deployment.courses.get(visit.caller, course, to_manage=True)
    return visit.page("course/settings.html", course=shown, imported=None)


@router.post("/courses/{course}")
def rename(visit: SignedIn, course: str) -> Response:
    def act() -> Response:
        changes = visit.asked(CourseChanges, title=visit.text("title"))
        visit.deployment.courses.change(visit.caller, course, changes, visit.version)
        return _to_settings(visit, course, "Saved.")

    return visit.attempt(act, lambda: settings_page(visit, course))


@router.post("/courses/{course}/archive")
def archive(visit: SignedIn, course: str) -> Response:
    archived = bool(visit.text("archived"))
    visit.deployment.courses.change(visit.caller, course, CourseChanges(archived=archived))
    return _to_settings(visit, course, "The course is archived." if archived else "The course is open again.")


@router.post("/courses/{course}/instructors")
def appoint(visit: Administrator, course: str) -> Response:
    def act() -> Response:
        visit.deployment.courses.appoint(visit.caller, course, name := visit.asked(_Login).name)
        return _to_settings(
            visit,
            course,
            f"{name} is an instructor of the course. If they are new, make them a link under Courses.",
        )

    return visit.attempt(act, lambda: settings_page(visit, course))


@router.post("/courses/{course}/copies")
def copy(visit: Administrator, course: str) -> Response:
    def act() -> Response:
        made = visit.deployment.new_terms.copy(visit.caller, course, visit.asked(NewTerm))
        return _to_settings(
            visit, made.slug, "This is the copy. Check its dates, and then import its roster."
        )

    return visit.attempt(act, lambda: settings_page(visit, course))


@router.get("/courses/{course}/export")
def export(visit: SignedIn, course: str) -> Response:
    return course_files.exported(visit.deployment, visit.caller, course)


@router.post("/course-imports", dependencies=[long_form(EXPORT_BYTES)])
def import_course(visit: Administrator) -> Response:
    def act() -> Response:
        file, arriving = visit.required_file(), visit.asked(Arriving)
        made = course_files.imported(visit.deployment, visit.caller, file, arriving)
        return visit.page("course/settings.html", course=made.course, imported=made)

    return visit.attempt(act, lambda: _list(visit))


@router.post("/courses/{course}/erase")
def erase(visit: Administrator, course: str) -> Response:
    def act(confirmed: str) -> Response:
        visit.deployment.erasing.erase_course(visit.caller, course, confirmed)
        return visit.go(visit.url_in(None, "courses.list_page"), "The course is erased.")

    return attempt_confirmed(visit, act, lambda: settings_page(visit, course))


@router.post("/accounts/link")
def make_link(visit: Administrator) -> Response:
    def act() -> Response:
        account = visit.deployment.accounts.named(visit.asked(_Login).name)
        return _list(visit, visit.deployment.credentials.link_for(account))

    return visit.attempt(act, lambda: _list(visit))


@router.post("/administrators")
def set_administrator(visit: Administrator) -> Response:
    def act() -> Response:
        account = visit.deployment.accounts.set_admin(visit.asked(_Login).name, not visit.text("withdraws"))
        state = "an administrator" if account.is_admin else "no longer an administrator"
        return visit.go(visit.url_for("courses.list_page"), f"{account.name} is {state}.")

    return visit.attempt(act, lambda: _list(visit))
