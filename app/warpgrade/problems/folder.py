"""A problem: the files of its folder, and what problem.toml says."""

import functools
import hashlib
import json
import tomllib
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from warpgrade.errors import InvalidProblemError, NotFoundError
from warpgrade.paths import BUNDLED_PROBLEMS
from warpgrade.problems.spec import ProblemSpec

CODE_FILES = ("problem.py", "reference.py")
_REQUIRED_FILES = ("problem.toml", "statement.md", "starter.py", *CODE_FILES)
_KEPT_SUFFIXES = (".toml", ".md", ".py")


@dataclass(frozen=True)
class Problem:
    slug: str
    files: dict[str, str]  # by path within the folder
    spec: ProblemSpec

    @functools.cached_property
    def version(self) -> str:
        return hashlib.sha256(json.dumps([self.slug, self.files], sort_keys=True).encode()).hexdigest()[:16]

    @property
    def starter_entry(self) -> str:
        """The starter from its entry function on."""
        _, definition, rest = self.files["starter.py"].partition(f"def {self.spec.entry.function}(")
        return definition + rest

    @classmethod
    def from_files(cls, slug: str, files: dict[str, str]) -> "Problem":
        if missing := [name for name in _REQUIRED_FILES if name not in files]:
            raise InvalidProblemError(f"The problem {slug} lacks {', '.join(missing)}.")
        try:
            return cls(slug, files, ProblemSpec.model_validate(tomllib.loads(files["problem.toml"])))
        except tomllib.TOMLDecodeError as error:
            faults = [str(error)]
        except ValidationError as error:
            faults = [
                f"{'.'.join(map(str, fault['loc'])) or 'names'}: {fault['msg']}" for fault in error.errors()
            ]
        raise InvalidProblemError("\n".join(f"{slug}/problem.toml: {fault}" for fault in faults))

    @classmethod
    def from_folder(cls, folder: Path) -> "Problem":
        files = {}
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder)
            if (
                path.suffix in _KEPT_SUFFIXES
                and path.is_file()
                and not any(p.startswith(".") for p in name.parts)
            ):
                try:
                    files[name.as_posix()] = path.read_text(encoding="utf-8-sig")
                except UnicodeDecodeError:
                    raise InvalidProblemError(
                        f"{folder.name}/{name.as_posix()} must be saved as UTF-8."
                    ) from None
        return cls.from_files(folder.resolve().name, files)


def bundled_slugs() -> list[str]:
    return sorted(path.parent.name for path in BUNDLED_PROBLEMS.glob("*/problem.toml"))


def find_problem(slug_or_folder: str | Path) -> Problem:
    if isinstance(slug_or_folder, str) and slug_or_folder in bundled_slugs():
        return Problem.from_folder(BUNDLED_PROBLEMS / slug_or_folder)
    if (Path(slug_or_folder) / "problem.toml").is_file():
        return Problem.from_folder(Path(slug_or_folder))
    raise NotFoundError(
        f"{str(slug_or_folder)!r} is neither a bundled problem ({', '.join(bundled_slugs())}) "
        "nor a folder with a problem.toml."
    )
