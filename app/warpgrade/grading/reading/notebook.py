"""The Python in a Jupyter notebook."""

import json
import re
from typing import Any

from warpgrade.bounded_json import ExcessiveJsonError, load_json
from warpgrade.grading.basics import MAX_FILE_BYTES
from warpgrade.grading.findings.codes import Rejected

_MAX_VALUES = MAX_FILE_BYTES // 8  # Jupyter gives each an indented line, so no more fit in a file
# After these cell magics, the rest of the cell is still Python.
_PYTHON_CELL_MAGICS = {"time", "timeit", "capture", "writefile", "file", "prun", "python", "python3"}
_CELL_MAGIC = re.compile(r"\s*%%(\w+)")
MAGIC_LINE = re.compile(r"([ \t]*+)(?:[%!?]|\w++ *= *[%!]|[\w.]++\?\??\s*$|pip3? +install\b)")
_LEXEME = re.compile(r"""\\.|#|\"\"\"|'''|["'()\[\]{}]""")


def looks_like_one(text: str) -> bool:
    return text.lstrip().startswith("{") and ('"cells"' in text or '"nbformat"' in text)


def code_of(text: str, max_chars: int) -> str:
    """Code that is over the limit anyway is returned as it stands."""
    try:
        cells = _cells(text)
        sources = ["".join(cell.get("source", "")) for cell in cells if cell["cell_type"] == "code"]
    except ExcessiveJsonError as error:
        raise Rejected("bad-notebook", f"The notebook's JSON {error}. Clear its outputs.") from None
    except json.JSONDecodeError as error:
        raise Rejected("bad-notebook", f"The notebook's JSON is broken at line {error.lineno}.") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Rejected("bad-notebook", "The file is not a notebook in Jupyter's format 4.") from None
    if sum(map(len, sources)) > max_chars:
        return "".join(sources)
    return "\n".join(_without_magics(source.replace("\r\n", "\n")) for source in sources)


def without_outputs(text: str, max_prose_chars: int) -> str:
    """Of a notebook that `code_of` takes: its code, and as much of its Markdown as there is room for."""
    kept: list[dict[str, Any]] = []
    for cell in _cells(text):
        kind, source = cell["cell_type"], cell.get("source", "")
        common = {"cell_type": kind, "metadata": {}, "source": source}
        if kind == "code":
            kept.append(_code_cell("".join(source)))
        elif kind == "markdown" and (size := len(json.dumps(common))) <= max_prose_chars:
            kept.append(common)
            max_prose_chars -= size
    return _notebook(kept)


def holding(code: str) -> str:
    return _notebook([_code_cell(code)])


def _code_cell(code: str) -> dict[str, Any]:
    return {"cell_type": "code", "metadata": {}, "source": code, "execution_count": None, "outputs": []}


def _notebook(cells: list[dict[str, Any]]) -> str:
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})


def _cells(text: str) -> Any:
    return load_json(text, _MAX_VALUES, strict=False)["cells"]


def _without_magics(cell: str) -> str:
    if (magic := _CELL_MAGIC.match(cell)) and magic[1] not in _PYTHON_CELL_MAGICS:
        return ""
    lines = cell.split("\n")
    depth, quote, continued, in_magic = 0, "", False, False
    for number, line in enumerate(lines):
        # In the middle of a statement, `%` and `!=` are operators.
        magic = None if depth or quote or continued else MAGIC_LINE.match(line)
        if magic or in_magic:
            lines[number] = f"{magic[1]}pass" if magic and magic[1] else ""
        else:
            depth, quote = _scan(line, depth, quote)
        continued = line.endswith("\\")
        in_magic = continued and bool(magic or in_magic)
    return "\n".join(lines)


def _scan(line: str, depth: int, quote: str) -> tuple[int, str]:
    """The open brackets and the open triple quote after this line."""
    position = 0
    while match := _LEXEME.search(line, position):
        lexeme, position = match[0], match.end()
        if quote:
            if lexeme.startswith(quote):
                position, quote = match.start() + len(quote), ""
        elif lexeme == "#":
            break
        elif lexeme[0] in "\"'":
            quote = lexeme
        else:
            depth = max(0, depth + (lexeme in "([{") - (lexeme in ")]}"))
    return depth, quote if len(quote) == 3 else ""
