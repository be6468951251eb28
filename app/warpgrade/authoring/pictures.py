"""Why a picture would not show, or would say nothing to somebody who cannot see it."""

import re
from collections.abc import Iterator
from xml.parsers import expat

from warpgrade.authoring.findings import ProblemFault, error, warning
from warpgrade.problems import pictures

_SIGNATURE = re.compile(rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)
_NAMESPACE = "http://www.w3.org/2000/svg"
_MEANT_AS_PICTURE = re.compile(r"<img\s|!\[[^\[\]]*\]\(", re.IGNORECASE)


def faults_of_pictures(files: dict[str, str]) -> Iterator[ProblemFault]:
    held = {pictures.folded(name) for name in files}
    for name in pictures.PROSE_FILES:
        yield from _faults_of_references(name, files.get(name, ""), held)
    shown = pictures.shown_by(pictures.prose_of(files), files)
    for name in filter(pictures.is_picture, files):
        if name not in shown:  # a folder would be read without it, as another version
            places = ", ".join(pictures.PROSE_FILES)
            yield error(name, f"Nothing shows this picture. Remove it, or use it in one of {places}.")
        elif not pictures.is_binary(name):
            yield from _faults_of_svg(name, files[name])
        elif not _SIGNATURE.match(pictures.bytes_of(name, files[name])):
            yield error(name, "The file holds no PNG, JPEG, GIF or WebP picture, whatever its name says.")


def _faults_of_references(name: str, markdown: str, held: set[str]) -> Iterator[ProblemFault]:
    for line, token in pictures.inline_tokens(markdown):
        if token.type == "text" and _MEANT_AS_PICTURE.search(token.content):
            message = (
                "This shows as text. Write a picture as ![what it shows](file.svg), with %20 for a space."
            )
            yield warning(name, message, line)
        if token.type != "image":
            continue
        address = str(token.attrs["src"])
        path = pictures.path_of(address)
        if pictures.is_outside(address):
            message = (
                "A picture from outside is never loaded. Save it in the problem's folder, and name that."
            )
            yield warning(name, message, line)
        elif not pictures.is_picture(path):
            kinds = ", ".join(pictures.MEDIA_TYPES)
            yield error(name, f"{path[:200]!r} cannot be shown. A picture is one of {kinds}.", line)
        elif pictures.folded(path) not in held:
            yield error(name, f"The picture {path[:200]!r} is not in the problem's folder.", line)
        if not token.content.strip():
            yield warning(name, "The picture has no alt text. Say what it shows, between ![ and ].", line)


def _faults_of_svg(name: str, text: str) -> list[ProblemFault]:
    parser, faults, is_root = expat.ParserCreate(namespace_separator=" "), [], True

    def look_at(tag: str, attributes: dict[str, str]) -> None:
        nonlocal is_root
        line, kind = parser.CurrentLineNumber, tag.rpartition(" ")[2]
        addresses = (value for key, value in attributes.items() if key.rpartition(" ")[2] == "href")
        if is_root and tag != f"{_NAMESPACE} svg":
            faults.append(
                error(name, f'A browser shows it only if it is an <svg xmlns="{_NAMESPACE}">.', line)
            )
        elif kind == "script":
            faults.append(warning(name, "A picture's script never runs.", line))
        elif kind != "a" and any(not address.startswith(("#", "data:")) for address in addresses):
            faults.append(warning(name, "A picture cannot load another file. Embed it.", line))
        is_root = False

    parser.StartElementHandler = look_at
    try:
        parser.Parse(text, True)
    except expat.ExpatError as fault:
        return [error(name, f"It is not valid XML: {expat.ErrorString(fault.code)}.", fault.lineno)]
    return faults[:5]
