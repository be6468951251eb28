"""CSV: read as spreadsheets really save it, and written so that no text becomes a formula."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from warpgrade.decoding import LAST_RESORT, decode
from warpgrade.errors import UsageError

MAX_BYTES = 8 * 2**20
MAX_ROWS = 20_000
MAX_COLUMNS = 2_000
_MAX_LINES = 10 * MAX_ROWS  # a cell may hold several
_ROWS_BEFORE_HEADER = 30
_HEADER_SEARCH_CHARS = 2**18

_DELIMITERS = ",;\t|"
_DECLARED_DELIMITER = re.compile(r'"?sep=([^\r\n"])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_OTHER_FORMATS = {
    b"PK\x03\x04": "a workbook (.xlsx, .ods, .numbers) or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook (.xls)",
    b"%PDF": "a PDF",
    b"\x1f\x8b": "a gzip archive",
}
_AS_CSV = 'Save the sheet as "CSV UTF-8".'
_END = "\0"  # no file that is read holds one

_SIGN = "[-=+@\uff0d\uff1d\uff0b\uff20]"
# A spreadsheet that expects semicolons also starts a cell after each of those, and after a line end.
_FORMULA = re.compile(rf'\A(?=[\s"]*+{_SIGN}|\t)|(?<=[;\t\n])(?="*+{_SIGN}| ++=)')
_GUARD = re.compile(rf"\A'(?={_SIGN})")
_TEXT_AS_FORMULA = re.compile(r'="([^"]*)"')  # how exports keep an id's leading zeros
_UNWRITABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOUR_CODE = re.compile("\x1b\\[[0-9;]*m")
_JOINERS = "\u200c\u200d"  # invisible, but part of some scripts' spelling


class Verbatim(str):
    """A cell that is written as it is, because a platform wrote it and will read it back."""


Cell = str | float | None


@dataclass(frozen=True)
class Row:
    number: int  # as a spreadsheet shows it
    cells: list[str]  # as many as the header has


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[Row]


def heading_key(heading: str) -> str:
    """A column's name without case, accents, spaces or punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", heading[:200].casefold())))


def tidy(cell: str) -> str:
    """The value that a person sees in the cell, on one line."""
    text = " ".join(cell.split())
    if not text.isprintable():
        text = _COLOUR_CODE.sub("", text)
        visible = (c for c in text if c in _JOINERS or unicodedata.category(c) not in ("Cc", "Cf", "Cs"))
        text = " ".join("".join(visible).split())
    if wrapped := _TEXT_AS_FORMULA.fullmatch(text):
        text = wrapped[1].strip()
    return unicodedata.normalize("NFC", _GUARD.sub("", text)) if text.strip(_JOINERS + " ") else ""


def quoted(text: str) -> str:
    """For a message: short, and with nothing that a terminal would act on."""
    return repr(text if len(text) <= 60 else text[:60] + "…")


def some_of(names: Sequence[str], most: int = 10) -> str:
    """For a message."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def read_table(data: bytes, rate_header: Callable[[set[str]], int], expected: str) -> Table:
    """The header is the early row whose `heading_key`s rate highest; `expected` describes it for an error."""
    text, delimiters = _decode(data), _DELIMITERS
    if declared := _DECLARED_DELIMITER.match(text):
        text, delimiters = text[declared.end() :], declared[1]
    if not text.strip():
        raise UsageError("The file is empty.")
    start = text[:_HEADER_SEARCH_CHARS]
    candidates = [
        (rate_header({heading_key(cell) for cell in row.cells[:MAX_COLUMNS]}), delimiter, row)
        for delimiter in delimiters
        for row in _first_rows(start, delimiter)
    ]
    if not any(rating for rating, _, _ in candidates):
        first_line = start.strip().splitlines()[0] if start.strip() else ""
        raise UsageError(f"No header row was found: {expected}. The file starts with {quoted(first_line)}.")
    _, delimiter, header = max(candidates, key=lambda candidate: candidate[0])
    rows = (row for row in _rows(text, delimiter) if row.number >= header.number)
    return _table(next(rows), rows, delimiter)


def _table(header: Row, rows: Iterable[Row], delimiter: str) -> Table:
    width, kept = len(header.cells), list[Row]()
    if width > MAX_COLUMNS:
        raise UsageError(f"Row {header.number} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
    for row in rows:
        if "".join(row.cells[width:]).strip():
            raise UsageError(
                f"Row {row.number} has {len(row.cells)} cells, but the header in row {header.number} has "
                f"{width}. Put quotes around a value that holds {delimiter!r}."
            )
        if len(kept) == MAX_ROWS or len(kept) * width > MAX_BYTES:
            raise UsageError(
                f"The table is too large: the limit is {MAX_ROWS:,} rows or {MAX_BYTES:,} cells."
            )
        if row.cells != header.cells:  # repeated where files were joined
            kept.append(Row(row.number, row.cells[:width] + [""] * (width - len(row.cells))))
    return Table(header.cells, kept)


def _first_rows(text: str, delimiter: str) -> Iterator[Row]:
    try:
        yield from itertools.islice(_rows(text, delimiter, is_whole=False), _ROWS_BEFORE_HEADER + 1)
    except UsageError:
        return  # if this is the delimiter, reading the whole file reports it


def _rows(text: str, delimiter: str, is_whole: bool = True) -> Iterator[Row]:
    """Those that are not empty."""
    lines = itertools.chain(io.StringIO(text, newline=""), [_END] * is_whole)
    number = 0
    try:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=f'{delimiter} "' in text)
        for number, cells in enumerate(reader, 1):
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                raise UsageError(f"Row {number} opens a quote that is never closed.")
            if number > 2**20:  # a whole sheet of empty rows
                raise UsageError(f"The table is too large: the limit is {MAX_ROWS:,} rows.")
            if "".join(cells).strip():
                yield Row(number, cells)
    except (csv.Error, ValueError):
        raise UsageError(
            f"Row {number + 1} has a cell of over {csv.field_size_limit():,} characters, "
            "or opens a quote that is never closed."
        ) from None


def _decode(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise UsageError(f"The file is too large: the limit is {MAX_BYTES // 2**20} MiB.")
    for signature, kind in _OTHER_FORMATS.items():
        if data.startswith(signature):
            raise UsageError(f"The file is {kind}, not CSV. {_AS_CSV}")
    whole = decode(data)
    if (nul := whole.text.find("\0")) >= 0:
        line = whole.text.count("\n", 0, nul) + 1
        raise UsageError(f"The file is not text, or is cut short: line {line} holds a NUL. {_AS_CSV}")
    text = whole.text if whole.encoding.startswith("utf") else "".join(_decoded_lines(data))
    return text.replace("\ufeff", "").rstrip("\x1a")


def _decoded_lines(data: bytes) -> Iterator[str]:
    """Each on its own, since a file that was joined from two can hold two encodings."""
    data = data.rstrip(b",;\t\r\n")
    if max(data.count(b"\n"), data.count(b"\r")) > _MAX_LINES:
        raise UsageError(f"The table is too large: the limit is {MAX_ROWS:,} rows.")
    for number, line in enumerate(map(decode, data.splitlines(keepends=True)), 1):
        if line.encoding == LAST_RESORT:
            raise UsageError(f"Line {number} is neither UTF-8 nor Windows-1252. {_AS_CSV}")
        yield line.text


def write_table(rows: Iterable[Sequence[Cell]]) -> bytes:
    """UTF-8, with commas. Text that a spreadsheet would compute gets an apostrophe before it."""
    output = io.StringIO()
    csv.writer(output).writerows(map(_written, row) for row in rows)
    return output.getvalue().encode()


def _written(cell: Cell) -> str:
    if cell is None:
        return ""
    if not isinstance(cell, str):
        return f"{round(cell, 6) + 0:f}".rstrip("0").rstrip(".")
    if isinstance(cell, Verbatim) or cell == "-":
        return str(cell)
    return _FORMULA.sub("'", _UNWRITABLE.sub("\ufffd", cell.replace("\r\n", "\n").replace("\r", "\n")))
