"""A problem's files on their way to or from another machine: as a zip, a dictionary, or a new folder."""

import contextlib
import io
import posixpath
import re
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath

from warpgrade.errors import InvalidProblemError, UsageError
from warpgrade.problems import pictures
from warpgrade.problems.folder import KEPT_SUFFIXES, FileError, check_slug, decode, with_plain_newlines
from warpgrade_sandbox.protocol.base import KIB, MIB

MAX_ARCHIVE_BYTES = 4 * MIB
MAX_FILES = 200
MAX_FILE_BYTES = 256 * KIB
MAX_PICTURE_BYTES = MIB
MAX_TOTAL_BYTES = 2 * MIB
_MAX_NAME_BYTES = 200

_LITTER_PREFIXES = (".", "~$", "__MACOSX", "__pycache__")
_BY_TOOLS = frozenset(("__MACOSX", "__pycache__", ".git", ".DS_Store", ".ipynb_checkpoints"))
# What some system refuses in a name, or takes for a device.
_UNPORTABLE = re.compile(r'[<>:"|?*]|[. ](/|$)|(^|/)(con|prn|aux|nul|com\d|lpt\d) *(\.|/|$)', re.IGNORECASE)
_NOT_IN_TEXT = re.compile("[\0\ud800-\udfff]")
_ENCRYPTED, _UTF8_NAME = 0x41, 0x800  # of an entry's flags
# zipfile can be asked for a bounded amount only of these.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OverflowError)


def pack(slug: str, files: dict[str, str]) -> bytes:
    """The same files always give the same bytes."""
    check_slug(slug)
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in sorted(check_files(files).items()):
            entry = zipfile.ZipInfo(f"{slug}/{name}")
            entry.create_system, entry.external_attr = 3, (stat.S_IFREG | 0o644) << 16
            archive.writestr(entry, pictures.bytes_of(name, text), zipfile.ZIP_DEFLATED)
    return data.getvalue()


def unpack(data: bytes) -> tuple[str | None, dict[str, str]]:
    """The name of the enclosing folder, if there is one, and the files that reading that folder would give."""
    if len(data) > MAX_ARCHIVE_BYTES:
        raise InvalidProblemError(f"The archive is too large: the limit is {MAX_ARCHIVE_BYTES // MIB} MiB.")
    if not data.startswith(b"PK"):
        raise InvalidProblemError("The file is not a zip archive.")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            folder, files = _contents(archive)
    except _DAMAGE as error:
        raise InvalidProblemError(f"The archive is corrupt or cut short: {str(error)[:200]!r}.") from None
    return posixpath.basename(folder) or None, check_files(files)


def files_left_out(data: bytes) -> list[str]:
    """Of a zip that `unpack` takes, apart from what tools leave behind."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        folder, files = _contents(archive)
        kept = {posixpath.join(folder, name) for name in files}
        names = (_name_of(entry).removeprefix("./") for entry in archive.infolist() if not entry.is_dir())
        return [name for name in names if name not in kept and _BY_TOOLS.isdisjoint(name.split("/"))]


def _contents(archive: zipfile.ZipFile) -> tuple[str, dict[str, str]]:
    """The path of the enclosing folder, and the files within it."""
    listed = list(_plain_files(archive))
    texts = _readable((name, entry) for name, entry in listed if name.endswith(KEPT_SUFFIXES))
    if not texts:
        raise InvalidProblemError(f"The archive holds no {', '.join(KEPT_SUFFIXES)} file.")
    folder = _enclosing_folder(texts)
    prefix = posixpath.join(folder, "")
    inside = [(name.removeprefix(prefix), entry) for name, entry in listed if name.startswith(prefix)]

    def read(wanted: Collection[str]) -> dict[str, str]:
        entries = _readable((name, entry) for name, entry in inside if name in wanted)
        _check_sizes({name: entry.file_size for name, entry in entries.items()})
        return {name: decode(name, _read(archive, entries[name])) for name in sorted(entries)}

    files = read({name.removeprefix(prefix) for name in texts})
    shown = pictures.shown_by(pictures.prose_of(files), (name for name, _ in inside))
    return folder, files | read(set(shown))


def _plain_files(archive: zipfile.ZipFile) -> Iterator[tuple[str, zipfile.ZipInfo]]:
    for entry in archive.infolist():
        name = _name_of(entry).removeprefix("./")
        if not name:
            continue
        _check_stays_inside(name.removesuffix("/") or name)
        if _is_litter(name):
            continue
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise FileError(name, "is a link or a device, and an archive may hold only plain files")
        if not name.endswith("/"):
            yield name, entry


def _readable(listed: Iterable[tuple[str, zipfile.ZipInfo]]) -> dict[str, zipfile.ZipInfo]:
    entries: dict[str, zipfile.ZipInfo] = {}
    for name, entry in listed:
        if entry.flag_bits & _ENCRYPTED:
            raise FileError(name, "is encrypted: make the archive without a password")
        if entry.compress_type not in _METHODS:
            raise FileError(name, "is compressed by another method than deflate")
        if entries.setdefault(name, entry) is not entry:
            raise FileError(name, "is in the archive twice")
    return entries


def _name_of(entry: zipfile.ZipInfo) -> str:
    # `filename` has been cut at a NUL. macOS writes UTF-8 and does not say so.
    if not entry.flag_bits & _UTF8_NAME:
        with contextlib.suppress(UnicodeError):
            return entry.orig_filename.encode("cp437").decode()
    return entry.orig_filename


def _enclosing_folder(names: Collection[str]) -> str:
    shared = posixpath.dirname(posixpath.commonprefix(list(names)))
    return shared if f"{shared}/problem.toml" in names else shared.partition("/")[0]


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    with archive.open(entry) as file:
        # With no count, it would inflate everything before it cut that to the declared size.
        return file.read(entry.file_size + 1)


def check_files(files: dict[str, str]) -> dict[str, str]:
    """Refuses what `unpack` would. Returns the files as a folder of them would be read."""
    _check_sizes({name: _size_of(name, text) for name, text in files.items()})
    for name, text in files.items():
        _check_name(name)
        if found := _NOT_IN_TEXT.search(text):
            line = text.count("\n", 0, found.start()) + 1
            cause = "a NUL" if found[0] == "\0" else "broken Unicode"
            raise FileError(name, f"must be text saved as UTF-8, and line {line} holds {cause}", line)
    _check_distinct(files)
    return {name: with_plain_newlines(text.lstrip("\ufeff")) for name, text in files.items()}


def _size_of(name: str, held: str) -> int:
    if not pictures.is_binary(name):
        return len(held.encode(errors="replace"))
    try:
        return len(pictures.bytes_of(name, held))
    except ValueError:
        raise FileError(name, "is named as a picture, and holds text") from None


def _check_sizes(sizes: dict[str, int]) -> None:
    if len(sizes) > MAX_FILES:
        raise InvalidProblemError(
            f"The problem has too many files: {len(sizes):,}, and the limit is {MAX_FILES}."
        )
    for name, size in sizes.items():
        if size > (limit := MAX_PICTURE_BYTES if pictures.is_picture(name) else MAX_FILE_BYTES):
            raise FileError(name, f"is too large: {size:,} bytes, and the limit is {limit // KIB:,} KiB")
    if (total := sum(sizes.values())) > MAX_TOTAL_BYTES:
        raise InvalidProblemError(
            f"The files are too large together: {total:,} bytes, and the limit is {MAX_TOTAL_BYTES // MIB} MiB."
        )


def _check_stays_inside(name: str) -> None:
    if "\\" in name:
        raise FileError(name, "has a backslash in its path, where folders are separated by /")
    if re.match("/|[A-Za-z]:", name):
        raise FileError(name, "is an absolute path")
    if ".." in (parts := name.split("/")):
        raise FileError(name, "has .. in its path, which could lead out of the problem's folder")
    if "" in parts or "." in parts:
        raise FileError(name, "has an empty part in its path")
    if any(unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp") for character in set(name)):
        raise FileError(name, "has a control character or broken Unicode in its name")


def _is_litter(name: str) -> bool:
    return any(part.startswith(_LITTER_PREFIXES) for part in name.split("/"))


def _check_name(name: str) -> None:
    _check_stays_inside(name)
    if len(name.encode()) > _MAX_NAME_BYTES:
        raise FileError(name, f"has too long a path: the limit is {_MAX_NAME_BYTES} bytes")
    if _is_litter(name):
        raise FileError(name, "is a hidden or temporary file")
    if not name.endswith(KEPT_SUFFIXES) and not pictures.is_picture(name):
        kinds = ", ".join((*KEPT_SUFFIXES, *pictures.MEDIA_TYPES))
        raise FileError(name, f"is of a kind that a problem does not hold: only {kinds}")
    if _UNPORTABLE.search(name):
        raise FileError(name, "has a name that Windows does not allow")


def _check_distinct(names: Collection[str]) -> None:
    """As macOS and Windows compare names."""
    seen: dict[PurePosixPath, str] = {}
    for name in sorted(names, key=lambda name: name.count("/")):
        path = PurePosixPath(pictures.folded(name))
        if path in seen:
            raise FileError(name, f"is there twice: some systems take {seen[path]!r} for the same name")
        if file := next((seen[folder] for folder in path.parents if folder in seen), None):
            raise FileError(file, "is both a file and a folder")
        seen[path] = name


def write_folder(files: dict[str, str], folder: Path) -> None:
    """Makes the folder if need be. If any file would replace another or pass through a link, writes none."""
    files = check_files(files)
    try:
        for name in files:
            if (path := folder / name).is_symlink() or path.exists():
                raise UsageError(f"{path} already exists, so nothing was written.")
            for parent in (folder / above for above in PurePosixPath(name).parents[:-1]):
                if parent.is_symlink() or parent.is_file():
                    raise UsageError(f"{parent} is a link or a file, so nothing was written.")
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with open(folder / name, "xb") as file:
                file.write(pictures.bytes_of(name, text))
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename or folder}: {error.strerror}.") from None
