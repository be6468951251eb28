"""Gives each file that holds an entry the files that it imports, and never another student's."""

import dataclasses
import functools
import posixpath
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from pathlib import PurePosixPath

from warpgrade.batch.items import Item, Unreadable
from warpgrade.grading.findings.codes import Rejected
from warpgrade.grading.reading.entry_file import defines, imported_names, own_name
from warpgrade.grading.reading.packing import BadFiles, is_source, pack
from warpgrade.grading.reading.source import read_source
from warpgrade.problems.spec import ProblemSpec


@dataclasses.dataclass(eq=False)
class _File:
    item: Item
    path: str  # as the student had it
    is_entry: bool
    imports: set[str]

    @property
    def owner(self) -> Hashable:
        return self.item.owner and (self.item.owner.id, self.item.owner.name)

    @functools.cached_property
    def folders(self) -> list[PurePosixPath]:
        """The innermost first."""
        return list(PurePosixPath(self.path).parents)


def grouped(items: Sequence[Item], *specs: ProblemSpec) -> list[Item]:
    """A file that goes with another has no item of its own."""
    groups = _groups(items, specs)
    whole = {group[0].item.file: _as_one(group) for group in groups}
    parts = {file.item.file for group in groups for file in group[1:]}
    return [whole.get(item.file, item) for item in items if item.file in whole or item.file not in parts]


def with_an_entry(items: Sequence[Item], spec: ProblemSpec) -> list[Item]:
    return [_as_one(group) for group in _groups(items, [spec])]


def _groups(items: Sequence[Item], specs: Sequence[ProblemSpec]) -> list[list[_File]]:
    files = list(_read(items, specs))
    entries = [file for file in files if file.is_entry]
    entries_under = Counter(folder for file in entries if not file.owner for folder in file.folders)
    # A platform says whose a file is. Otherwise it goes with the entries that are nearest to it.
    within: dict[tuple[Hashable, str], list[_File]] = defaultdict(list)
    for file in files:
        if file.owner or not file.is_entry:
            nearest = next((folder for folder in file.folders if entries_under[folder]), None)
            within[file.owner or nearest, own_name(file.path)].append(file)

    def with_its_imports(entry: _File) -> list[_File]:
        own = [entry.folders[0], *(folder for folder in entry.folders[1:] if entries_under[folder] == 1)]
        places = [entry.owner] if entry.owner else own
        group, seen = [entry], {entry}
        for file in group:
            for name in sorted(file.imports | {folder.name for folder in file.folders}):
                named = next((within[place, name] for place in places if (place, name) in within), [])
                is_imported = name in file.imports
                new = [one for one in named if one not in seen and (is_imported or _is_above(one, file))]
                group += new
                seen.update(new)
        return group

    groups = list(map(with_its_imports, entries))
    # Of two that import each other, the first stays.
    absorbed: set[_File] = set()
    for group in sorted(groups, key=len, reverse=True):
        if group[0] not in absorbed:
            absorbed.update(group[1:])
    return [group for group in groups if group[0] not in absorbed]


def _is_above(package: _File, file: _File) -> bool:
    return package.path.endswith("/__init__.py") and package.folders[0] in file.folders


def _read(items: Sequence[Item], specs: Sequence[ProblemSpec]) -> Iterator[_File]:
    """A file with no problem of its own may be an entry for any."""
    any_name = {name for spec in specs for name in spec.entry.names}
    source_kib = max(spec.limits.source_kib for spec in specs)
    for item in items:
        if is_source(item.path):
            try:
                text = read_source(item.read(), source_kib).text
            except (Rejected, Unreadable):
                text = ""
            names = item.problem.spec.entry.names if item.problem else any_name
            yield _File(item, item.path, defines(text, names), imported_names(text))


def _as_one(group: list[_File]) -> Item:
    if len(group) == 1:
        return group[0].item
    shared = posixpath.dirname(posixpath.commonprefix([file.path for file in group]))
    above = shared[: shared.rfind("/") + 1]  # the folder's own name stays, since it may be a package's
    members = {file.path.removeprefix(above): file.item for file in group}

    def read() -> bytes:
        try:
            return pack((path, item.read()) for path, item in members.items())
        except BadFiles as error:
            raise Unreadable(str(error)) from None

    return dataclasses.replace(group[0].item, read=read)
