"""Several files as one text, which is how an editor and a draft hold them. Each follows a line with its path.

A line of a file that looks like such a heading gains a `#`, and loses it again.
"""

import re
from collections.abc import Mapping

from warpgrade.grading.findings.codes import Rejected

_HEADING = re.compile(r"^# ==== warpgrade file: (.+) ====[ \t]*$\n?", re.MULTILINE)
_LIKE_A_HEADING = re.compile(r"^(?=#+ ==== warpgrade file: )", re.MULTILINE)
_ESCAPE = re.compile(r"^#(?=#+ ==== warpgrade file: )", re.MULTILINE)


def may_be_joined(data: bytes) -> bool:
    return b"# ==== warpgrade file: " in data


def joined(files: Mapping[str, str]) -> str:
    ended = {path: text + "\n" * (text[-1:] not in ("", "\n")) for path, text in files.items()}
    return "".join(
        f"# ==== warpgrade file: {path} ====\n{_LIKE_A_HEADING.sub('#', text)}"
        for path, text in ended.items()
    )


def split(text: str, most: int) -> list[tuple[str, str]]:
    """Nothing if the text has no heading."""
    before, *parts = _HEADING.split(text, most)
    if parts and before.strip():
        raise Rejected(
            "bad-files", "There is code above the first `warpgrade file` line, so it is in no file."
        )
    return [(path.strip(), _ESCAPE.sub("", part)) for path, part in zip(parts[::2], parts[1::2], strict=True)]
