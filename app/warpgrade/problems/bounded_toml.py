"""Parses problem.toml. tomllib recurses into each bracket, and its cost grows with the square of a key's parts."""

import re
import tomllib
from typing import Any

_MAX_KIB = 256  # as for any file of a problem, so that every stored version opens
_MAX_DEPTH = 32
# A string that is never closed runs to its end, so that no match is tried twice.
_TOKEN = re.compile(
    r"""\#.*
    | \"\"\"(?:\\[\s\S]?|[^\\])*?(?:\"{3,5}|\Z) | '''[\s\S]*?(?:'{3,5}|\Z) | "(?:\\.|[^"\\\n])*"? | '[^'\n]*'?
    | [\[\]{}.,=\n]""",
    re.VERBOSE,
)


class ExcessiveTomlError(ValueError):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def load_toml(text: str) -> dict[str, Any]:
    """Raises ValueError, which is an ExcessiveTomlError if the text was not even parsed."""
    if len(text.encode(errors="replace")) > _MAX_KIB * 1024:
        raise ExcessiveTomlError(f"The file is larger than {_MAX_KIB} KiB.")
    depth, dots, line = 0, 0, 1
    for token in _TOKEN.findall(text):
        line += token.count("\n")
        depth += (token in "[{") - (token in "]}")
        dots = dots + 1 if token == "." else dots if token[0] in "\"'" else 0
        if depth > _MAX_DEPTH:
            raise ExcessiveTomlError(
                f"Its arrays or tables are nested too deeply: the limit is {_MAX_DEPTH} levels.", line
            )
        if dots > _MAX_DEPTH:
            raise ExcessiveTomlError(f"A key has more than {_MAX_DEPTH} dots.", line)
    return tomllib.loads(text)
