"""What a server keeps of a submission. It is graded as that would be, and is never far over the limit for source."""

from warpgrade.grading.findings.codes import Rejected
from warpgrade.grading.reading import notebook
from warpgrade.grading.reading.files import Files, as_saved, read_files, read_part
from warpgrade.grading.reading.packing import pack
from warpgrade.grading.reading.source import read_text, refusal_note
from warpgrade_sandbox.protocol.base import KIB

_NOTEBOOK_GROWTH = 4  # its prose, and JSON's escapes


def kept_of(data: bytes, max_source_kib: int) -> bytes:
    limit = max_source_kib * KIB
    try:
        files = read_files(data, max_source_kib)
    except Rejected as rejection:
        return data if len(data) <= limit else refusal_note(data, rejection.finding)
    if files.sent:
        return _kept_together(files, max_source_kib)
    if len(data) <= limit:
        return data
    if notebook.looks_like_one(text := read_text(data)):
        stripped = notebook.without_outputs(text, max_prose_chars=limit).encode()
        if len(stripped) <= min(_NOTEBOOK_GROWTH * limit, len(data)):
            return stripped
    return files.as_text.encode()


def _kept_together(files: Files, max_source_kib: int) -> bytes:
    if sum(map(len, files.sent.values())) <= max_source_kib * KIB:
        return pack(files.sent.items())
    return pack((path, _code_of(path, data, max_source_kib)) for path, data in files.sent.items())


def _code_of(path: str, data: bytes, max_source_kib: int) -> bytes:
    try:
        return as_saved(path, read_part(data, max_source_kib).text)
    except Rejected as rejection:
        return refusal_note(data, rejection.finding)
