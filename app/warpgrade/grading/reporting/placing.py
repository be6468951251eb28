"""Gives a finding its file, that file's own line, and the text of the line."""

import re

from warpgrade.grading.reading.pasting import explain_syntax_error
from warpgrade.report import Finding
from warpgrade_sandbox.protocol.sources import PACKAGE, Sources, is_reserved

_MAX_LINE_CHARS = 300
_NO_MODULE = re.compile(rf"^ModuleNotFoundError .*No module named '(?:{PACKAGE}\.)?([\w.]{{1,100}})'")
_NO_PACKAGE = "attempted relative import with no known parent package"
_PACKAGE_PATH = re.compile(r"(?<!\S)(\"?)/\S{0,300}?-packages/")


def without_package_paths(output: str) -> str:
    return _PACKAGE_PATH.sub(r"\1", output)


# What a code's hint advises, and the hint for a file that has that already.
_IF_ALREADY_THERE = {
    "grid-too-small": (
        re.compile(r"cdiv|ceil|- ?1\) ?//"),
        "Check that the grid is worked out from the output's whole size, and from the block that the kernel gets.",
    ),
    "block-too-small": (
        re.compile("next_power_of_2"),
        "Check which size the block is worked out from, and whether anything caps it.",
    ),
    "wrong-stride": (
        re.compile(r"\.stride\("),
        "Check that each index meets the stride of its own tensor and axis, in the kernel and at the launch.",
    ),
}


def placed(item: Finding, sources: Sources) -> Finding:
    item = _with_the_file_to_add(item)
    advised, other_hint = _IF_ALREADY_THERE.get(item.code, (None, None))
    if advised and any(advised.search(text) for text in sources.files.values()):
        item = item.model_copy(update={"hint": other_hint})
    if not item.line:
        return item
    path, line = sources.place(item.line)
    item = item.model_copy(update={"line": line})
    if item.code == "syntax-error":
        item = explain_syntax_error(item, sources.files[path])
    return item.model_copy(
        update={"file": path or None, "source_line": text_at(sources, path, item.line or line)}
    )


def text_at(sources: Sources, path: str, line: int) -> str | None:
    """None past the file's end."""
    return next(
        (text.strip()[:_MAX_LINE_CHARS] for text in sources.files[path].split("\n")[line - 1 : line]), None
    )


def _with_the_file_to_add(item: Finding) -> Finding:
    if item.code != "exception":
        return item
    if (missing := _NO_MODULE.match(item.message)) and not is_reserved(missing[1].partition(".")[0]):
        hint = (
            f"If {missing[1].replace('.', '/')}.py is a file of yours, send it too, or send the whole folder. "
            f"{item.hint}"
        )
        return item.model_copy(update={"hint": hint, "message": item.message.replace(f"'{PACKAGE}.", "'")})
    if _NO_PACKAGE in item.message:
        return item.model_copy(
            update={"hint": "Send the whole folder, with the files that this one imports."}
        )
    return item
