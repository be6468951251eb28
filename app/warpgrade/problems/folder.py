"""A problem: the files of its folder, and what problem.toml says."""

import base64
import functools
import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from warpgrade.errors import InvalidProblemError, NotFoundError
from warpgrade.paths import BUNDLED_PROBLEMS
from warpgrade.problems import pictures
from warpgrade.problems.bounded_toml import load_toml
from warpgrade.problems.spec import ProblemSpec

CODE_FILES = ("problem.py", "reference.py")
REQUIRED_FILES = ("problem.toml", "statement.md", "starter.py", "problem.py")
KEPT_SUFFIXES = (".toml", ".md", ".py")
MAX_SLUG_CHARS = 60
_HELPERS = "helpers/"
# Listed, so that whatever else an author leaves in the folder stays private.
_STUDENT_FILES = (*REQUIRED_FILES, "background.md")


class FileError(InvalidProblemError):
    """One of a problem's files cannot be taken."""

    def __init__(self, file: str, complaint: str, line: int | None = None) -> None:
        self.file, self.line = file[:200], line
        super().__init__(f"{self.file!r} {complaint}.")  # repr spells out control characters


@dataclass(frozen=True)
class Problem:
    slug: str
    files: dict[str, str]  # by path within the folder; see `pictures` for how those are held
    spec: ProblemSpec

    @functools.cached_property
    def version(self) -> str:
        return hashlib.sha256(json.dumps([self.slug, self.files], sort_keys=True).encode()).hexdigest()[:16]

    @property
    def starter_entry(self) -> str:
        """The starter from its entry on."""
        definition = re.search(
            rf"^(def|class) {self.spec.entry.names[0]}\b", self.files["starter.py"], re.MULTILINE
        )
        return self.files["starter.py"][definition.start() :] if definition else ""

    @property
    def helpers(self) -> dict[str, str]:
        """The modules that every submission may import, by their paths within `helpers/`."""
        paths = (path for path in self.files if path.startswith(_HELPERS) and path.endswith(".py"))
        return {path.removeprefix(_HELPERS): self.files[path] for path in paths}

    def grades_as(self, other: "Problem") -> bool:
        """Whether the two differ in nothing that a verdict or a time depends on."""

        def what_grades(problem: Problem) -> object:
            code = [problem.files.get(name) for name in CODE_FILES]
            return code, problem.helpers, problem.spec.model_dump(exclude={"title", "order", "flops"})

        return what_grades(self) == what_grades(other)

    def is_starter(self, source: str) -> bool:
        """Apart from blank lines and lines of comment."""

        def code(text: str) -> list[str]:
            return [line.rstrip() for line in text.splitlines() if line.strip()[:1] not in ("", "#")]

        return code(source) == code(self.files["starter.py"])

    @functools.cached_property
    def students_pictures(self) -> dict[str, str]:
        """A picture that only the walkthrough shows is part of the answer."""
        prose = pictures.prose_of(self.files, ("statement.md", "background.md"))
        return {name: self.files[name] for name in pictures.shown_by(prose, self.files)}

    def student_files(self) -> dict[str, str]:
        """A copy that grades at home, and holds no answer."""
        names = (*_STUDENT_FILES, *(_HELPERS + path for path in self.helpers), *self.students_pictures)
        return {name: self.files[name] for name in names if name in self.files}

    @classmethod
    def from_files(cls, slug: str, files: dict[str, str]) -> "Problem":
        if missing := [name for name in REQUIRED_FILES if name not in files]:
            raise InvalidProblemError(f"The problem {slug} lacks {', '.join(missing)}.")
        try:
            return cls(slug, files, ProblemSpec.model_validate(load_toml(files["problem.toml"])))
        except ValidationError as error:
            faults = [
                f"{'.'.join(map(str, fault['loc'])) or 'names'}: {fault['msg']}" for fault in error.errors()
            ]
        except ValueError as error:
            faults = [str(error)]
        raise InvalidProblemError("\n".join(f"{slug}/problem.toml: {fault}" for fault in faults))

    @classmethod
    def from_folder(cls, folder: Path) -> "Problem":
        return cls.from_files(folder.resolve().name, read_folder(folder))


def read_folder(folder: Path) -> dict[str, str]:
    """Its TOML, Markdown and Python, without byte order marks or carriage returns, and the pictures that its
    prose shows. Hidden files are left out."""
    if not folder.is_dir():
        raise NotFoundError(f"There is no folder {str(folder)!r}.")
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")))
    names = [path.as_posix() for path in paths if not any(part.startswith(".") for part in path.parts)]

    def read(wanted: Iterable[str]) -> dict[str, str]:
        files = {}
        for name in wanted:
            try:
                if (folder / name).is_file():
                    files[name] = decode(name, (folder / name).read_bytes())
            except OSError as error:
                raise FileError(name, f"cannot be read: {error.strerror}") from None
        return files

    texts = read(name for name in names if name.endswith(KEPT_SUFFIXES))
    return texts | read(pictures.shown_by(pictures.prose_of(texts), names))


def decode(name: str, data: bytes) -> str:
    if pictures.is_binary(name):
        return base64.b64encode(data).decode()
    try:
        return with_plain_newlines(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FileError(name, f"must be saved as UTF-8, and line {line} is not", line) from None


def with_plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def hyphenated(name: str) -> str:
    """As much of it as a slug can hold."""
    return "-".join(re.findall("[a-z0-9]+", name.lower()))


def check_slug(slug: str) -> None:
    """A published problem's name goes into addresses, file names and commands."""
    if len(slug) > MAX_SLUG_CHARS or not re.fullmatch(r"[a-z0-9][a-z0-9-]*", slug):
        raise InvalidProblemError(
            f"A problem cannot be published as {slug[:100]!r}: its name must be at most {MAX_SLUG_CHARS} "
            "lower-case letters, digits and hyphens, and not start with a hyphen."
        )


def bundled_slugs() -> list[str]:
    return sorted(path.parent.name for path in BUNDLED_PROBLEMS.glob("*/problem.toml"))


def find_folder(slug_or_folder: str | Path) -> Path:
    if isinstance(slug_or_folder, str) and slug_or_folder in bundled_slugs():
        return BUNDLED_PROBLEMS / slug_or_folder
    if (Path(slug_or_folder) / "problem.toml").is_file():
        return Path(slug_or_folder)
    raise NotFoundError(
        f"{str(slug_or_folder)!r} is neither a bundled problem ({', '.join(bundled_slugs())}) "
        "nor a folder with a problem.toml."
    )


def find_problem(slug_or_folder: str | Path) -> Problem:
    return Problem.from_folder(find_folder(slug_or_folder))
