"""Students' sources as a zip, a folder for each student, which is what plagiarism checkers take."""

import io
import re
import unicodedata
import zipfile
from collections import defaultdict
from collections.abc import Iterable

from warpgrade.errors import UsageError
from warpgrade.grading.basics import MAX_FILE_BYTES
from warpgrade.grading.findings.codes import Rejected
from warpgrade.grading.reading.files import read_files
from warpgrade_sandbox.protocol.sources import module_name

MAX_ZIP_BYTES = 512 * 2**20
_MAX_NAME_BYTES = 100
_UNSAFE = re.compile(r"[^\w.@+-]+")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


class _Names:
    """Hands out names that every file system takes, and keeps apart."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._copies: dict[str, int] = defaultdict(lambda: 1)

    def new(self, wanted: str) -> str:
        safe = _UNSAFE.sub("_", unicodedata.normalize("NFKC", wanted))
        safe = safe.encode()[:_MAX_NAME_BYTES].decode(errors="ignore").strip(".-") or "_"
        name = safe = f"_{safe}" if _WINDOWS_DEVICE.match(safe) else safe
        while name.casefold() in self._taken:
            self._copies[safe] += 1
            name = f"{safe}-{self._copies[safe]}"
        self._taken.add(name.casefold())
        return name


def sources_zip(entries: Iterable[tuple[str, str, bytes]]) -> bytes:
    """From (student's login, file stem, source). What is no source is kept as it is, in `STEM.rejected`."""
    output, folder_names = io.BytesIO(), _Names()
    folders: dict[str, tuple[str, _Names]] = {}
    with zipfile.ZipFile(output, "w") as archive:
        for login, stem, source in entries:
            if login not in folders:
                folders[login] = folder_names.new(login), _Names()
            folder, stems = folders[login]
            for name, data in _members(stem, source, stems):
                member = zipfile.ZipInfo(f"{folder}/{name}")
                member.external_attr = 0o100644 << 16
                archive.writestr(member, data, zipfile.ZIP_DEFLATED)
            if output.tell() > MAX_ZIP_BYTES:
                raise UsageError(f"The sources come to over {MAX_ZIP_BYTES // 2**20} MiB. Ask for fewer.")
    return output.getvalue()


def _members(stem: str, source: bytes, stems: _Names) -> list[tuple[str, bytes]]:
    """Several files lie side by side with the student's others, as `STEM.PACKAGE.MODULE.py`."""
    try:
        texts = read_files(source, MAX_FILE_BYTES // 1024).texts
    except Rejected:
        return [(f"{stems.new(stem)}.rejected", source)]
    names = {path: f"{stem}.{module_name(path)}" if path else stem for path in texts}
    return [(f"{stems.new(names[path])}.py", text.encode()) for path, text in texts.items() if text]
