"""What can be told of a problem without running any of it."""

import functools
from collections.abc import Iterator

from warpgrade.authoring.findings import ProblemFault, error, warning
from warpgrade.authoring.pictures import faults_of_pictures
from warpgrade.authoring.template import ENTRIES, new_problem_files
from warpgrade.errors import InvalidProblemError
from warpgrade.grading.reading.entry_file import defines
from warpgrade.paths import BUNDLED_PROBLEMS
from warpgrade.problems.entry import EntrySpec
from warpgrade.problems.folder import REQUIRED_FILES, bundled_slugs, check_slug
from warpgrade.report import Verdict

_VERDICTS = [verdict.value for verdict in Verdict if verdict is not Verdict.GRADER_ERROR]
_OPTIONAL_FILES = {
    "background.md": "what a student should know first",
    "walkthrough.md": "the solution explained, for after the deadline",
}


@functools.cache
def _templates() -> list[dict[str, str]]:
    return [new_problem_files("", entry=kind) for kind in ENTRIES]


def solutions_in(files: dict[str, str]) -> dict[str, str]:
    """Each solution's verdict, by its file."""
    return {name: folder for name in sorted(files) if (folder := _folder_of_solution(name)) in _VERDICTS}


def _folder_of_solution(name: str) -> str | None:
    top, *rest = name.split("/")
    if top != "solutions" or not name.endswith(".py"):
        return None
    return rest[0] if rest[1:] else ""


def faults_of_contents(slug: str, files: dict[str, str]) -> Iterator[ProblemFault]:
    try:
        check_slug(slug)
    except InvalidProblemError as refusal:
        yield warning(None, str(refusal))
    for name in REQUIRED_FILES:
        if name not in files:
            near = next((other for other in files if other.lower() == name), None)
            yield error(name, "The file is missing" + (f": rename {near}." if near else "."))
    if "reference.py" not in files:
        near = next((other for other in files if other.lower() == "reference.py"), None)
        message = "There is no reference, so kernels are timed against torch alone, and no mutants are tried."
        yield (
            error("reference.py", f"The file is missing: rename {near}.")
            if near
            else warning("reference.py", message)
        )
    if not files.get("statement.md", "missing").strip():
        yield error("statement.md", "The statement is empty.")
    for name, purpose in _OPTIONAL_FILES.items():
        if not files.get(name, "").strip():
            yield warning(name, f"The file is missing or empty. It holds {purpose}.")
    for name in files:
        if (folder := _folder_of_solution(name)) is not None and folder not in _VERDICTS:
            cause = f"{folder!r} is not a verdict that a solution can have" if folder else "It has no folder"
            yield error(name, f"{cause}. File it under one of {', '.join(_VERDICTS)}.")
    if Verdict.ACCEPTED not in solutions_in(files).values():
        yield error(
            "solutions/accepted", "There is no accepted solution, so nothing shows that one can pass."
        )
    yield from faults_of_pictures(files)
    yield from _public_answer(slug, files.get("reference.py"))


def faults_of_prose(files: dict[str, str], entry: EntrySpec) -> Iterator[ProblemFault]:
    names = entry.kernels or entry.names
    for name in names:
        if name not in (files.get("statement.md", "").strip() or name):
            yield warning("statement.md", f"It never names {name}, which a student's file must define.")
    is_the_same_task = any(defines(one["starter.py"], names[:1]) for one in _templates())
    for name in () if is_the_same_task else _OPTIONAL_FILES:
        if any(files.get(name) == one[name] for one in _templates()):
            yield warning(name, "This is still the text that `problem new` wrote, about another task.")


def _public_answer(slug: str, reference: str | None) -> Iterator[ProblemFault]:
    slugs = bundled_slugs()
    for other in slugs if slug not in slugs else ():
        path = BUNDLED_PROBLEMS / other / "reference.py"
        if path.is_file() and path.read_text(encoding="utf-8") == reference:
            message = f"This is the reference of the bundled {other}, which anyone can read. Change the task."
            yield warning("reference.py", message)
