"""Assignments, and their terms."""

from datetime import datetime
from typing import Any

from fastapi import APIRouter, Response
from pydantic import ValidationError

from warpgrade.errors import UsageError
from warpgrade.http.body_limits import TERMS_BYTES
from warpgrade.http.pages.confirming import attempt_confirmed
from warpgrade.http.pages.forms import long_form
from warpgrade.http.pages.number_fields import with_decimal_point
from warpgrade.http.pages.time_fields import TimeField, time_field, time_sent
from warpgrade.http.pages.visit import PAGE_SIZE, Instructor, Staff, Visit
from warpgrade.http.parameters import Cursor
from warpgrade.http.problem_details import describe_form_faults
from warpgrade.service.course.sections import is_same
from warpgrade.service.course.terms import MAX_CRITERIA, MAX_SECTIONS, Criterion, Item, Terms, time_zones
from warpgrade.service.models import Asked, Slug

router = APIRouter(prefix="/course")

_TIMES = ("opens_at", "due_at", "release_at")
_DECIMALS = ("late_percent_per_day", "speed_target")
_CRITERION_FIELDS = ("name", "title", "points", "guidance")
_EMPTY_CRITERIA = 3


class _Named(Asked):
    short_name: Slug


def _section_rows(visit: Visit, stored: dict[str, datetime], time_zone: str) -> list[tuple[str, TimeField]]:
    """One for each section that has a time, and then for the roster's others."""
    if visit.refusal and "section" in visit.form:
        names, time_zone = visit.texts("section"), visit.text("time_zone")
    else:
        sections = visit.service.users.sections(visit.user)
        names = [*stored, *(name for name in sections if not any(is_same(name, one) for one in stored))][
            :MAX_SECTIONS
        ]
    return [
        (name, time_field(visit, f"due_in_{at}", stored.get(name), time_zone))
        for at, name in enumerate(names)
    ]


def _criteria_sent(visit: Visit) -> list[dict[str, str]]:
    """Without the rows that are left empty."""
    columns = (visit.texts(f"criterion_{name}") for name in _CRITERION_FIELDS)
    rows = (dict(zip(_CRITERION_FIELDS, row, strict=True)) for row in zip(*columns, strict=False))
    return [row for row in rows if (row["title"] + row["points"]).strip()]


def _criterion_rows(visit: Visit, stored: list[Criterion]) -> list[dict[str, Any]]:
    rows = _criteria_sent(visit) if visit.refusal else [one.model_dump() for one in stored]
    return rows + [dict.fromkeys(_CRITERION_FIELDS, "")] * min(_EMPTY_CRITERIA, MAX_CRITERIA - len(rows))


def _criterion(number: int, row: dict[str, str]) -> Criterion:
    row = row | {"points": with_decimal_point(row["points"])}
    try:
        return Criterion.model_validate({name: text for name, text in row.items() if text})
    except ValidationError as error:
        raise UsageError(f"For criterion {number}: {describe_form_faults(Criterion, error)}") from None


def _form(visit: Visit, slug: str | None) -> Response:
    assignment = visit.service.assignments.get(visit.user, slug) if slug else None
    values: dict[str, Any] = {
        name: None if field.is_required() else field.default for name, field in Terms.model_fields.items()
    }
    values |= dict(assignment.terms if assignment else ())
    time_zone = visit.text("time_zone") or values["time_zone"]
    items = {item.problem: item for item in values.pop("problems") or ()}
    problems = {one.slug: one for one in visit.service.catalogue.in_order(visit.user)}
    offered = [*items, *(name for name, one in problems.items() if not (one.retired or name in items))]
    return visit.page(
        "course/terms.html",
        assignment=assignment,
        terms=values,
        times={
            name: time_field(
                visit, name, values[name], time_zone if name in visit.form else values["time_zone"]
            )
            for name in _TIMES
        },
        section_rows=_section_rows(visit, values["section_due_at"], values["time_zone"]),
        criterion_rows=_criterion_rows(visit, values["rubric"]),
        chosen=items,
        rows=[(problems[name], items.get(name) or Item(problem=name)) for name in offered],
        time_zones=sorted(time_zones()),
    )


def _item_sent(visit: Visit, name: str) -> Item:
    points, speed_points = (visit.decimal(f"{part}.{name}") for part in ("points", "speed_points"))
    try:
        return Item.model_validate({"problem": name, "points": points, "speed_points": speed_points or 0})
    except ValidationError as error:
        raise UsageError(f"For {name}: {describe_form_faults(Item, error)}") from None


def _terms_sent(visit: Visit) -> Terms:
    if not (items := [_item_sent(visit, name) for name in visit.texts("problem")]):
        raise UsageError("Choose at least one problem.")
    time_zone = visit.text("time_zone") or "UTC"
    times = {name: time_sent(visit, name, str(Terms.model_fields[name].title), time_zone) for name in _TIMES}
    by_section = {
        name: time
        for at, name in enumerate(visit.texts("section"))
        if (time := time_sent(visit, f"due_in_{at}", f"Due for {name}", time_zone))
    }
    return visit.asked(
        Terms,
        problems=items,
        section_due_at=by_section,
        rubric=[_criterion(*one) for one in enumerate(_criteria_sent(visit), 1)],
        **{name: time for name, time in times.items() if time},
        **{name: text for name in _DECIMALS if (text := visit.decimal(name))},
    )


def _save(visit: Visit, slug: str | None) -> Response:
    def act(confirmed: str) -> Response:
        name, terms = slug or visit.asked(_Named).short_name, _terms_sent(visit)
        visit.service.assignments.put(
            visit.user, name, terms, must_be_new=slug is None, expected=visit.version, confirmed=confirmed
        )
        return visit.go(
            visit.url_for("assignments.assignment_page", slug=name),
            f"The assignment is saved. It is due {terms.local(terms.due_at)}.",
        )

    return attempt_confirmed(visit, act, lambda: _form(visit, slug))


@router.get("/assignments")
def list_page(visit: Staff) -> Response:
    return visit.page("course/assignments.html", assignments=visit.service.assignments.all(visit.user))


@router.get("/new-assignment")
def new_page(visit: Instructor) -> Response:
    return _form(visit, None)


@router.post("/new-assignment", dependencies=[long_form(TERMS_BYTES)])
def create(visit: Instructor) -> Response:
    return _save(visit, None)


@router.get("/assignments/{slug}")
def assignment_page(visit: Staff, slug: str, before: Cursor = 0) -> Response:
    adjustments, assignment = visit.service.adjustments, visit.service.assignments.get(visit.user, slug)
    newest = adjustments.page(visit.user, slug, None, 1)  # first, so that the page shows at least that
    found = adjustments.page(visit.user, slug, before, PAGE_SIZE + 1)
    log, more = visit.paged(found, "before", lambda one: one.id)
    return visit.page(
        "course/assignment.html",
        assignment=assignment,
        seen=newest[0].id if newest else 0,
        in_force=adjustments.in_force(visit.user, slug),
        due=time_field(visit, "due_at", None, assignment.terms.time_zone),
        log=log,
        more=more and visit.url_for("assignments.assignment_page", slug=slug) + more,
    )


@router.get("/assignments/{slug}/edit")
def edit_page(visit: Instructor, slug: str) -> Response:
    return _form(visit, slug)


@router.post("/assignments/{slug}/edit", dependencies=[long_form(TERMS_BYTES)])
def edit(visit: Instructor, slug: str) -> Response:
    visit.service.assignments.get(visit.user, slug)
    return _save(visit, slug)


@router.post("/assignments/{slug}/delete")
def delete(visit: Instructor, slug: str) -> Response:
    def act() -> Response:
        visit.service.assignments.delete(visit.user, slug, visit.version)
        return visit.go(visit.url_for("assignments.list_page"), "The assignment is deleted.")

    return visit.attempt(act, lambda: assignment_page(visit, slug))
