"""From the bytes of a file, as people save it, to Python source. Nothing here parses the Python."""

import codecs
import hashlib
import re
from dataclasses import dataclass, field

from warpgrade.decoding import decode
from warpgrade.grading.basics import MAX_FILE_BYTES
from warpgrade.grading.findings.codes import Rejected, finding
from warpgrade.grading.reading import notebook
from warpgrade.report import Finding
from warpgrade_sandbox.protocol.base import KIB, MIB

_SIGNATURES = {
    b"PK\x03\x04": "a zip archive or a Word document",
    b"\xd0\xcf\x11\xe0": "a Word document",
    b"{\\rtf": "rich text (RTF)",
    b"%PDF": "a PDF",
    b"\x1f\x8b": "a gzip archive",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
}
_CODING_COMMENT = re.compile(rb"\A(?:[^\n]{0,200}\n)?[ \t]{0,40}#[^\n]{0,200}?coding[:=][ \t]*([-\w.]{1,40})")
# No character sets, and some take quadratic time.
_OTHER_CODECS = ("punycode", "idna", "unicode-escape")
# Its NUL keeps any source from being taken for one.
_REFUSAL_NOTE = re.compile(
    rb"warpgrade did not keep this file\.\n(file-too-large|not-text|bad-notebook|empty-file|bad-files): ([^\n\0]{1,2000})\n.*\n\0"
)
_NOT_IN_TEXT = re.compile("[\0\ud800-\udfff]")
_CONTROL = re.compile("[\1-\x08\x0e-\x1a\x1c-\x1f]")


@dataclass(frozen=True)
class Source:
    text: str
    notes: list[Finding] = field(default_factory=list)


def read_source(data: bytes, max_source_kib: int) -> Source:
    """Raises Rejected for what is no source file."""
    if len(data) > MAX_FILE_BYTES:
        raise _too_large(max_source_kib)
    if note := _REFUSAL_NOTE.fullmatch(data):
        raise Rejected(note[1].decode(), note[2].decode(errors="replace"))
    text = read_text(data)
    notes = []
    if notebook.looks_like_one(text):
        text = _tidy(notebook.code_of(text, max_source_kib * KIB))
        notes.append(
            finding(
                "notebook", "The notebook's code cells were joined without their magics; lines count in that."
            )
        )
    if _NOT_IN_TEXT.search(text) or len(_CONTROL.findall(text, endpos=4096)) > 64:
        raise Rejected("not-text", "The file is not text: it holds NUL, control bytes or broken Unicode.")
    if len(text.encode()) > max_source_kib * KIB:
        raise _too_large(max_source_kib)
    if not text.strip():
        raise Rejected("empty-file", "The notebook has no code." if notes else "The file is empty.")
    return Source(text, notes)


def read_text(data: bytes) -> str:
    for signature, kind in _SIGNATURES.items():
        if data.startswith(signature):
            raise Rejected("not-text", f"The file is {kind}, not Python source.")
    return _tidy(decode(data, _declared_encodings(data)).text)


def refusal_note(data: bytes, refusal: Finding) -> bytes:
    """Takes the place of a file that `read_source` refused, and is refused in the same words."""
    identity = f"It had {len(data):,} bytes, whose SHA-256 was {hashlib.sha256(data).hexdigest()}."
    return f"warpgrade did not keep this file.\n{refusal.code}: {refusal.message}\n{identity}\n\0".encode()


def _too_large(max_source_kib: int) -> Rejected:
    limits = f"{max_source_kib} KiB of source, or a notebook of {MAX_FILE_BYTES // MIB} MiB"
    return Rejected("file-too-large", f"The file is too large: the limit is {limits}.")


def _tidy(text: str) -> str:
    # Old Windows tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _declared_encodings(data: bytes) -> list[str]:
    comment = _CODING_COMMENT.match(data.removeprefix(codecs.BOM_UTF8))
    try:
        names = [codecs.lookup(comment[1].decode()).name] if comment else []
    except LookupError:
        return []
    return [name for name in names if name not in _OTHER_CODECS]
