"""The submissions in a JSON Lines file: an object on each line, with the code in one of its fields."""

import io
import json
import math
from pathlib import Path

from pydantic import JsonValue

from warpgrade.batch.items import MAX_ITEMS, Item, Listing
from warpgrade.bounded_json import ExcessiveJsonError, load_json
from warpgrade.errors import UsageError

MAX_BYTES = 2**30
_MAX_VALUES = 10_000_000  # on a line, which may carry the probabilities of each token of a long reply
CODE_FIELDS = ("source", "code", "completion", "response", "reply", "solution")
ID_FIELDS = ("id", "task_id", "sample_id", "custom_id")


def list_lines(path: Path, code_field: str | None, id_field: str | None) -> Listing:
    """A faulty line refuses the file, before anything is graded."""
    items: list[Item] = []
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is too large: the limit is {MAX_BYTES // 2**30} GiB.")
        with path.open("rb") as file:
            lines = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)))
            for number, line in enumerate(lines, 1):
                if text := line.lstrip("\ufeff").strip():
                    items.append(_item(f"{path.name}:{number}", text, code_field, id_field))
                if len(items) > MAX_ITEMS:
                    raise UsageError(f"{path} has too many lines: the limit is {MAX_ITEMS:,}.")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise UsageError(f"{path} must be saved as UTF-8.") from None
    return Listing(items)


def _item(place: str, line: str, code_field: str | None, id_field: str | None) -> Item:
    fields = _object(place, line)
    present = repr(list(fields))[:300]
    holders = [name for name in ([code_field] if code_field else CODE_FIELDS) if name in fields]
    if len(holders) != 1:
        raise UsageError(f"{place}: which of {present} holds the code? Name it with --code-field.")
    if id_field and id_field not in fields:
        raise UsageError(f"{place}: there is no field {id_field!r}, only {present}.")
    identifier = fields.get(id_field or next((name for name in ID_FIELDS if name in fields), "id"))
    code = fields.pop(holders[0])
    if not isinstance(code, str | None):  # null is a model that gave no answer
        raise UsageError(f"{place}: the field {holders[0]!r} must be a string.")
    data = (code or "").encode(errors="surrogatepass")
    return Item(place, lambda: data, identifier, fields=fields, is_line=True)


def _object(place: str, line: str) -> dict[str, JsonValue]:
    try:
        value = load_json(line, _MAX_VALUES, strict=False, parse_float=_finite, parse_constant=_finite)
    except json.JSONDecodeError as error:
        raise UsageError(f"{place}: not one JSON object: {error.msg} at column {error.colno}.") from None
    except ExcessiveJsonError as error:
        raise UsageError(f"{place}: the JSON {error}.") from None
    except ValueError:
        raise UsageError(f"{place}: the JSON has too long a number.") from None
    if not isinstance(value, dict):
        raise UsageError(f"{place}: each line must be a JSON object.")
    return value


def _finite(text: str) -> float | None:
    """The fields are written out again, as strict JSON."""
    return number if math.isfinite(number := float(text)) else None
