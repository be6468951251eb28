"""The roster, and invitations."""

from fastapi import APIRouter, Response

from warpgrade.errors import ConflictError
from warpgrade.http.pages.visit import PAGE_SIZE, Instructor, Staff, Visit
from warpgrade.http.parameters import Cursor, Id, download, site_url
from warpgrade.platforms.tables import write_table
from warpgrade.service.accounts import NewUser, UserChanges
from warpgrade.service.credentials import Link
from warpgrade.service.roster import RosterImport

router = APIRouter(prefix="/course")


def _roster(visit: Visit, search: str = "", after: int = 0, imported: RosterImport | None = None) -> Response:
    found = visit.service.accounts.page(visit.user, search, after, PAGE_SIZE + 1)
    people, more = visit.paged(found, "after", lambda one: one.id)
    return visit.page(
        "course/people.html", people=people, more=more and f"/course/people{more}", imported=imported
    )


def _person(visit: Visit, user_id: int, link: Link | None = None) -> Response:
    return visit.page(
        "course/person.html",
        person=visit.service.accounts.get(visit.user, user_id),
        link=link,
        site=site_url(visit.request),
    )


@router.get("/people")
def roster_page(visit: Staff, search: str = "", after: Cursor = 0) -> Response:
    return _roster(visit, search, after)


@router.post("/people")
def add(visit: Instructor) -> Response:
    def act() -> Response:
        person = visit.service.accounts.create(visit.user, visit.asked(NewUser))
        return _person(visit, person.id, visit.service.credentials.link(visit.user, person.id))

    return visit.attempt(act, lambda: _roster(visit))


@router.post("/roster")
def import_roster(visit: Instructor) -> Response:
    return visit.attempt(
        lambda: _roster(visit, imported=visit.service.roster.load(visit.user, visit.required_upload())),
        lambda: _roster(visit),
    )


@router.post("/invitations")
def invite(visit: Instructor) -> Response:
    def act() -> Response:
        site, links = site_url(visit.request), list[Link]()
        while batch := visit.service.roster.invite(visit.user):
            links += batch
        if not links:
            raise ConflictError(
                "Every student has joined, or holds a live link. A person's page makes a new one."
            )
        rows = ([link.user, link.email, site + link.path, link.expires_at.isoformat()] for link in links)
        return download(write_table([["login", "email", "link", "expires"], *rows]), "invitations", "csv")

    return visit.attempt(act, lambda: _roster(visit))


@router.get("/people/{user_id}")
def person_page(visit: Staff, user_id: Id) -> Response:
    return _person(visit, user_id)


@router.post("/people/{user_id}")
def change(visit: Instructor, user_id: Id) -> Response:
    def act() -> Response:
        emptiable = {name: visit.text(name) for name in ("display_name", "email")}
        changes = visit.asked(UserChanges, active=bool(visit.text("active")), **emptiable)
        person = visit.service.accounts.change(visit.user, user_id, changes)
        has_left_the_staff = person.id == visit.user.id and person.role == "student"
        return visit.go("/" if has_left_the_staff else f"/course/people/{user_id}", "Saved.")

    return visit.attempt(act, lambda: _person(visit, user_id))


@router.post("/people/{user_id}/link")
def make_link(visit: Instructor, user_id: Id) -> Response:
    return visit.attempt(
        lambda: _person(visit, user_id, visit.service.credentials.link(visit.user, user_id)),
        lambda: _person(visit, user_id),
    )
