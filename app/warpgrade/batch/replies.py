"""The code in a language model's Markdown reply."""

import re

from markdown_it import MarkdownIt

from warpgrade.grading.findings.codes import Rejected
from warpgrade.grading.reading.source import read_source
from warpgrade.problems.entry import EntrySpec

REPLY_SUFFIXES = (".md", ".markdown", ".txt")
_MAX_REPLY_KIB = 1024
_MAX_LINES = 10_000  # a model that is stuck in a loop can write far more, and parsing is slow
_LANGUAGES = ("", "python", "python3", "py", "triton")
_IMPORT = re.compile(r"^(import|from) \w", re.MULTILINE)
_DEFINITION = re.compile(r"^(import \w|from \w|def \w|class \w|[A-Z_][A-Z0-9_]* *[=:])", re.MULTILINE)


def code_in(reply: bytes, entry: EntrySpec) -> bytes:
    """The last whole program and later corrections to it, or else the parts joined. Plain code is kept."""
    try:
        text = read_source(reply, _MAX_REPLY_KIB).text
    except Rejected:
        return reply  # the grader says why
    answer = text.rpartition("</think>")[2]
    start = "\n".join(answer.split("\n", _MAX_LINES)[:_MAX_LINES])
    # With HTML on, a tag such as <answer> would swallow the fence below it.
    tokens = MarkdownIt("commonmark", {"html": False}).disable("inline").parse(start)
    blocks = [
        token.content
        for token in tokens
        if token.type == "fence" and re.split(r"\W", token.info.strip().lower())[0] in _LANGUAGES
    ]
    wanted = [re.compile(rf"^def {name}\b", re.MULTILINE) for name in (entry.kernel, entry.function)]
    whole = [at for at, block in enumerate(blocks) if all(part.search(block) for part in (*wanted, _IMPORT))]
    if whole:
        kept = [block for block in blocks[whole[-1] :] if any(part.search(block) for part in wanted)]
    else:
        kept = [block for block in blocks if _DEFINITION.search(block)]
    return "\n".join(kept).encode() if kept else reply if answer == text else answer.encode()
