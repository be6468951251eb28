"""What to grade of the files that a student uploaded."""

from pathlib import Path

from warpgrade.batch.files import list_folder
from warpgrade.batch.grouping import with_an_entry
from warpgrade.batch.items import Item, Unreadable
from warpgrade.grading.findings.codes import Rejected
from warpgrade.grading.reading.entry_file import defines
from warpgrade.grading.reading.files import read_files
from warpgrade.grading.reading.packing import BadFiles, is_source, pack
from warpgrade.problems.spec import ProblemSpec

_NAMES_SHOWN = 10


class NoSubmission(Exception):
    """The files are no submission. The message is for the student."""


def choose_files(folder: Path, spec: ProblemSpec) -> tuple[str, bytes]:
    """Their names, and the submission."""
    everything = list_folder(folder, suffixes=("",)).items
    sources = [item for item in everything if is_source(item.file)]
    if len(sources) > 1:
        try:
            data = pack((item.file, item.read()) for item in sources)
            read_files(data, spec.limits.source_kib)
            return _names(sources), data
        except (BadFiles, Rejected, Unreadable) as error:
            # A whole repository may be over the limits, when what its entry imports is not.
            if len(sources := with_an_entry(sources, spec)) != 1:
                raise NoSubmission(str(error)) from None
    # A lone file of another kind is graded too, so that the report says what it is.
    candidates = sources or [item for item in everything if _holds_the_entry(item, spec)] or everything
    if len(candidates) != 1:
        found = f"None of your files ends in .py or .ipynb: {_names(candidates)}."
        raise NoSubmission(found if candidates else "No file was submitted.")
    try:
        return _names(candidates), candidates[0].read()
    except Unreadable as error:
        raise NoSubmission(f"{_names(candidates)}: {error}") from None


def _names(items: list[Item]) -> str:
    return ", ".join(repr(item.file) for item in items[:_NAMES_SHOWN]) + ", …" * (len(items) > _NAMES_SHOWN)


def _holds_the_entry(item: Item, spec: ProblemSpec) -> bool:
    try:
        return defines(read_files(item.read(), spec.limits.source_kib).as_text, spec.entry.names)
    except (Rejected, Unreadable):
        return False
