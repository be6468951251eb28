"""Source for a page: highlighted, or compared with an earlier attempt. The work on a hostile file is bounded."""

import difflib
from dataclasses import dataclass
from typing import Literal

from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

MAX_LINES = 5000
_MAX_HIGHLIGHTED_CHARS, _MAX_HIGHLIGHTED_LINES = 24_000, 600
MAX_COMPARED_LINES = 600
_MAX_EXCERPT_CHARS = 80


def _lines(source: str) -> list[str]:
    return source.removesuffix("\n").split("\n")


def highlighted_lines(source: str) -> list[Markup]:
    """At most MAX_LINES."""
    lines = _lines(source)
    if len(source) > _MAX_HIGHLIGHTED_CHARS or len(lines) > _MAX_HIGHLIGHTED_LINES:
        return [escape(line) for line in lines[:MAX_LINES]]
    html = highlight(source, PythonLexer(stripnl=False), HtmlFormatter(nowrap=True))
    return [Markup(line) for line in _lines(html)]


def first_line_not_in(source: str, other: str) -> str:
    known = set(_lines(other))
    return next(
        (line.strip()[:_MAX_EXCERPT_CHARS] for line in _lines(source) if line.strip() and line not in known),
        "",
    )


@dataclass(frozen=True)
class DiffLine:
    kind: Literal["same", "removed", "added", "gap"]
    number: int | None = None
    html: Markup = Markup()  # noqa: RUF009


def compare(before: str, after: str) -> list[DiffLine] | None:
    """The changes with three lines around each. None if a file is too long."""
    old, new = _lines(before), _lines(after)
    if max(len(old), len(new)) > MAX_COMPARED_LINES:
        return None
    old_html, new_html, found = highlighted_lines(before), highlighted_lines(after), list[DiffLine]()
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes():
        found += [DiffLine("gap")] * bool(found)
        for tag, old_start, old_end, new_start, new_end in group:
            if tag != "equal":
                found += [DiffLine("removed", at + 1, old_html[at]) for at in range(old_start, old_end)]
            found += [
                DiffLine("same" if tag == "equal" else "added", at + 1, new_html[at])
                for at in range(new_start, new_end)
            ]
    return found
