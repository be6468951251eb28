"""The student's text, made safe for a terminal: never read as markup or as an escape sequence."""

import re

from rich.padding import Padding
from rich.text import Text

_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], text), style)


def indented(text: str | Text, style: str = "", by: int = 2) -> Padding:
    return Padding.indent(plain(text, style) if isinstance(text, str) else text, by)


def shape_text(shape: dict[str, int]) -> str:
    return "×".join(map(str, shape.values()))
