"""The pictures that a problem's prose shows, and how they are held among its files.

An SVG is text, like the other files. Any other picture is held as base64.
"""

import base64
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING
from urllib.parse import unquote

if TYPE_CHECKING:
    from markdown_it.token import Token

PROSE_FILES = ("statement.md", "background.md", "walkthrough.md")
SVG = "image/svg+xml"
MEDIA_TYPES = {
    ".svg": SVG,
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}
_OUTSIDE = re.compile("//|[a-z][a-z0-9+.-]+:", re.IGNORECASE)


def media_type(name: str) -> str | None:
    return MEDIA_TYPES.get(posixpath.splitext(name)[1].lower())


def is_picture(name: str) -> bool:
    return media_type(name) is not None


def is_binary(name: str) -> bool:
    return media_type(name) not in (None, SVG)


def bytes_of(name: str, held: str) -> bytes:
    """Any of a problem's files, as it is on a disk."""
    return base64.b64decode(held, validate=True) if is_binary(name) else held.encode()


def is_outside(address: str) -> bool:
    return bool(_OUTSIDE.match(address))


def path_of(address: str) -> str:
    """Within the problem's folder."""
    return posixpath.normpath(unquote(re.split("[?#]", address)[0]))


def folded(name: str) -> str:
    """As macOS and Windows compare names, so that a problem written there shows its pictures everywhere."""
    return unicodedata.normalize("NFD", name).casefold()


def inline_tokens(markdown: str) -> Iterator[tuple[int, "Token"]]:
    """Each with its line."""
    from markdown_it import MarkdownIt  # most grades never need it

    for block in MarkdownIt("commonmark", {"html": False}).enable("table").parse(markdown):
        line = block.map[0] + 1 if block.map else 1
        for token in block.children or ():
            yield line, token
            line += sum(one.type in ("softbreak", "hardbreak") for one in (token, *(token.children or ())))


def shown_by(texts: Iterable[str], names: Iterable[str]) -> list[str]:
    """Those of the names that are pictures which some of the Markdown shows."""
    if not (pictures := list(filter(is_picture, names))):
        return []
    tokens = (token for text in texts if "![" in text for _, token in inline_tokens(text))
    addresses = (str(token.attrs["src"]) for token in tokens if token.type == "image")
    paths = {folded(path_of(address)) for address in addresses if not is_outside(address)}
    return [name for name in pictures if folded(name) in paths]


def prose_of(files: Mapping[str, str], names: Iterable[str] = PROSE_FILES) -> list[str]:
    return [files[name] for name in names if name in files]
