"""The autograder's zip: two scripts, the problem, and warpgrade itself."""

import importlib.metadata
import io
import re
import stat
import zipfile
from collections.abc import Iterator
from pathlib import Path

from warpgrade.errors import UsageError
from warpgrade.gradescope.config import CONFIG_FILE, Config
from warpgrade.gradescope.needs import timeout_minutes
from warpgrade.paths import BUNDLED, PACKAGE
from warpgrade.problems.folder import Problem
from warpgrade.problems.pictures import bytes_of
from warpgrade_sandbox.protocol.slots import PACKAGE_FOLDER

_SCRIPTS = ("setup.sh", "run_autograder")
# Of warpgrade's dependencies, those that grading a file imports.
_NEEDED = {
    *("docker", "nvidia-ml-py", "platformdirs", "pydantic", "pydantic-settings", "rich", "typer"),
    *("beautifulsoup4", "numpy", "torch", "triton"),
}
_MARGIN_SECONDS = 30


def autograder_zip(problem: Problem, config: Config) -> bytes:
    if problem.spec.requires_gpu:
        raise UsageError(f"The problem {problem.slug} needs a real GPU, and an autograder has only `sim`.")
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in _members(problem, config):
            member = zipfile.ZipInfo(name)
            member.create_system = 3  # Unix, whose permissions these are
            member.external_attr = (stat.S_IFREG | (0o755 if name in _SCRIPTS else 0o644)) << 16
            archive.writestr(member, text, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def requirements() -> list[str]:
    declared = (line.partition(";")[0].strip() for line in importlib.metadata.requires("warpgrade") or ())
    return [line for line in declared if re.split(r"[^\w-]", line)[0] in _NEEDED]


def _members(problem: Problem, config: Config) -> Iterator[tuple[str, str | bytes]]:
    # All is read as text, which undoes the line ends of a checkout on Windows.
    seconds = 60 * timeout_minutes(problem.spec) - _MARGIN_SECONDS
    for name in _SCRIPTS:
        yield name, Path(__file__).with_name(name).read_text("utf-8").replace("@SECONDS@", str(seconds))
    yield CONFIG_FILE, config.model_dump_json(indent=2) + "\n"
    yield "requirements.txt", "".join(f"{line}\n" for line in requirements())
    yield "constraints.txt", (BUNDLED / "constraints.txt").read_text("utf-8")
    for name, text in sorted(problem.files.items()):
        yield f"problem/{problem.slug}/{name}", bytes_of(name, text)
    for package in (PACKAGE, PACKAGE_FOLDER):
        for path in sorted(package.rglob("*.py")):
            if not path.is_relative_to(PACKAGE / "bundled"):
                yield f"packages/{path.relative_to(package.parent).as_posix()}", path.read_text("utf-8")
