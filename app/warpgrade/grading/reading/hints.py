"""Finds where a hint to the compiler is written. The IR has only the line that made the value."""

import re

from warpgrade.report import Finding

_HINT = re.compile(r"`tl\.(multiple_of|max_contiguous|max_constancy)` promises")


def on_the_hints_line(finding: Finding, source: str) -> Finding:
    if finding.code == "false-promise" and finding.line and (hint := _HINT.search(finding.message)):
        for number, text in enumerate(source.split("\n")[finding.line - 1 :], start=finding.line):
            if text.startswith(("def ", "@")):
                break
            if f"{hint[1]}(" in text.partition("#")[0]:
                return finding.model_copy(update={"line": number})
    return finding
