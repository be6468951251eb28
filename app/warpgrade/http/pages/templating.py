"""Jinja2, and the filters of the templates. Everything is escaped unless a filter here has built it."""

import dataclasses
import functools
import re
import zoneinfo
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from warpgrade.display import overview
from warpgrade.display.figures import column_titles, curves_of, figure_rows, rate_text, tflops_of, timed_cases
from warpgrade.display.launches import launch_tables
from warpgrade.grading.reporting.profile import best_warps
from warpgrade.http.pages import listings, prose
from warpgrade.http.pages.links import Links
from warpgrade.problems.pictures import is_picture
from warpgrade.service.staleness import version_of
from warpgrade.store.tables import now

STATIC = Path(__file__).with_name("static")


def has_editor() -> bool:
    return (STATIC / "editor.js").exists()


def _moment(at: datetime, time_zone: str | None = None) -> Markup:
    """With no zone, the page's script rewrites it in the reader's own."""
    local = at.astimezone(zoneinfo.ZoneInfo(time_zone or "UTC"))
    return Markup('<time datetime="{}" data-zone="{}">{}</time>').format(
        at.astimezone(UTC).isoformat(), time_zone or "", f"{local.day} {local:%b %Y, %H:%M %Z}"
    )


def _with_code(text: str) -> Markup:
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


_FILTERS: dict[str, Any] = {
    "as_dict": dataclasses.asdict,
    "moment": _moment,
    "with_code": _with_code,
    "prose": functools.lru_cache(maxsize=64)(prose.to_html),
    "students_prose": prose.students_html,
    "code_lines": listings.highlighted_lines,
    "first_line_not_in": listings.first_line_not_in,
    "line_at": lambda text, number: "".join(text.split("\n")[number - 1 : number]).strip(),
    "figure_rows": figure_rows,
    "column_titles": functools.partial(column_titles, between=" × "),
    "timed_cases": functools.partial(timed_cases, between=" × "),
    "launch_tables": functools.partial(launch_tables, between=" × "),
    "curves": curves_of,
    "overview_picture": overview.picture_of,
    "overview_words": overview.in_words,
    "rate": rate_text,
    "tflops": tflops_of,
    "best_warps": best_warps,
    "shape": lambda sizes: " × ".join(map(str, sizes.values())),
    "words": lambda name: re.sub("[_-]", " ", name).capitalize(),
    "points": lambda number: "–" if number is None else f"{number:g}",  # noqa: RUF001
    "counted": lambda number, noun: f"{number:,} {noun}{'s' * (number != 1)}",
    "phrase": lambda status: HTTPStatus(status).phrase,
}


def templates_with(links: Links) -> Environment:
    templates = Environment(
        loader=PackageLoader("warpgrade.http.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= _FILTERS
    templates.tests["warps"] = lambda name: name.startswith("warps-")
    templates.tests["picture"] = is_picture
    templates.globals |= {
        "has_editor": has_editor,
        "now": now,
        "url_for": links.url_for,
        "version_of": version_of,
        "zip": zip,
    }
    return templates
