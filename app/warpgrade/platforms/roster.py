"""A class list, from Canvas's gradebook export, Moodle's participants or worksheet, or any CSV."""

import re
import unicodedata
from dataclasses import dataclass

from warpgrade.errors import UsageError
from warpgrade.platforms.tables import Row, Table, heading_key, quoted, read_table, tidy

MAX_FIELD_CHARS = 200

# What a column can hold, and the `heading_key`s that say so.
_HEADINGS = {
    "login": "login loginid loginname username netid anmeldename benutzername nomdutilisateur",
    "SIS login": "sislogin sisloginid",
    "email": "email emailaddress mail studentemail emailadresse adressedecourriel courriel correo "
    "correoelectronico direcciondecorreo",
    "Canvas id": "canvasid canvasuserid",
    "student id": "sisid sisuserid studentid studentnumber studentno idnumber sid matrikelnummer",
    "id": "id userid",
    "name": "name fullname displayname studentname vollstandigername nom nomcomplet nombre nombrecompleto",
    "student": "student",
    "first name": "firstname first givenname forename vorname prenom",
    "last name": "lastname last surname familyname nachname nomdefamille apellido apellidos",
    "section": "section sections sectionname",
    "group": "group groups gruppe gruppen groupe groupes grupo grupos",
}
_KINDS = {key: kind for kind, keys in _HEADINGS.items() for key in keys.split()}
_IDENTIFIERS = ("login", "SIS login", "email", "student id", "Canvas id", "id")  # the first gives the login
_NAMES = ("name", "student", "first name", "last name")
EMAIL = re.compile(r"[^\s@<>,;]+@[^\s@<>,;]+")
_ADDRESSED = re.compile(r"[^<>@]*<([^<>]+)>|mailto:(.+)", re.IGNORECASE)
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+|\dE\+\d+", re.IGNORECASE)
_AS_NUMBER = re.compile(r"(\d+)[.,]00?")
_GROUPED = re.compile(r"\d{1,3}([.,'\u2019 ]\d{3})+([.,]00?)?")


@dataclass(frozen=True)
class RosterEntry:
    login: str
    display_name: str
    email: str | None = None
    section: str | None = None
    canvas_id: str | None = None
    sis_id: str | None = None
    sis_login: str | None = None

    @property
    def address(self) -> str | None:
        """The email, or else the login if that is one."""
        return self.email or next(filter(EMAIL.fullmatch, (self.login, self.sis_login or "")), None)


def caseless(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def read_roster(data: bytes) -> list[RosterEntry]:
    """Every student, or a UsageError: never a part of the file."""
    table = read_table(
        data, _rate_header, "a roster needs a column headed login, username, email, id or name"
    )
    columns = _columns(table)
    records = {row.number: _record(row, columns) for row in table.rows}
    if _is_from_canvas(columns, records):
        records = _canvas_students(records)
    has_identifiers = any(record.keys() & _IDENTIFIERS for record in records.values())
    entries = {
        number: _entry(number, record, has_identifiers)
        for number, record in records.items()
        if record.keys() & {*_IDENTIFIERS, *_NAMES}
    }
    if not entries:
        raise UsageError("The file has a header but no students.")
    _refuse_duplicates(entries)
    return list(entries.values())


def _rate_header(keys: set[str]) -> int:
    kinds = {_KINDS[key] for key in keys if key in _KINDS}
    return len(kinds) if kinds & {*_IDENTIFIERS, *_NAMES} else 0


def _columns(table: Table) -> dict[str, int]:
    """Where each kind of value is."""
    found: dict[str, int] = {}
    for index, heading in enumerate(table.header):
        kind = _KINDS.get(heading_key(heading))
        if kind is None or not any(row.cells[index].strip() for row in table.rows):
            continue
        first = found.setdefault(kind, index)
        if first != index and any(row.cells[first] != row.cells[index] for row in table.rows):
            raise UsageError(
                f"Columns {first + 1} ({quoted(table.header[first])}) and {index + 1} ({quoted(heading)}) "
                f"could both be the {kind}. Rename or remove one."
            )
    return found


def _record(row: Row, columns: dict[str, int]) -> dict[str, str]:
    """The row's values that are not empty."""
    for kind, index in columns.items():
        cell = row.cells[index].strip()
        _check_length(row.number, kind, cell)
        if re.search(r"[\r\n]", cell) and re.search(r"[,;\t|]", cell):
            raise UsageError(f"Row {row.number}: the {kind} runs over several lines. Look for a stray quote.")
    return {kind: value for kind, index in columns.items() if (value := tidy(row.cells[index]))}


def _check_length(number: int, kind: str, value: str) -> None:
    if len(value) > MAX_FIELD_CHARS:
        raise UsageError(f"Row {number}: the {kind} has over {MAX_FIELD_CHARS} characters.")


def _is_from_canvas(columns: dict[str, int], records: dict[int, dict[str, str]]) -> bool:
    """Elsewhere `ID` is the school's number, which Canvas would take for another student's."""
    has_points_row = any(_name(record).casefold() == "points possible" for record in records.values())
    return has_points_row or ("id" in columns and "SIS login" in columns)


def _canvas_students(records: dict[int, dict[str, str]]) -> dict[int, dict[str, str]]:
    students: dict[int, dict[str, str]] = {}
    for number, record in records.items():
        name = _name(record).casefold()
        # The rows of points and of posting policy come first, and their labels may be translated.
        is_label = not record.keys() & _IDENTIFIERS and (not students or name == "points possible")
        is_test_student = name in ("student, test", "test student") and "student id" not in record
        if not (is_label or is_test_student):
            students[number] = {"Canvas id" if kind == "id" else kind: v for kind, v in record.items()}
    return students


def _name(record: dict[str, str]) -> str:
    whole = record.get("name") or record.get("student", "")
    first, last = record.get("first name", ""), record.get("last name", "")
    # Beside a column for one half, "Name" is the other half.
    if whole and (bool(first) == bool(last) or f" {first or last} " in f" {whole.replace(',', ' ')} "):
        return whole
    return f"{first or whole} {last or whole}".strip()


def _entry(number: int, record: dict[str, str], has_identifiers: bool) -> RosterEntry:
    ids = {kind: _identifier(number, kind, record[kind]) for kind in _IDENTIFIERS if kind in record}
    name = _name(record)
    if has_identifiers and not ids:
        raise UsageError(f"Row {number} ({quoted(name)}) has no login, email or id, though other rows do.")
    login = next(iter(ids.values()), name)
    entry = RosterEntry(
        login=login,
        display_name=name or login,
        email=ids.get("email"),
        section=record.get("section") or record.get("group"),
        canvas_id=ids.get("Canvas id"),
        sis_id=ids.get("student id") or ids.get("id"),
        sis_login=ids.get("SIS login"),
    )
    for field, value in vars(entry).items():
        _check_length(number, field.replace("_", " "), value or "")
    return entry


def _identifier(number: int, kind: str, value: str) -> str:
    about = f"Row {number}: the {kind} {quoted(value)}"
    if kind == "email":
        if addressed := _ADDRESSED.fullmatch(value):
            value = addressed[1] or addressed[2]
        if not EMAIL.fullmatch(value):
            raise UsageError(f"{about} is not one email address.")
        return value
    if _ROUNDED.fullmatch(value) or _GROUPED.fullmatch(value):
        raise UsageError(
            f"{about} was reformatted by a spreadsheet. Format the column as text, and fill it again."
        )
    if " " in value:
        raise UsageError(f"{about} holds a space. If the row is no student, remove it.")
    if as_number := _AS_NUMBER.fullmatch(value):
        value = as_number[1]
    if kind == "Canvas id" and not re.fullmatch("[0-9]+", value):
        raise UsageError(f"{about} is not a number.")
    return value


def _refuse_duplicates(entries: dict[int, RosterEntry]) -> None:
    seen: dict[tuple[str, str], int] = {}
    for number, entry in entries.items():
        unique = {
            "email": entry.email,
            "Canvas id": entry.canvas_id,
            "student id": entry.sis_id,
            "login": entry.login,
        }
        for kind, value in unique.items():
            if value and (first := seen.setdefault((kind, caseless(value)), number)) != number:
                is_name = kind == "login" and value == entry.display_name
                advice = "Remove one" + (
                    ", or tell them apart in a login or email column." if is_name else "."
                )
                raise UsageError(f"Rows {first} and {number} have the same {kind}, {quoted(value)}. {advice}")
