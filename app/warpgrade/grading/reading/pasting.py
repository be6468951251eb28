"""Names the marks of copy and paste behind a syntax error."""

import re
import unicodedata

from warpgrade.grading.findings.codes import finding
from warpgrade.grading.reading.notebook import MAGIC_LINE
from warpgrade.report import Finding

_FENCE = re.compile(r" {0,3}(```|~~~)[\w+-]* *")
_BLAMED_CHARACTER = re.compile(r"invalid (?:non-printable )?character.*U\+([0-9A-F]{4,5})\b")
_SMART_QUOTES = re.compile("[\u2018-\u201f]")


def explain_syntax_error(error: Finding, source: str) -> Finding:
    lines = source.split("\n")
    if error.line is None or error.line > len(lines):
        return error
    line = lines[error.line - 1]
    # Prose often comes before a fence, and Python stumbles over that first.
    fence = next(
        (number for number in range(error.line, len(lines) + 1) if _FENCE.fullmatch(lines[number - 1])), None
    )
    if fence and "".join(lines[:fence]).count('"""') % 2 == 0:  # one in a docstring is harmless
        return finding("markdown-fence", f"Line {fence} is a Markdown code fence, not Python.", fence)
    if MAGIC_LINE.match(line):
        return finding(
            "notebook-command", f"Line {error.line} is a notebook command, not Python.", error.line
        )
    if blamed := _BLAMED_CHARACTER.search(error.message):
        character = chr(int(blamed[1], 16))
    elif quote := _SMART_QUOTES.search(line.partition("#")[0]):
        character = quote[0]
    else:
        return error
    name = f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()
    if _SMART_QUOTES.match(character):
        message = (
            f"Line {error.line} has a smart quote, {character} ({name}), where Python needs a straight one."
        )
    elif character.isprintable():
        message = f"Line {error.line} has the character {character} ({name}), which Python does not know."
    else:
        kind = "a non-breaking space" if "NO-BREAK SPACE" in name else "an invisible character"
        return finding("invisible-character", f"Line {error.line} has {kind} ({name}).", error.line)
    return finding("typographic-character", message, error.line)
