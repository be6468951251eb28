"""What a server keeps of a file. It is graded as the file would be, and is never far over the limit for source."""

from warpgrade.grading.findings.codes import Rejected
from warpgrade.grading.reading import notebook
from warpgrade.grading.reading.source import read_source, read_text, refusal_note
from warpgrade_sandbox.protocol.base import KIB

_NOTEBOOK_GROWTH = 4  # its prose, and JSON's escapes


def kept_of(data: bytes, max_source_kib: int) -> bytes:
    limit = max_source_kib * KIB
    if len(data) <= limit:
        return data
    try:
        source = read_source(data, max_source_kib)
    except Rejected as rejection:
        return refusal_note(data, rejection.finding)
    if notebook.looks_like_one(text := read_text(data)):
        stripped = notebook.without_outputs(text, max_prose_chars=limit).encode()
        if len(stripped) <= min(_NOTEBOOK_GROWTH * limit, len(data)):
            return stripped
    return source.text.encode()
