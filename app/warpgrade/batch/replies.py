"""The code in a language model's Markdown reply."""

import re

from markdown_it import MarkdownIt

from warpgrade.grading.findings.codes import Rejected
from warpgrade.grading.reading.entry_file import defines
from warpgrade.grading.reading.source import read_source
from warpgrade.problems.entry import EntrySpec

REPLY_SUFFIXES = (".md", ".markdown", ".txt")
_MAX_REPLY_KIB = 1024
_MAX_LINES = 10_000  # a model that is stuck in a loop can write far more, and parsing is slow
_MOST_KERNELS = 64  # each is looked for in every later block
_LANGUAGES = ("", "python", "python3", "py", "triton")
_IMPORT = re.compile(r"^(import|from) \w", re.MULTILINE)
_KERNEL = re.compile(r"^@(?:\w+\.)*jit\b.*\n(?:[@#].*\n){0,20}def +(\w+)", re.MULTILINE)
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
    if whole := [at for at, block in enumerate(blocks) if _is_whole(block, entry)]:
        kernels = entry.kernels or _KERNEL.findall(blocks[whole[-1]])[:_MOST_KERNELS]
        kept = [block for block in blocks[whole[-1] :] if defines(block, [*entry.names, *kernels])]
    else:
        kept = [block for block in blocks if _DEFINITION.search(block) or defines(block, entry.names)]
    return "\n".join(kept).encode() if kept else reply if answer == text else answer.encode()


def _is_whole(block: str, entry: EntrySpec) -> bool:
    """With its imports, one of the entries, and every kernel that the problem names, or else some kernel."""
    has_kernels = (
        all(defines(block, [name]) for name in entry.kernels) if entry.kernels else _KERNEL.search(block)
    )
    return bool(has_kernels and _IMPORT.search(block) and defines(block, entry.names))
