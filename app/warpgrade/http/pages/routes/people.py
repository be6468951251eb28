"""The roster, and invitations."""

import contextlib

from fastapi import APIRouter, Response
from pydantic import Field

from warpgrade.errors import ConflictError, ForbiddenError
from warpgrade.http.body_limits import UPLOAD_BYTES
from warpgrade.http.pages.confirming import attempt_confirmed
from warpgrade.http.pages.forms import long_form
from warpgrade.http.pages.visit import PAGE_SIZE, Instructor, Staff, Visit
from warpgrade.http.parameters import Cursor, Id, download, site_url
from warpgrade.platforms.tables import write_table
from warpgrade.service.course.roster import Invitation, RosterImport
from warpgrade.service.course.users import NewUser, UserChanges
from warpgrade.service.models import Asked, Name

router = APIRouter(prefix="/course")


class _Merge(Asked):
    into: Name = Field(title="Login of the account that stays")


def _roster(visit: Visit, search: str = "", after: int = 0, imported: RosterImport | None = None) -> Response:
    found = visit.service.users.page(visit.user, search, after, PAGE_SIZE + 1)
    people, more = visit.paged(found, "after", lambda one: one.id)
    return visit.page(
        "course/people.html",
        people=people,
        more=more and visit.url_for("people.roster_page") + more,
        imported=imported,
        invitations_revision=visit.service.roster.invitations_revision(visit.user),
        left_out=visit.service.roster.left_to_administrators(visit.caller)
        if visit.user.is_instructor
        else [],
        namesakes=visit.service.users.namesakes(visit.user),
    )


def _person(visit: Visit, user_id: int, link: Invitation | None = None) -> Response:
    return visit.page(
        "course/person.html",
        is_tied=visit.service.connections.knows(visit.user, user_id),
        person=visit.service.users.get(visit.user, user_id),
        link=link,
        link_state=visit.service.roster.link_state(visit.user, user_id),
        site=site_url(visit.request),
    )


@router.get("/people")
def roster_page(visit: Staff, search: str = "", after: Cursor = 0) -> Response:
    return _roster(visit, search, after)


@router.post("/people")
def add(visit: Instructor) -> Response:
    def act(confirmed: str) -> Response:
        person = visit.service.users.create(visit.caller, visit.asked(NewUser), confirmed)
        if not person.has_joined:
            with contextlib.suppress(ForbiddenError):  # their other course has invited them
                return _person(visit, person.id, visit.service.roster.invite_one(visit.caller, person.id))
        notice = f"{person.name} has an account already, and is now in this course too."
        return visit.go(visit.url_for("people.person_page", user_id=person.id), notice)

    return attempt_confirmed(visit, act, lambda: _roster(visit))


@router.post("/roster", dependencies=[long_form(UPLOAD_BYTES)])
def import_roster(visit: Instructor) -> Response:
    def act(confirmed: str) -> Response:
        imported = visit.service.roster.load(visit.caller, visit.required_upload(), confirmed)
        return _roster(visit, imported=imported)

    return attempt_confirmed(visit, act, lambda: _roster(visit), needs_file=True)


def _invitations(visit: Visit, *, again: bool) -> Response:
    def act() -> Response:
        site, roster = site_url(visit.request), visit.service.roster
        links = roster.invite(visit.caller, again=again, expected=visit.version)
        while batch := roster.invite(visit.caller):
            links += batch
        if not links:
            advice = "" if again else ", or holds a live link. If the links are lost, issue them all again"
            other = "other " * bool(roster.left_to_administrators(visit.caller))
            raise ConflictError(f"Every {other}student has joined{advice}.")
        rows = ([one.user, one.email, site + one.path, one.expires_at.isoformat(), one.name] for one in links)
        return download(
            write_table([["login", "email", "link", "expires", "name"], *rows]), "invitations", "csv"
        )

    return act() if visit.is_by_script else visit.attempt(act, lambda: _roster(visit))


@router.post("/invitations")
def invite(visit: Instructor) -> Response:
    return _invitations(visit, again=False)


@router.post("/invitations/again")
def invite_again(visit: Instructor) -> Response:
    return _invitations(visit, again=True)


@router.get("/people/{user_id}")
def person_page(visit: Staff, user_id: Id) -> Response:
    return _person(visit, user_id)


@router.post("/people/{user_id}")
def change(visit: Instructor, user_id: Id) -> Response:
    def act(confirmed: str) -> Response:
        texts = {
            name: visit.text(name)
            for name in ("name", "display_name", "email", "section")
            if name in visit.form
        }
        changes = visit.asked(UserChanges, active=bool(visit.text("active")), **texts)
        person = visit.service.users.change(visit.caller, user_id, changes, visit.version, confirmed)
        if person.id == visit.user.id and person.role == "student":
            return visit.go(visit.url_for("workspace.home"), "Saved.")
        return visit.go(visit.url_for("people.person_page", user_id=user_id), "Saved.")

    return attempt_confirmed(visit, act, lambda: _person(visit, user_id))


@router.post("/people/{user_id}/link")
def make_link(visit: Instructor, user_id: Id) -> Response:
    return visit.attempt(
        lambda: _person(
            visit, user_id, visit.service.roster.invite_one(visit.caller, user_id, visit.version)
        ),
        lambda: _person(visit, user_id),
    )


@router.post("/people/{user_id}/untie")
def untie(visit: Instructor, user_id: Id) -> Response:
    def act() -> Response:
        visit.service.connections.untie(visit.caller, user_id)
        return visit.go(visit.url_for("people.person_page", user_id=user_id), "The account is untied.")

    return visit.attempt(act, lambda: _person(visit, user_id))


@router.post("/people/{user_id}/merge")
def merge(visit: Instructor, user_id: Id) -> Response:
    def act(confirmed: str) -> Response:
        into = visit.service.users.id_of(visit.user, visit.asked(_Merge).into)
        visit.service.merging.merge(visit.caller, user_id, into, confirmed)
        return visit.go(
            visit.url_for("people.person_page", user_id=into), "The two accounts are now this one."
        )

    return attempt_confirmed(visit, act, lambda: _person(visit, user_id))


@router.post("/people/{user_id}/erase")
def erase(visit: Instructor, user_id: Id) -> Response:
    def act(confirmed: str) -> Response:
        visit.deployment.erasing.erase_student(visit.caller, user_id, confirmed)
        return visit.go(visit.url_for("people.roster_page"), "The student is erased from this course.")

    return attempt_confirmed(visit, act, lambda: _person(visit, user_id))
