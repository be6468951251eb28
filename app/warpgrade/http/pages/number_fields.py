"""Numbers as people type them. Their fields are plain text, since a browser's own reads `0,5` as 5."""

import re

from warpgrade.errors import UsageError

_IN_THOUSANDS = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")
_WITH_COMMA = re.compile(r"[0-9]*,[0-9]+")


def with_decimal_point(typed: str) -> str:
    """What is no number is left for its model to refuse."""
    if _IN_THOUSANDS.fullmatch(text := typed.strip()):
        raise UsageError(
            f"{text} can mean two numbers. Write {text.replace(',', '')} or {text.replace(',', '.')}."
        )
    return text.replace(",", ".") if _WITH_COMMA.fullmatch(text) else text
