"""Marks, written for a spreadsheet, for Canvas's import, or into Moodle's grading worksheet."""

import codecs
import html
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from warpgrade.errors import UsageError
from warpgrade.platforms.roster import RosterEntry, caseless
from warpgrade.platforms.tables import (
    Cell,
    Verbatim,
    heading_key,
    quoted,
    read_table,
    some_of,
    tidy,
    write_table,
)

_CANVAS_TOTAL = re.compile(r"(Current|Final) (Score|Points|Grade)|Override (Score|Grade)")
# Moodle finds these by their exact names, and reads their cells back.
_MOODLE_READS = {
    heading_key(name): name for name in ("Identifier", "Grade", "Last modified (grade)", "Feedback comments")
}
_MAXIMUM = re.compile(r"[0-9]{1,9}([.,][0-9]{1,9})?")
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9][.,][0-9]{3}")


@dataclass(frozen=True)
class Column:
    title: str
    points: float


@dataclass(frozen=True)
class Mark:
    score: float | None  # None: not graded, which is not a zero
    feedback: str = ""


@dataclass(frozen=True)
class Line:
    student: RosterEntry
    marks: list[Mark]  # one for each column


@dataclass(frozen=True)
class FilledWorksheet:
    data: bytes
    unmatched: list[str]  # a description of each row that fits nobody
    missing: list[str]  # the logins of those who have a mark and no row


def scaled(
    columns: Sequence[Column], lines: Sequence[Line], points: float
) -> tuple[list[Column], list[Line]]:
    """One assignment's marks, out of the points that it has on a platform."""
    if len(columns) != 1:
        raise UsageError("Scores are scaled for one assignment at a time. Name it.")
    (column,) = columns
    if column.points <= 0:
        raise UsageError(f"{quoted(column.title)} is worth no points, so it cannot be scaled.")
    return [Column(column.title, points)], [
        Line(line.student, [Mark(mark.score and mark.score / column.points * points, mark.feedback)])
        for line in lines
        for mark in line.marks
    ]


def plain_csv(columns: Sequence[Column], lines: Sequence[Line]) -> bytes:
    """Every student: the scores, their total, then the feedback."""
    titles = [column.title for column in columns]
    feedback = [f"{title}: feedback" for title in titles]
    rows: list[list[Cell]] = [
        ["login", "name", "email", "section", "student id", *titles, "total", *feedback]
    ]
    for line in lines:
        student, scores = line.student, _scores(line, columns)
        given = [score for score in scores if score is not None]
        identity = [student.login, student.display_name, student.email, student.section, student.sis_id]
        rows.append([*identity, *scores, sum(given) if given else None, *(m.feedback for m in line.marks)])
    data = write_table(rows)
    return data if data.isascii() else codecs.BOM_UTF8 + data  # without which Excel garbles accents


def _check_canvas_titles(columns: Sequence[Column]) -> None:
    for title, count in Counter(column.title for column in columns).items():
        if total := _CANVAS_TOTAL.search(title):
            raise UsageError(
                f"Canvas ignores the column {quoted(title)}, for {total[0]!r}. Change the title."
            )
        if count > 1:
            raise UsageError(f"Canvas cannot tell apart {count} columns titled {quoted(title)}.")


def canvas_csv(columns: Sequence[Column], lines: Sequence[Line]) -> bytes:
    """Leaves out students with no score, since Canvas takes an empty cell as a change."""
    _check_canvas_titles(columns)
    titles = [column.title for column in columns]
    rows: list[list[Cell]] = [
        ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", *titles],
        ["    Points Possible", None, None, None, None, *(column.points for column in columns)],
    ]
    for line in lines:
        student, scores = line.student, _scores(line, columns)
        if any(score is not None for score in scores):
            ids = [student.canvas_id, student.sis_id, student.sis_login]
            rows.append([student.display_name, *ids, student.section, *scores])
    return write_table(rows)


def canvas_warnings(columns: Sequence[Column], lines: Sequence[Line]) -> list[str]:
    """What Canvas will do with that file that its sender may not expect. Refuses what `canvas_csv` would."""
    _check_canvas_titles(columns)
    written = [line for line in lines if any(mark.score is not None for mark in line.marks)]
    points = ", ".join(f"{column.title} is out of {column.points:g}" for column in columns)
    warnings = [
        f"Canvas does not scale scores, and here {points}. Give its assignments the same points, or export one "
        "assignment at a time with the points that it has there.",
        "Publish the assignments in Canvas first. For one that is unpublished, it offers to make a second.",
    ]
    if with_gaps := [
        line.student.login for line in written if any(mark.score is None for mark in line.marks)
    ]:
        warnings.append(
            "Canvas takes an empty cell as a change, and erases the grade that it has there. These rows have one: "
            f"{some_of(with_gaps)}. An export of one assignment has none."
        )
    if unknown := [one.login for line in written for one in [line.student] if not _canvas_knows(one)]:
        warnings.append(
            f"Canvas can match these students only by name, since they have no id: {some_of(unknown)}."
        )
    return warnings


def _canvas_knows(student: RosterEntry) -> bool:
    return bool(student.canvas_id or student.sis_id or student.sis_login)


def _scores(line: Line, columns: Sequence[Column]) -> list[float | None]:
    marks = (mark for mark, _ in zip(line.marks, columns, strict=True))
    return [None if mark.score is None else round(mark.score, 2) for mark in marks]


def fill_moodle_worksheet(worksheet: bytes, column: Column, lines: Sequence[Line]) -> FilledWorksheet:
    """Only the rows of students who have a mark change."""
    table = read_table(
        worksheet,
        lambda keys: len(keys & _MOODLE_READS.keys()),
        "Moodle's grading worksheet, downloaded in English, has the columns Identifier and Grade",
    )
    keys = [heading_key(heading) for heading in table.header]
    _check_worksheet(keys, column)
    records = [{key: tidy(cell) for key, cell in zip(keys, row.cells, strict=True)} for row in table.rows]
    rows: list[Sequence[Cell]] = [[_MOODLE_READS.get(k, h) for k, h in zip(keys, table.header, strict=True)]]
    matches, unmatched = _match(records, lines), []
    for row, record, line in zip(table.rows, records, matches, strict=True):
        cells: list[Cell] = [
            Verbatim(cell) if key in _MOODLE_READS else cell
            for key, cell in zip(keys, row.cells, strict=True)
        ]
        rows.append(cells)
        if line is None:
            who = ", ".join(filter(None, map(record.get, ("identifier", "fullname", "emailaddress"))))
            unmatched.append(f"Row {row.number}: {who}")
            continue
        (mark,) = line.marks
        if mark.score is None:
            continue
        # Moodle skips a grade outside its range, so extra credit is cut to the maximum.
        maximum = _maximum(row.number, record["maximumgrade"])
        cells[keys.index("grade")] = min(maximum, round(max(0, mark.score) / column.points * maximum, 2))
        if mark.feedback and "feedbackcomments" in keys:
            cells[keys.index("feedbackcomments")] = html.escape(mark.feedback, quote=False)  # shown as HTML
    placed = {line.student.login for line in matches if line}
    marked = (line.student.login for line in lines if line.marks[0].score is not None)
    return FilledWorksheet(write_table(rows), unmatched, [login for login in marked if login not in placed])


def _check_worksheet(keys: list[str], column: Column) -> None:
    if "scale" in keys and "maximumgrade" not in keys:
        raise UsageError("The Moodle assignment is graded on a scale. Set its grade type to Point.")
    for name in ("Identifier", "Grade", "Maximum Grade", "Last modified (grade)"):
        if (count := keys.count(heading_key(name))) != 1:
            raise UsageError(
                f"The worksheet has {count or 'no'} columns headed {name!r}, and needs one. "
                "Download the grading worksheet again, in English."
            )
    if not {"emailaddress", "fullname"} & set(keys):
        raise UsageError("The worksheet has no names or emails. Reveal students' identities in Moodle first.")
    if column.points <= 0:
        raise UsageError(f"{quoted(column.title)} is worth no points, so it cannot be scaled to Moodle's.")


def _maximum(number: int, text: str) -> float:
    if not _MAXIMUM.fullmatch(text) or _THOUSANDS_OR_DECIMALS.fullmatch(text):
        raise UsageError(f"Row {number}: write the maximum grade {quoted(text)} as a plain number, like 100.")
    return float(text.replace(",", "."))


def _match(records: list[dict[str, str]], lines: Sequence[Line]) -> list[Line | None]:
    by_email, by_name = defaultdict[str, list[Line]](list), defaultdict[str, list[Line]](list)
    for line in lines:
        by_email[caseless(line.student.address or line.student.login)].append(line)
        by_name[_name_key(line.student.display_name)].append(line)
    found = [_only(by_email[caseless(record.get("emailaddress", ""))]) for record in records]
    taken = {line.student.login for line in found if line}
    names = [_name_key(record.get("fullname", "")) for record in records]
    rows_named = Counter(names)
    for index, name in enumerate(names):
        namesake = _only(by_name[name]) if name and rows_named[name] == 1 else None
        if found[index] or not namesake or namesake.student.login in taken:
            continue
        # Two addresses that differ are two people.
        if not (records[index].get("emailaddress") and namesake.student.address):
            found[index] = namesake
    return found


def _only(lines: list[Line]) -> Line | None:
    return lines[0] if len(lines) == 1 else None


def _name_key(name: str) -> str:
    """The same for "Last, First" and "First Last"."""
    last, _, first = name.partition(",")
    return " ".join(caseless(f"{first} {last}").split())
