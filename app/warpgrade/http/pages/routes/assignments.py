"""Assignments' terms, and one student's extension or override."""

import zoneinfo
from datetime import datetime
from typing import Any

from fastapi import APIRouter, Response

from warpgrade.errors import UsageError
from warpgrade.http.pages.visit import PAGE_SIZE, Instructor, Staff, Visit
from warpgrade.http.parameters import Cursor
from warpgrade.service.adjustments import Extension, Override
from warpgrade.service.models import Asked, Slug
from warpgrade.service.terms import Item, Terms, time_zones

router = APIRouter(prefix="/course")


class _Named(Asked):
    short_name: Slug


def _in_form(value: object, time_zone: str) -> object:
    if isinstance(value, datetime):
        return f"{value.astimezone(zoneinfo.ZoneInfo(time_zone)):%Y-%m-%dT%H:%M:%S}".removesuffix(":00")
    return f"{value:g}" if isinstance(value, float) else value


def _form(visit: Visit, slug: str | None) -> Response:
    terms = visit.service.assignments.get(visit.user, slug).terms if slug else None
    values: dict[str, Any] = {
        name: None if field.is_required() else field.default for name, field in Terms.model_fields.items()
    }
    values |= dict(terms or ())
    items = {item.problem: item for item in values.pop("problems") or ()}
    problems = {one.slug: one for one in visit.service.catalogue.in_order(visit.user)}
    return visit.page(
        "course/terms.html",
        slug=slug,
        terms={name: _in_form(value, values["time_zone"]) for name, value in values.items()},
        chosen=items,
        rows=[(problems[name], items.get(name) or Item(problem=name)) for name in {**items, **problems}],
        time_zones=sorted(time_zones()),
    )


def _save(visit: Visit, slug: str | None) -> Response:
    def act() -> Response:
        items = [
            {
                "problem": name,
                **{part: visit.text(f"{part}.{name}") or 0 for part in ("points", "speed_points")},
            }
            for name in visit.texts("problem")
        ]
        if not items:
            raise UsageError("Choose at least one problem.")
        name, terms = slug or visit.asked(_Named).short_name, visit.asked(Terms, problems=items)
        visit.service.assignments.put(visit.user, name, terms, must_be_new=slug is None)
        return visit.go(f"/course/assignments/{name}", "The assignment is saved.")

    return visit.attempt(act, lambda: _form(visit, slug))


@router.get("/assignments")
def list_page(visit: Staff) -> Response:
    return visit.page("course/assignments.html", assignments=visit.service.assignments.all(visit.user))


@router.get("/new-assignment")
def new_page(visit: Instructor) -> Response:
    return _form(visit, None)


@router.post("/new-assignment")
def create(visit: Instructor) -> Response:
    return _save(visit, None)


@router.get("/assignments/{slug}")
def assignment_page(visit: Staff, slug: str, before: Cursor = 0) -> Response:
    found = visit.service.adjustments.page(visit.user, slug, before, PAGE_SIZE + 1)
    log, more = visit.paged(found, "before", lambda one: one.id)
    return visit.page(
        "course/assignment.html",
        assignment=visit.service.assignments.get(visit.user, slug),
        log=log,
        more=more and f"/course/assignments/{slug}{more}",
    )


@router.get("/assignments/{slug}/edit")
def edit_page(visit: Instructor, slug: str) -> Response:
    return _form(visit, slug)


@router.post("/assignments/{slug}/edit")
def edit(visit: Instructor, slug: str) -> Response:
    visit.service.assignments.get(visit.user, slug)
    return _save(visit, slug)


@router.post("/assignments/{slug}/delete")
def delete(visit: Instructor, slug: str) -> Response:
    def act() -> Response:
        visit.service.assignments.delete(visit.user, slug)
        return visit.go("/course/assignments", "The assignment is deleted.")

    return visit.attempt(act, lambda: assignment_page(visit, slug))


@router.post("/assignments/{slug}/extensions")
def extend(visit: Staff, slug: str) -> Response:
    def act() -> Response:
        visit.service.adjustments.extend(visit.user, slug, visit.asked(Extension))
        return visit.go(f"/course/assignments/{slug}", "The extension is logged.")

    return visit.attempt(act, lambda: assignment_page(visit, slug))


@router.post("/assignments/{slug}/overrides")
def override(visit: Staff, slug: str) -> Response:
    def act() -> Response:
        visit.service.adjustments.override(
            visit.user, slug, visit.asked(Override, score=visit.text("score") or None)
        )
        return visit.go(f"/course/assignments/{slug}", "The score is logged.")

    return visit.attempt(act, lambda: assignment_page(visit, slug))
