"""Finds tasks, has each surveyed in a sandbox, and writes its problem."""

import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from warpgrade.errors import NotFoundError, UsageError
from warpgrade.grading.grader import Grader
from warpgrade.kernelbench.writing import problem_files
from warpgrade.problems.archive import MAX_FILE_BYTES, write_folder
from warpgrade.problems.folder import MAX_SLUG_CHARS, Problem, decode, hyphenated
from warpgrade_sandbox.protocol.survey import Survey, SurveyJob, Unsuited

_MOST_TASK_BYTES = MAX_FILE_BYTES // 2  # the problem's files hold it, and more


class Imported(NamedTuple):
    task: Path
    folder: Path
    survey: Survey | None = None
    refusal: str | None = None


def slug_of(task: Path) -> str:
    level = task.absolute().parent.name
    name = f"{level}-{task.stem}" if re.fullmatch(r"level\d+", level) else task.stem
    return hyphenated(name)[:MAX_SLUG_CHARS].rstrip("-") or "task"


def destinations(source: Path, target: Path) -> dict[Path, Path]:
    """For each task, its problem's folder."""
    if source.is_file():
        holds_problems = any(target.glob("*/problem.toml"))
        return {source: target / slug_of(source) if holds_problems else target}
    if not source.is_dir():
        raise NotFoundError(f"There is no file or folder {str(source)!r}.")
    found = (path for path in source.rglob("*.py") if path.is_file())
    tasks = [path for path in found if not any(part[0] in "._" for part in path.relative_to(source).parts)]
    if not tasks:
        raise UsageError(f"{source} holds no Python file.")
    by_folder: dict[Path, Path] = {}
    for task in sorted(tasks, key=lambda path: re.sub(r"\d+", lambda run: run[0].zfill(9), str(path))):
        if (other := by_folder.setdefault(target / slug_of(task), task)) != task:
            raise UsageError(f"{other} and {task} would both become {slug_of(task)}. Import them apart.")
    return {task: folder for folder, task in by_folder.items()}


def import_tasks(
    folders: Mapping[Path, Path], grader: Grader, gpu_memory_mib: int, tolerance: float | None
) -> Iterator[Imported]:
    def import_one(task: Path, folder: Path) -> Imported:
        try:
            if (folder / "problem.toml").exists():
                raise UsageError(f"{folder} holds a problem already.")
            text = _read(task)
            job = SurveyJob(task_source=text, gpu_memory_mib=gpu_memory_mib, tolerance=tolerance)
            if isinstance(survey := grader.survey_task(job), Unsuited):
                return Imported(task, folder, refusal=survey.reason)
            title = " ".join(re.findall(r"[^\W_]+", task.stem)) or "Task"
            files = problem_files(title, text, survey, gpu_memory_mib)
            Problem.from_files(folder.name, files)
            write_folder(files, folder)
        except UsageError as refusal:
            return Imported(task, folder, refusal=str(refusal))
        return Imported(task, folder, survey)

    threads = ThreadPoolExecutor(grader.slots, thread_name_prefix="warpgrade-import")
    try:
        yield from threads.map(import_one, folders, folders.values())
    finally:
        threads.shutdown(cancel_futures=True)


def _read(task: Path) -> str:
    try:
        if task.stat().st_size > _MOST_TASK_BYTES:
            raise UsageError(f"It is larger than {_MOST_TASK_BYTES // 1024} KiB.")
        return decode(task.name, task.read_bytes())
    except OSError as error:
        raise UsageError(f"It cannot be read: {error.strerror}.") from None
