"""Which of the files that a student uploaded is the one to grade."""

import re
from pathlib import Path

from warpgrade.batch.files import SOURCE_SUFFIXES, list_folder
from warpgrade.batch.items import Item, Unreadable
from warpgrade.grading.findings.codes import Rejected
from warpgrade.grading.reading.source import read_source
from warpgrade.problems.spec import ProblemSpec

_NAMES_SHOWN = 10


class NoSubmission(Exception):
    """No one file is the submission. The message is for the student."""


def choose_file(folder: Path, spec: ProblemSpec) -> tuple[str, bytes]:
    everything = list_folder(folder, suffixes=("",)).items
    sources = [item for item in everything if item.file.lower().endswith(SOURCE_SUFFIXES)]
    with_kernel = [item for item in sources or everything if _defines_kernel(item, spec)]
    # A lone file of another kind is graded too, so that the report says what it is.
    candidates = with_kernel or sources or everything
    if len(candidates) == 1:
        try:
            return candidates[0].file, candidates[0].read()
        except Unreadable as error:
            raise NoSubmission(f"{candidates[0].file!r}: {error}") from None
    names = ", ".join(repr(item.file) for item in candidates[:_NAMES_SHOWN])
    found = f"{'Several' if with_kernel else 'None'} of your files define {spec.entry.kernel}: {names}."
    raise NoSubmission(
        f"{found if candidates else 'No file was submitted.'} Submit one .py file or notebook."
    )


def _defines_kernel(item: Item, spec: ProblemSpec) -> bool:
    try:
        text = read_source(item.read(), spec.limits.source_kib).text
    except (Rejected, Unreadable):
        return False
    return bool(re.search(rf"^[ \t]*def +{spec.entry.kernel}\b", text, re.MULTILINE))
