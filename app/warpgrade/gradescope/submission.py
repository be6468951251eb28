"""Which of the files that a student uploaded is the one to grade."""

import re
from pathlib import Path

from warpgrade.batch.entries import Entry, Unreadable
from warpgrade.batch.files import SOURCE_SUFFIXES, list_folder
from warpgrade.grading.findings.codes import Rejected
from warpgrade.grading.reading.source import read_source
from warpgrade.problems.spec import ProblemSpec

_NAMES_SHOWN = 10


class NoSubmission(Exception):
    """No one file is the submission. The message is for the student."""


def choose_file(folder: Path, spec: ProblemSpec) -> tuple[str, bytes]:
    everything = list_folder(folder, suffixes=("",)).entries
    sources = [entry for entry in everything if entry.file.lower().endswith(SOURCE_SUFFIXES)]
    with_kernel = [entry for entry in sources or everything if _defines_kernel(entry, spec)]
    # A lone file of another kind is graded too, so that the report says what it is.
    candidates = with_kernel or sources or everything
    if len(candidates) == 1:
        try:
            return candidates[0].file, candidates[0].read()
        except Unreadable as error:
            raise NoSubmission(f"{candidates[0].file!r}: {error}") from None
    names = ", ".join(repr(entry.file) for entry in candidates[:_NAMES_SHOWN])
    found = f"{'Several' if with_kernel else 'None'} of your files define {spec.entry.kernel}: {names}."
    raise NoSubmission(
        f"{found if candidates else 'No file was submitted.'} Submit one .py file or notebook."
    )


def _defines_kernel(entry: Entry, spec: ProblemSpec) -> bool:
    try:
        text = read_source(entry.read(), spec.limits.source_kib).text
    except (Rejected, Unreadable):
        return False
    return bool(re.search(rf"^[ \t]*def +{spec.entry.kernel}\b", text, re.MULTILINE))
