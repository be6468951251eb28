"""Which of several files holds the entry. It goes by their text, since the service parses no student's Python."""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping

from warpgrade.grading.findings.codes import Rejected, finding
from warpgrade.grading.reading.files import Files
from warpgrade.problems.folder import Problem
from warpgrade.report import Finding
from warpgrade_sandbox.protocol.sources import (
    HELPERS_FOLDER,
    Sources,
    import_folders,
    is_reserved,
    module_name,
)

_CHOSEN = "submission"
_NAMES_SHOWN = 10
_FROM = re.compile(r"^[ \t]*+from +((?:\\\n|[^\n#(])*+(?:\([^()]*+)?)", re.MULTILINE)
_IMPORT = re.compile(r"^[ \t]*+import +([^\n#]*+)", re.MULTILINE)
_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test\.py|tests?\.py|conftest\.py)$")


def defines(text: str, names: Iterable[str]) -> bool:
    """At the top level."""
    return any(re.search(rf"^(?:(?:def|class) +{name}\b|{name} *[=:])", text, re.MULTILINE) for name in names)


def imported_names(text: str) -> set[str]:
    """Every word of its imports that may be of its own files, which is more than the modules."""
    imports = [
        *_FROM.findall(text),
        *(one.strip() for many in _IMPORT.findall(text) for one in many.split(",")),
    ]
    own = (one for one in imports if not is_reserved(re.split(r"\W", one, maxsplit=1)[0]))
    return {word for one in own for word in re.findall(r"\w+", one)} - {"import", "as"}


def own_name(path: str) -> str:
    """The word by which an import names the file."""
    return module_name(path).rpartition(".")[2]


def sources_for(files: Files, problem: Problem) -> tuple[Sources, list[Finding]]:
    """Raises Rejected unless one file is the entry's."""
    helpers = problem.helpers
    if "" in files.texts:
        return Sources(files=files.texts, helpers=helpers), files.notes
    notes = [*files.notes]
    texts = _without_helpers(files.texts, helpers, ["", HELPERS_FOLDER], notes)
    entry = _entry_among(texts, problem, notes)
    folders = import_folders(entry)
    others = _without_helpers({path: texts[path] for path in texts if path != entry}, helpers, folders, notes)
    for path in others:
        if posixpath.join(posixpath.dirname(path), "") in folders and is_reserved(name := own_name(path)):
            message = f"`import {name}` gives the installed module, and not your {path}."
            notes.append(finding("file-left-out", message))
    return Sources(files={entry: texts[entry]} | others, entry=entry, helpers=helpers), notes


def _without_helpers(
    texts: Mapping[str, str], helpers: Mapping[str, str], folders: list[str], notes: list[Finding]
) -> dict[str, str]:
    taken = {module_name(path).partition(".")[0] for path in helpers}
    kept = {}
    for path, text in texts.items():
        inside = (path.removeprefix(folder) for folder in folders if path.startswith(folder))
        namesake = next((one for one in inside if module_name(one).partition(".")[0] in taken), None)
        if namesake is None:
            kept[path] = text
        elif text.strip() != helpers.get(namesake, "").strip():
            message = f"{path} was left out, since the problem has a helper module of that name."
            notes.append(finding("file-left-out", message))
    return kept


def _entry_among(texts: dict[str, str], problem: Problem, notes: list[Finding]) -> str:
    names, kernels = problem.spec.entry.names, problem.spec.entry.kernels
    wanted = " or ".join(f"`{name}`" for name in names)
    made_otherwise = re.compile(rf"\b(?:def|class|as) +(?:{'|'.join(names)})\b")
    found = [path for path, text in texts.items() if defines(text, names)] or [
        path for path, text in texts.items() if made_otherwise.search(text)
    ]
    if not found:
        # Capture can tell such a file what to add.
        with_kernel = [path for path, text in texts.items() if defines(text, kernels)]
        if len(with_kernel) == 1:
            return with_kernel[0]
        left_out = "".join(f" {note.message}" for note in notes[:3] if note.code == "file-left-out")
        raise Rejected("bad-files", f"None of your files defines {wanted}: {_listed(texts)}.{left_out}")

    def narrowed(paths: list[str], is_likely: Callable[[str], object]) -> list[str]:
        return list(filter(is_likely, paths)) or paths

    found = narrowed(found, lambda path: own_name(path) == _CHOSEN)
    found = narrowed(found, lambda path: not problem.is_starter(texts[path]))
    found = narrowed(found, lambda path: not _TEST.search(path))
    imported = {name for path in found for name in imported_names(texts[path]) - {own_name(path)}}
    outermost = narrowed(found, lambda path: own_name(path) not in imported)
    with_kernel = narrowed(found, lambda path: any(name in texts[path] for name in kernels))
    if len(likely := [path for path in outermost if path in with_kernel]) != 1:
        message = (
            f"Several of your files define {wanted}: {_listed(found)}. Send one, or name it {_CHOSEN}.py."
        )
        raise Rejected("bad-files", message)
    return likely[0]


def _listed(paths: Iterable[str]) -> str:
    names = list(paths)
    return ", ".join(names[:_NAMES_SHOWN]) + ", …" * (len(names) > _NAMES_SHOWN)
