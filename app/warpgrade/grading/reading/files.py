"""From a submission's bytes to its files: one, those of a zip, or those of a joined text."""

import re
from dataclasses import dataclass

from warpgrade.grading.basics import MAX_FILE_BYTES
from warpgrade.grading.findings.codes import Rejected, finding
from warpgrade.grading.reading import joining, notebook
from warpgrade.grading.reading.packing import MAX_FILES, ZIP_SIGNATURE, BadFiles, gathered, is_source
from warpgrade.grading.reading.source import Source, read_source
from warpgrade.grading.reading.unpacking import unpack
from warpgrade.report import Finding
from warpgrade_sandbox.protocol.base import KIB


@dataclass(frozen=True)
class Files:
    texts: dict[str, str]  # by path; a lone file has the empty one
    notes: list[Finding]
    sent: dict[str, bytes]  # the files of a zip or a joined text, as they came

    @property
    def as_text(self) -> str:
        return self.texts[""] if "" in self.texts else joining.joined(self.texts)


def read_files(data: bytes, max_source_kib: int) -> Files:
    """Raises Rejected for what is no source."""
    try:
        if data.startswith(ZIP_SIGNATURE) and len(data) <= MAX_FILE_BYTES:
            return _of(unpack(data), max_source_kib)
        source = read_source(data, max_source_kib)
        if not (parts := joining.split(source.text, MAX_FILES + 1)):
            return Files({"": source.text}, source.notes, {})
        if odd := next((path for path, _ in parts if not is_source(path)), None):
            raise BadFiles(f"The name {odd[:200]!r} must end in .py, and no part of it may start with a dot.")
        return _of(gathered((path, as_saved(path, text)) for path, text in parts), max_source_kib)
    except BadFiles as error:
        raise Rejected("bad-files", str(error)) from None


def read_part(data: bytes, max_source_kib: int) -> Source:
    """One of several files, which may be empty."""
    try:
        return read_source(data, max_source_kib)
    except Rejected as rejection:
        if rejection.finding.code != "empty-file":
            raise
        return Source("")


def as_saved(path: str, code: str) -> bytes:
    """A notebook stays one, of a single cell."""
    return (notebook.holding(code) if path.lower().endswith(".ipynb") else code).encode()


def _of(sent: dict[str, bytes], max_source_kib: int) -> Files:
    if len(sent) == 1:
        source = read_source(next(iter(sent.values())), max_source_kib)
        return Files({"": source.text}, source.notes, sent)
    texts, notes, refusals = {}, list[Finding](), []
    for path, data in sent.items():
        try:
            source = read_part(data, max_source_kib)
            texts[path] = source.text
            notes += source.notes
        except Rejected as rejection:
            refusals.append((path, rejection.finding))
    if refusals and not any(texts.values()):
        raise Rejected(refusals[0][1].code, f"{refusals[0][0]}: {refusals[0][1].message}")
    if sum(len(text.encode()) for text in texts.values()) > max_source_kib * KIB:
        raise Rejected(
            "file-too-large", f"The files are too large: the limit is {max_source_kib} KiB in all."
        )
    notes += (finding("file-left-out", f"{path} was left out. {why.message}") for path, why in refusals)
    return Files(_without_their_folder(texts), notes, sent)


def _without_their_folder(texts: dict[str, str]) -> dict[str, str]:
    """A folder that holds them all is no part of their paths, unless it is a package, or is imported."""
    while len(tops := {path.partition("/")[:2] for path in texts}) == 1 and (top := tops.pop())[1]:
        name = top[0]
        inside = {path.removeprefix(f"{name}/"): text for path, text in texts.items()}
        imports_it = re.compile(rf"^[ \t]*(from|import) +{re.escape(name)}\b", re.MULTILINE).search
        has_a_namesake = any(re.match(rf"(src/)?{re.escape(name)}[./]", path) for path in inside)
        if not has_a_namesake and ("__init__.py" in inside or any(map(imports_it, inside.values()))):
            break
        texts = inside
    return texts
