"""A submission's Python. Its files share one run of line numbers, so that a line alone names a place."""

import posixpath
import sys
from pathlib import PurePosixPath

from warpgrade_sandbox.protocol.base import Message

HELPERS_FOLDER = "helpers/"
PACKAGE = "_files"  # in capture, it holds them all
_INSTALLED = {"numpy", "torch", "triton", "warpgrade_sandbox"}
_BETWEEN_FILES = "\npass\n"  # ends the last function of a file, whatever the next one starts with


class Sources(Message):
    files: dict[str, str]  # by path; a file that was sent alone has the empty one
    entry: str = ""  # the path of the file that is imported
    helpers: dict[str, str] = {}  # the instructor's modules, whose lines do not count

    @property
    def text(self) -> str:
        """What the lines count in."""
        return _BETWEEN_FILES.join(self.files.values())

    @property
    def lines_before(self) -> dict[str, int]:
        found, count = {}, 0
        for path, text in self.files.items():
            found[path] = count
            count += text.count("\n") + _BETWEEN_FILES.count("\n")
        return found

    def place(self, line: int) -> tuple[str, int]:
        """The file's path, and its own line."""
        return next(
            (path, line - count) for path, count in reversed(self.lines_before.items()) if count < line
        )


def import_folders(entry: str) -> list[str]:
    """Where an absolute import looks, in order. Each ends with a slash, but for the top, which is empty."""
    return [*(f"{folder}/" for folder in PurePosixPath(entry).parents[:-1]), "", "src/"]


def is_reserved(name: str) -> bool:
    """No file takes the place of such a module, since torch and Triton import them as they go."""
    return name in sys.stdlib_module_names or name in _INSTALLED


def module_name(path: str) -> str:
    """A dot in a name, as in `kernel.v2.py`, would be taken for a package."""
    return posixpath.splitext(path)[0].replace(".", "_").replace("/", ".").removesuffix(".__init__")
