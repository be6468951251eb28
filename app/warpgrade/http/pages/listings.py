"""Source for a page: highlighted, or compared with an earlier attempt. The work on a hostile file is bounded."""

import difflib
from collections.abc import Mapping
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
_FILES_WORTH = 4  # of those limits, for all of a submission's files


def _lines(source: str) -> list[str]:
    return source.removesuffix("\n").split("\n")


def highlighted_lines(source: str) -> list[Markup]:
    """At most MAX_LINES."""
    lines = _lines(source)
    if len(source) > _MAX_HIGHLIGHTED_CHARS or len(lines) > _MAX_HIGHLIGHTED_LINES:
        return [escape(line) for line in lines[:MAX_LINES]]
    html = highlight(source, PythonLexer(stripnl=False), HtmlFormatter(nowrap=True))
    return [Markup(line) for line in _lines(html)]


@dataclass(frozen=True)
class Listed:
    path: str  # empty for a lone file
    lines: list[Markup]
    is_cut: bool


def listed(files: Mapping[str, str]) -> list[Listed]:
    """At most MAX_LINES in all."""
    found, room, chars = [], MAX_LINES, 0
    for path, source in files.items():
        chars += len(source)
        plain = _lines(source)
        is_highlighted = chars <= _FILES_WORTH * _MAX_HIGHLIGHTED_CHARS
        lines = highlighted_lines(source)[:room] if is_highlighted else list(map(escape, plain[:room]))
        found.append(Listed(path, lines, is_cut=len(plain) > room))
        room -= len(lines)
    return found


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
    if _lines(before) == _lines(after):
        return []
    old, new = (_lines(source) if source else [] for source in (before, after))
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


def compare_files(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, list[DiffLine] | None]:
    """For each path that differs."""
    found, lines, chars = {}, 0, 0
    for path in sorted({*before, *after}):
        old, new = before.get(path, ""), after.get(path, "")
        if _lines(old) != _lines(new):
            lines += max(old.count("\n"), new.count("\n"))
            chars += min(max(len(old), len(new)), _MAX_HIGHLIGHTED_CHARS)
            has_room = (
                lines <= _FILES_WORTH * MAX_COMPARED_LINES and chars <= _FILES_WORTH * _MAX_HIGHLIGHTED_CHARS
            )
            found[path] = compare(old, new) if has_room else None
    return found
