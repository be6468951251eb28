"""The Python files of a zip. Nothing is written to disk, and no more is inflated than the limits allow."""

import contextlib
import io
import stat
import zipfile
import zlib
from collections.abc import Iterator

from warpgrade.grading.basics import MAX_FILE_BYTES
from warpgrade.grading.findings.codes import Rejected
from warpgrade.grading.reading.packing import gathered, is_source

ENCRYPTED = 0x41  # of a member's flags
BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # only of these can zipfile be asked for a part
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, NotImplementedError, OverflowError)
_UTF8_NAME = 0x800
_LISTED = b"PK\x01\x02"  # begins each member's record in the directory
_MAX_LISTED = 10_000


def name_of(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not member.flag_bits & _UTF8_NAME:
        with contextlib.suppress(UnicodeError):  # many tools write UTF-8 and do not say so
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def unpack(data: bytes) -> dict[str, bytes]:
    """Raises Rejected or BadFiles."""
    if data.count(_LISTED) > _MAX_LISTED:  # zipfile would take many times their size in memory
        raise Rejected("bad-files", f"The zip lists more than {_MAX_LISTED:,} files.")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            files = gathered(_sources(archive))
    except DAMAGE:
        raise Rejected("not-text", "The file is a zip archive that is damaged or cut short.") from None
    if not files:
        raise Rejected("not-text", "The file is a Word document, or a zip archive with no Python file in it.")
    return files


def _sources(archive: zipfile.ZipFile) -> Iterator[tuple[str, bytes]]:
    for member in archive.infolist():
        if not is_source(name := name_of(member)):
            continue
        if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG):
            raise Rejected("bad-files", f"{name[:200]!r} is a link, and a zip may hold only plain files.")
        if member.flag_bits & ENCRYPTED or member.compress_type not in BOUNDED_METHODS:
            raise Rejected("bad-files", f"{name[:200]!r} is encrypted, or not compressed by deflate.")
        with archive.open(member) as file:
            yield name, file.read(MAX_FILE_BYTES + 1)
