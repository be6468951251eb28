"""From the bytes of a file, as people save it, to Python source. Nothing here parses the Python."""

import codecs
import re
from dataclasses import dataclass, field

from warpgrade.grading.basics import MAX_FILE_BYTES
from warpgrade.grading.findings.codes import Rejected, finding
from warpgrade.grading.reading import notebook
from warpgrade.report import Finding
from warpgrade_sandbox.protocol.base import KIB, MIB

# UTF-32's marks begin with UTF-16's, so they come first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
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
    text = _tidy(_decode(data))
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


def _too_large(max_source_kib: int) -> Rejected:
    limits = f"{max_source_kib} KiB of source, or a notebook of {MAX_FILE_BYTES // MIB} MiB"
    return Rejected("file-too-large", f"The file is too large: the limit is {limits}.")


def _tidy(text: str) -> str:
    # Old Windows tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes) -> str:
    for signature, kind in _SIGNATURES.items():
        if data.startswith(signature):
            raise Rejected("not-text", f"The file is {kind}, not Python source.")
    if wide := _wide_encoding(data):
        try:
            return data.decode(wide)
        except UnicodeDecodeError:
            raise Rejected(
                "not-text", f"The file is not text: it starts as {wide.upper()}, and is not."
            ) from None
    data = data.removeprefix(codecs.BOM_UTF8)
    declared = _CODING_COMMENT.match(data)
    for encoding in ("utf-8", *([declared[1].decode()] if declared else ()), "cp1252"):
        try:
            # Only true character sets: some other codecs take quadratic time.
            if codecs.lookup(encoding).name not in ("punycode", "idna", "unicode-escape"):
                return data.decode(encoding)
        except (LookupError, ValueError):
            continue
    return data.decode("latin-1")


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows as a NUL beside most characters.
    even, odd = data[0:4096:2], data[1:4096:2]
    for high, low, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if high.count(0) > len(high) / 2 and low.count(0) < len(low) / 10:
            return encoding
    return None
