"""Several files as one submission: a zip. It imports nothing heavy, so that `submit` starts quickly."""

import io
import os
import re
import stat
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from warpgrade.errors import UsageError
from warpgrade.grading.basics import MAX_FILE_BYTES, read_file

SOURCE_SUFFIXES = (".py", ".ipynb")
MAX_FILES = 200
ZIP_SIGNATURE = b"PK\x03\x04"
_MAX_PATH_BYTES = 200
_LITTER = (".", "~$", "__MACOSX", "__pycache__", "site-packages", "node_modules")
_OUTSIDE = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)")


class BadFiles(UsageError):
    """The files cannot be one submission."""


def is_litter(path: str) -> bool:
    return any(part.startswith(_LITTER) and part not in (".", "..") for part in path.split("/"))


def is_source(path: str) -> bool:
    return path.lower().endswith(SOURCE_SUFFIXES) and not is_litter(path)


def plain_path(name: str) -> str:
    """With single slashes between its folders."""
    path = name.replace("\\", "/")
    if _OUTSIDE.search(path):
        raise BadFiles(f"The path {name[:200]!r} leads out of the submission.")
    if not path.isprintable() or len(path.encode()) > _MAX_PATH_BYTES:
        raise BadFiles(
            f"The path {name[:200]!r} has a control character, or is over {_MAX_PATH_BYTES} bytes."
        )
    return "/".join(part for part in path.split("/") if part not in ("", "."))


def gathered(files: Iterable[tuple[str, bytes]]) -> dict[str, bytes]:
    """By their plain paths, in order. It stops taking them at a limit."""
    found: dict[str, bytes] = {}
    room = MAX_FILE_BYTES
    for name, data in files:
        if (path := plain_path(name)) in found:
            raise BadFiles(f"There are two files named {path!r}.")
        found[path], room = data, room - len(data)
        if len(found) > MAX_FILES or room < 0:
            raise BadFiles(
                f"A submission may have {MAX_FILES} files, of {MAX_FILE_BYTES // 2**20} MiB in all."
            )
    return dict(sorted(found.items()))


def pack(files: Iterable[tuple[str, bytes]]) -> bytes:
    """Of their Python and notebooks. The same files always give the same bytes."""
    if not (sources := gathered(file for file in files if is_source(file[0].replace("\\", "/")))):
        raise BadFiles("None of the files ends in .py or .ipynb.")
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for path, content in sources.items():
            member = zipfile.ZipInfo(path)
            member.create_system, member.external_attr = 3, (stat.S_IFREG | 0o644) << 16
            archive.writestr(member, content)
    return data.getvalue()


def read_paths(paths: Sequence[str | Path]) -> bytes:
    """Files and folders keep their places under the folder that holds them all, and its name."""
    if not paths:
        raise UsageError("Name a file or a folder.")
    if len(paths) == 1 and not os.path.isdir(paths[0]):
        return read_file(paths[0])
    whole = [Path(os.path.abspath(path)) for path in paths]
    top = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in whole]))
    for path in whole:
        if not (path.is_dir() or path.name.lower().endswith(SOURCE_SUFFIXES)):
            read_file(path)  # a misspelt name must not just be left out
    name = "files" if is_litter(top.name) or not top.name.isidentifier() else top.name
    found = dict.fromkeys(file for path in whole for file in (_sources_in(path) if path.is_dir() else [path]))
    places = ((f"{name}/{file.relative_to(top).as_posix()}", file) for file in found)
    return pack((place, read_file(file)) for place, file in places if is_source(place))


def _sources_in(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = (
            one for one in folders if not (is_litter(one) or os.path.exists(f"{parent}/{one}/pyvenv.cfg"))
        )
        yield from (path for name in names if is_source(name) and (path := Path(parent, name)).is_file())
