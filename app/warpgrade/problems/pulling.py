"""The copy of a problem that a student gets: no answers, and no hidden cases.

The cases are cut out of the text, since TOML libraries hand a comment above a table to the table before it.
"""

import itertools
import re
import tomllib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from warpgrade.problems.folder import Problem

_TOKEN = re.compile(
    r"""\#.*
    | \"\"\"(?:\\[\s\S]|[^\\])*?\"{3,5} | '''[\s\S]*?'{3,5} | "(?:\\.|[^"\\])*" | '[^']*'
    | [\w+:.-]+ | \S | \n""",
    re.VERBOSE,
)
_BLANK_LINES = re.compile(r"(\n(?:[ \t]*\n)+)")

_Tokens = Sequence[re.Match[str]]


class _Piece(NamedTuple):
    """A statement, or a case in an inline array, without the comments around it."""

    start: int
    end: int
    is_hidden: bool


def pulled_files(problem: Problem) -> dict[str, str]:
    files, hidden = problem.student_files(), [case.hidden for case in problem.spec.cases]
    return files | {"problem.toml": without_cases(files["problem.toml"], hidden)}


def without_cases(toml: str, hidden: list[bool]) -> str:
    """A comment next to a hidden case is kept only if it touches something that stays, and not that case."""
    if not any(hidden):
        return toml
    edge = _Piece(len(toml), len(toml), False)
    pieces = [_Piece(0, 0, False), *_pieces(list(_TOKEN.finditer(toml)), hidden), edge]
    kept: list[str] = []
    for before, after in itertools.pairwise(pieces):
        gap = toml[before.end : after.start]
        if not before.is_hidden:
            kept += toml[before.start : before.end], _below(gap) if after.is_hidden else gap
        elif not after.is_hidden:
            kept.append(_above(gap) if after is not edge else "\n")
    return "".join(kept)


def _below(gap: str) -> str:
    """Of the comments between what stays and a hidden case, those of the former. It ends within a line."""
    first, *others = _BLANK_LINES.split(gap)
    return first if others else gap.partition("\n")[0]


def _above(gap: str) -> str:
    """The same, between a hidden case and what stays."""
    *others, last = _BLANK_LINES.split(gap)
    return f"\n\n{last}" if others else "\n" + gap.rpartition("\n")[2]


def _pieces(tokens: _Tokens, hidden: list[bool]) -> Iterator[_Piece]:
    is_top_level, is_hidden, case = True, False, -1
    for statement in _split([token for token in tokens if token[0][0] != "#"], "\n"):
        start, end = statement[0].start(), statement[-1].end()
        words = [token[0] for token in statement]
        if words[0] == "[":
            under_cases = tomllib.loads("".join(words)).get("cases")
            case += isinstance(under_cases, list)
            is_top_level, is_hidden = False, under_cases is not None and hidden[case]
        elif is_top_level and words[1] == "=" and "cases" in tomllib.loads(f"{words[0]} = 0"):
            yield _Piece(start, statement[2].end(), False)
            cases = _split(statement[3:-1], ",")
            yield from (_Piece(one[0].start(), one[-1].end(), hidden[at]) for at, one in enumerate(cases))
            start = statement[-1].start()
        yield _Piece(start, end, is_hidden)


def _split(tokens: _Tokens, separator: str) -> Iterator[_Tokens]:
    """Outside all brackets. A comma stays with what it ends."""
    depth, part = 0, []
    for token in tokens:
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if token[0] != "\n":
            part.append(token)
        if token[0] == separator and not depth and part:
            yield part
            part = []
    if part:
        yield part
