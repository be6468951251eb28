"""The submissions in a folder or a zip. Nothing is unpacked, so a hostile name is only a name."""

import contextlib
import functools
import io
import os
import threading
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from warpgrade.batch.items import MAX_ITEMS, Item, Listing, Unreadable
from warpgrade.errors import UsageError
from warpgrade.grading.basics import MAX_FILE_BYTES
from warpgrade.grading.reading.unpacking import BOUNDED_METHODS, DAMAGE, ENCRYPTED, name_of
from warpgrade.platforms.downloads import owners

MAX_UNPACKED_BYTES = 4 * 2**30
_MAX_DIRECTORY_BYTES = 32 * 2**20
_READ_BYTES = MAX_FILE_BYTES + 1  # enough for the grader to see that a file is too large

_LITTER = (".", "~$", "__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini")

_Files = list[tuple[str, Callable[[], bytes]]]


def list_folder(folder: Path, suffixes: tuple[str, ...], ignored: Collection[Path] = ()) -> Listing:
    def refuse(error: OSError) -> None:
        raise UsageError(f"Cannot read {error.filename!r}: {error.strerror}.")

    files: _Files = []
    unwanted = set(map(os.path.abspath, ignored))
    linked_folders = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = (name for name in folders if not _is_litter(name))
        linked_folders += [path for name in folders if (path := Path(parent, name)).is_symlink()]
        for path in (Path(parent, name) for name in names if not _is_litter(name)):
            if os.path.abspath(path) not in unwanted:
                name = path.relative_to(folder).as_posix()
                files.append((name, functools.partial(_read_file, folder, path)))
        _check_count(len(files))
    listing = _listing(files, suffixes)
    listing.skipped.extend(f"{path.relative_to(folder).as_posix()}/" for path in linked_folders)
    return listing


def _read_file(folder: Path, path: Path) -> bytes:
    try:
        # A report quotes lines of its file, so a link must not lead to one of the user's own.
        if not Path(os.path.realpath(path)).is_relative_to(folder.resolve()) or not path.is_file():
            raise Unreadable("It is not a plain file inside the folder.")
        with path.open("rb") as file:
            return file.read(_READ_BYTES)
    except OSError as error:
        raise Unreadable(f"Cannot read it: {error.strerror}.") from None


class _BoundedReader(io.BufferedReader):
    """zipfile reads a whole directory at once, and then takes many times its size in memory."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > _MAX_DIRECTORY_BYTES:
            raise UsageError(f"The zip lists too many files: the limit is {MAX_ITEMS:,}.")
        return super().read(size)


@contextlib.contextmanager
def open_zip(path: Path, suffixes: tuple[str, ...]) -> Iterator[Listing]:
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(_BoundedReader(io.FileIO(path)))
            archive = stack.enter_context(zipfile.ZipFile(file))
        except DAMAGE as error:
            raise UsageError(f"Cannot read {path} as a zip: {str(error)[:200]!r}.") from None
        named = ((name_of(member), member) for member in archive.infolist())
        members = [(name, member) for name, member in named if name[-1:] != "/" and not _is_litter(name)]
        _check_members(members)
        read = functools.partial(_read_member, archive, threading.Lock())
        yield _listing([(name, functools.partial(read, member)) for name, member in members], suffixes)


def _check_members(members: list[tuple[str, zipfile.ZipInfo]]) -> None:
    _check_count(len(members))
    if sum(min(member.file_size, _READ_BYTES) for _, member in members) > MAX_UNPACKED_BYTES:
        raise UsageError(f"The zip unpacks to over {MAX_UNPACKED_BYTES // 2**30} GiB.")
    for name, member in members:
        if member.flag_bits & ENCRYPTED:
            raise UsageError(f"{name[:200]!r} is encrypted. Unpack the zip, and grade the folder.")
        if member.compress_type not in BOUNDED_METHODS:
            raise UsageError(
                f"{name[:200]!r} is not compressed by deflate. Unpack the zip, and grade the folder."
            )


def _read_member(archive: zipfile.ZipFile, lock: threading.Lock, member: zipfile.ZipInfo) -> bytes:
    try:
        with lock, archive.open(member) as file:
            return file.read(_READ_BYTES)
    except DAMAGE:
        raise Unreadable("Its part of the zip is damaged. Download the zip again.") from None


def _check_count(count: int) -> None:
    if count > MAX_ITEMS:
        raise UsageError(f"There are too many files: the limit is {MAX_ITEMS:,}.")


def _is_litter(path: str) -> bool:
    return any(part.startswith(_LITTER) and part not in (".", "..") for part in path.split("/"))


def _listing(files: _Files, suffixes: tuple[str, ...]) -> Listing:
    files = sorted(files, key=lambda file: file[0])
    listing, seen = Listing([]), Counter[str]()
    for (name, read), owner in zip(files, owners([name for name, _ in files]), strict=True):
        seen[name] += 1  # a zip can hold one name twice
        # Whatever a student sent gets a row, so that one who sent a PDF does not vanish.
        if owner or name.lower().endswith(suffixes):
            label = name if seen[name] == 1 else f"{name} ({seen[name]})"
            listing.items.append(Item(label, read, owner.id if owner else None, owner))
        else:
            listing.skipped.append(name)
    return listing
