"""JSON from users. An empty list is two bytes to write, and costs thirty times that to hold."""

import json
import re
from typing import Any

_MAX_DEPTH = 100
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{},]', re.DOTALL)


class ExcessiveJsonError(ValueError):
    """Its message goes on from "The JSON"."""


def load_json(text: str, max_values: int, **options: Any) -> Any:
    """As `json.loads`, once it is known to be neither too deep nor made of too many values."""
    depth = values = strings = 0
    for token in _TOKEN.finditer(text):
        mark = text[token.start()]
        if mark == '"':
            strings += 1
        elif mark == ",":
            values += 1
        elif mark in "[{":
            depth, values = depth + 1, values + 1
        else:
            depth -= 1
        if depth < 0 or strings > 2 * values + 1:
            break  # it is broken by here, so the parser will go no further
        if depth > _MAX_DEPTH:
            raise ExcessiveJsonError(f"is nested too deeply: the limit is {_MAX_DEPTH} levels")
        if values > max_values:
            raise ExcessiveJsonError(f"has too many values: the limit is {max_values:,}")
    return json.loads(text, **options)
