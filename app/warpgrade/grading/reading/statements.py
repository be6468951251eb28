"""A submission's statements, from its tokens alone: their lines, their functions, and the breakpoints among them."""

import contextlib
import io
import itertools
import tokenize
from collections.abc import Iterator

from warpgrade.grading.findings.codes import finding
from warpgrade.report import Finding
from warpgrade_sandbox.protocol.debugging import Statement
from warpgrade_sandbox.protocol.sources import Sources

_LAYOUT = (tokenize.COMMENT, tokenize.NL, tokenize.INDENT, tokenize.DEDENT)
_PAUSES = ("breakpoint", "set_trace")


def _logical_lines(sources: Sources) -> Iterator[tuple[int, list[tokenize.TokenInfo]]]:
    """Each with the lines before its file. A file counts as far as Python can read it."""
    for path, before in sources.lines_before.items():
        tokens: list[tokenize.TokenInfo] = []
        with contextlib.suppress(tokenize.TokenError, SyntaxError):
            for token in tokenize.generate_tokens(io.StringIO(sources.files[path]).readline):
                if token.type == tokenize.NEWLINE and tokens:
                    yield before, tokens
                    tokens = []
                elif token.type not in _LAYOUT:
                    tokens.append(token)


def statements_of(sources: Sources) -> list[Statement]:
    found = []
    functions: list[tuple[int, str]] = []  # that are open, with their indentation
    for before, tokens in _logical_lines(sources):
        (line, indent), (keyword, name, *_) = tokens[0].start, [*(one.string[:200] for one in tokens[:2]), ""]
        while functions and functions[-1][0] >= indent:
            functions.pop()
        if keyword == "def":
            functions.append((indent, name))
        found.append(
            Statement(
                first=before + line,
                last=before + tokens[-1].end[0],
                function=functions[-1][1] if functions else "",
                counter=name if keyword == "for" and name.isidentifier() else "",
            )
        )
    return found


def breakpoints_in(sources: Sources) -> list[int]:
    if not any(word in sources.text for word in _PAUSES):
        return []
    return [
        before + token.start[0]
        for before, tokens in _logical_lines(sources)
        for token, following in itertools.pairwise(tokens)
        if token.string in _PAUSES and following.string == "(" and tokens[0].string != "def"
    ]


def about_breakpoints(sources: Sources) -> list[Finding]:
    message = (
        "The grader does not pause at a breakpoint. Its debugger steps through a kernel, forwards and back."
    )
    return [finding("breakpoint", message, line) for line in breakpoints_in(sources)[:1]]
