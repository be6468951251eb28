"""Which of many problems each answer is for."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import JsonValue

from warpgrade.batch.items import Item, Unmatched
from warpgrade.errors import UsageError
from warpgrade.problems.folder import MAX_SLUG_CHARS, Problem, hyphenated

_NUMBERED = re.compile(r"(?:level(\d{1,9})-)?(\d{1,9})(?:-(.*))?")
_RUN_FILE = re.compile(r"level_(\d{1,9})_problem_(\d{1,9})_sample_\d+_kernel")
_LEVEL = re.compile(r"level[-_ ]?(\d{1,9})", re.IGNORECASE)
_SUFFIX = re.compile(r"\.\w+( \(\d+\))?$")  # a zip's second file of one name has a number after it
_SLUGS_SHOWN = 5


@dataclasses.dataclass(frozen=True)
class _Task:
    """The parts of a slug such as `level1-23-softmax`."""

    level: int | None
    number: int
    letters: str


def _task_of(name: str) -> _Task | None:
    if not (parts := _NUMBERED.fullmatch(hyphenated(name))):
        return None
    return _Task(int(parts[1]) if parts[1] else None, int(parts[2]), (parts[3] or "").replace("-", ""))


def level_of(slug: str) -> int | None:
    return task.level if (task := _task_of(slug)) else None


def read_problems(folder: Path) -> list[Problem]:
    """A faulty problem refuses the folder, since leaving it out would change every share."""
    if not folder.is_dir():
        raise UsageError(f"There is no folder {folder}.")
    if (folder / "problem.toml").is_file():
        raise UsageError(f"{folder} is one problem. Use --problem, or name the folder that holds it.")
    found = (path.parent for path in sorted(folder.glob("*/problem.toml")))
    # A link keeps its own name, so no two slugs are the same.
    problems = [
        dataclasses.replace(Problem.from_folder(one), slug=one.name) for one in found if one.name[0] != "."
    ]
    if not problems:
        raise UsageError(f"{folder} holds no problem: none of its folders has a problem.toml.")
    return problems


def matched(items: Sequence[Item], problems: Sequence[Problem], folder: str = "") -> list[Item]:
    """Each with its problem, or with why it has none. `folder` is the name of the one that holds them all."""
    levels = {level for item in items if (level := _stated_level(item, folder)) is not None}
    index = _Index(problems, is_one_level=len(levels) <= 1)
    found = []
    for item in items:
        level = _stated_level(item, folder)
        slugs = _by_fields(item, level, index) if item.is_line else _by_path(item, level, folder, index)
        if len(slugs) == 1:
            found.append(dataclasses.replace(item, problem=index.problems[slugs.pop()]))
        else:
            why = _ambiguous(slugs) if slugs else _unknown(item, level, index)
            found.append(dataclasses.replace(item, unmatched=why))
    return found


class _Index:
    def __init__(self, problems: Sequence[Problem], is_one_level: bool) -> None:
        self.problems = {problem.slug: problem for problem in problems}
        self._is_one_level = is_one_level
        self._by_name = defaultdict[str, set[str]](set)
        self._by_number = defaultdict[int, dict[str, _Task]](dict)
        for slug in self.problems:
            self._by_name[hyphenated(slug)].add(slug)
            if task := _task_of(slug):
                self._by_number[task.number][slug] = task

    def numbered(self, level: int | None, number: int) -> set[str]:
        tasks = self._by_number.get(number, {})
        if level is None:
            return set(tasks)
        # A slug with no level could be of any, which is safe only if the answers are of one.
        return self._at(level, tasks) or (self._at(None, tasks) if self._is_one_level else set())

    def named(self, name: str, level: int | None) -> set[str]:
        """By a slug, or by the name of a task's file."""
        if name in self.problems:
            return {name}
        if not (wanted := _task_of(name)):
            if not (plain := hyphenated(name)):
                return set()
            return set(self._by_name.get(f"level{level}-{plain}") or self._by_name.get(plain) or ())
        level = level if wanted.level is None else wanted.level
        may_be_cut = len(f"level0-{name}") > MAX_SLUG_CHARS
        tasks = {
            slug: task
            for slug, task in self._by_number.get(wanted.number, {}).items()
            if task.letters == wanted.letters
            or (may_be_cut and task.letters and wanted.letters.startswith(task.letters))
        }
        return set(tasks) if level is None else self._at(level, tasks) or self._at(None, tasks)

    @staticmethod
    def _at(level: int | None, tasks: dict[str, _Task]) -> set[str]:
        return {slug for slug, task in tasks.items() if task.level == level}


def _names(item: Item) -> list[str]:
    """The file's without its suffix, and then its folders', the innermost first."""
    *folders, file = item.path.split("/")
    return [_SUFFIX.sub("", file), *reversed(folders)]


def _whole_number(value: JsonValue) -> int | None:
    # A table with a gap in a column writes that column's integers as floats.
    digits = re.fullmatch(r"(\d{1,9})(\.0)?", str(value)) if isinstance(value, int | float | str) else None
    return int(digits[1]) if digits else None


def _level_among(names: Iterable[str]) -> int | None:
    found = (_RUN_FILE.fullmatch(name) or _LEVEL.fullmatch(name) for name in names)
    return next((int(one[1]) for one in found if one), None)


def _stated_level(item: Item, folder: str) -> int | None:
    if not item.is_line:
        return _level_among([*_names(item), folder])
    level = item.fields.get("level")
    return number if (number := _whole_number(level)) is not None else _level_among([str(level)])


def _stated_number(item: Item) -> int | None:
    if item.is_line:
        return _whole_number(item.fields.get("problem_id"))
    return int(run_file[2]) if (run_file := _RUN_FILE.fullmatch(_names(item)[0])) else None


def _agreed(opinions: Iterable[set[str]]) -> set[str]:
    """What all the names that fit some problem allow, or else everything that they disagree over."""
    given = [slugs for slugs in opinions if slugs]
    return set.intersection(*given) or set.union(*given) if given else set()


def _by_fields(item: Item, level: int | None, index: _Index) -> set[str]:
    name, number = item.fields.get("problem"), _stated_number(item)
    by_name = index.named(name.removesuffix(".py"), level) if isinstance(name, str) else set()
    # A level that cannot be read must not pass for no level.
    is_numbered = level is not None or item.fields.get("level") is None
    return _agreed([by_name, index.numbered(level, number) if is_numbered and number is not None else set()])


def _by_path(item: Item, level: int | None, folder: str, index: _Index) -> set[str]:
    if (number := _stated_number(item)) is not None:
        return index.numbered(level, number)
    return _agreed(index.named(name, level) for name in _names(item)) or index.named(folder, level)


def _ambiguous(slugs: set[str]) -> Unmatched:
    shown = ", ".join(sorted(slugs)[:_SLUGS_SHOWN]) + ", …" * (len(slugs) > _SLUGS_SHOWN)
    return Unmatched("ambiguous-problem", f"It could be for any of {len(slugs):,} problems: {shown}.")


def _unknown(item: Item, level: int | None, index: _Index) -> Unmatched:
    number = _stated_number(item)
    stated = {
        key: value
        for key in ("problem", "level", "problem_id")
        if (value := item.fields.get(key)) is not None
    }
    if level is not None and number is not None:
        cause = f"There is no problem {number} of level {level}: no slug starts with level{level}-{number}-."
        if any(level_of(slug) is None for slug in index.numbered(None, number)):
            cause += " A slug with no level is not used, since the answers are of several levels."
    elif not item.is_line:
        where = "" if level is None else f" of level {level}"
        cause = f"Neither the file nor a folder that holds it is named as one of the problems{where}."
    elif stated.keys() - {"level"}:
        cause = f"No problem fits {' and '.join(f'{key} = {value!r:.100}' for key, value in stated.items())}."
    else:
        cause = "The line names no problem. Give it a `problem`, or a `level` and a `problem_id`."
    return Unmatched("unknown-problem", cause)
