"""Who has touched each granule of an allocation."""

import functools
import mmap
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from warpgrade_sandbox.devices.sim.memory import Access
from warpgrade_sandbox.devices.sim.ordering import Ordering
from warpgrade_sandbox.devices.sim.territory import Territory
from warpgrade_sandbox.devices.sim.values import Array

_SEVERAL = -1
_SPARSE_RATIO = 64
_FEW_GRANULES = 1 << 15  # these are quicker to clear than to map
MAX_UNMARKED = 1 << 19  # in numbers of 8 bytes
_ENTRY = 128  # what an access takes beside its arrays


@dataclass(frozen=True)
class Granules:
    """An allocation, cut into pieces as wide as the narrowest access."""

    width: int
    count: int
    is_sparse: bool  # few will be touched

    @classmethod
    def over(cls, nbytes: int, width: int, lanes: int) -> Self:
        """`lanes` is about how many are expected to touch them."""
        return cls(width, nbytes // width, nbytes // width > max(_FEW_GRANULES, lanes * _SPARSE_RATIO))

    def blank(self, dtype: type[np.integer] = np.int32) -> Array:
        if self.is_sparse:  # the system clears only the pages that are touched
            return np.frombuffer(
                mmap.mmap(-1, self.count * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE), dtype
            )
        return np.zeros(self.count, dtype)

    def of(self, access: Access) -> Access:
        """A wider access gets one more axis."""
        if (parts := access.width // self.width) == 1:
            return access
        indices = access.elements()[..., None] * parts + np.arange(parts)
        return replace(
            access, width=self.width, programs=access.programs[..., None], indices=indices, window=None
        )


class Marks:
    """For programs among which there is no order. Holds 0, a program's number plus one, or _SEVERAL.

    Marking is put off for as long as no access comes near another program's, which is mostly for good.
    """

    def __init__(self, granules: Granules) -> None:
        self._granules = granules
        self._marks: Array | None = None
        self._unmarked: list[Access] = []
        self._territory = Territory()
        self._room = min(MAX_UNMARKED, 2 * granules.count + 8 * _ENTRY)  # a few times what the marks take

    def clashes(self, access: Access) -> Array | None:
        """The lanes whose granule another program has marked."""
        if self._unmarked and self._territory.may_clash(access):
            self._catch_up()
        return self._marked_by_others(access)

    def add(self, access: Access) -> None:
        self._room -= _ENTRY + access.programs.size + (0 if access.indices is None else access.indices.size)
        if self._room < 0:
            self._catch_up()
            self._mark(access)
        else:
            self._territory.add(access)
            self._unmarked.append(
                Access(access.binding, access.width, None, access.programs, access.indices, access.window)
            )

    def _catch_up(self) -> None:
        for access in self._unmarked:
            self._mark(access)
        self._unmarked, self._room = [], 0

    def _marked_by_others(self, access: Access) -> Array | None:
        if self._marks is None or not np.count_nonzero(marks := access.read(self._marks)):
            return None
        by_others: Array = (marks != 0) & (marks != (access.programs + 1).astype(np.int32))
        return by_others

    def _mark(self, access: Access) -> None:
        shared, own = self._marked_by_others(access), (access.programs + 1).astype(np.int32)
        if self._marks is None:
            self._marks = self._granules.blank()
        updated = own if shared is None else np.where(shared, _SEVERAL, own)
        access.write(self._marks, updated)
        if access.window is None and (overwritten := access.read(self._marks) != updated).any():
            self._marks[access.elements()[overwritten]] = _SEVERAL


class OrderedMarks:
    """For programs that signal to each other. Holds the latest span, and the latest of another program."""

    def __init__(self, granules: Granules, ordering: Ordering) -> None:
        self._granules, self._ordering = granules, ordering
        self._is_blank = True

    @functools.cached_property
    def _marks(self) -> tuple[Array, Array]:
        self._is_blank = False
        return self._granules.blank(), self._granules.blank()

    def clashes(self, access: Access) -> Array | None:
        """The lanes whose granule another program has marked, and may not be done with."""
        if self._is_blank or not self._ordering.is_followed:
            return None
        found = None
        for marks in self._marks:
            spans = access.read(marks)
            if (lanes := self._ordering.unordered(_by_row(spans), access.programs)) is not None:
                found = np.broadcast_to(lanes, spans.shape) if found is None else found | lanes
        return found

    def add(self, access: Access) -> None:
        if not self._ordering.is_followed:
            return
        (latest, earlier), own = self._marks, self._ordering.spans_of(access.programs)
        before = _by_row(access.read(latest))
        foreign = self._ordering.foreign(before, access.programs)
        if count := np.count_nonzero(foreign):
            access.write(
                earlier, before if count == foreign.size else np.where(foreign, before, access.read(earlier))
            )
        access.write(latest, own)
        if access.window is None and (overwritten := access.read(latest) != own).any():
            earlier[access.elements()[overwritten]] = np.broadcast_to(own, overwritten.shape)[overwritten]


def _by_row(spans: Array) -> Array:
    """One for each program, if all its lanes have the same. They mostly do."""
    is_alike = spans.ndim == 2 and (spans.size == len(spans) or not np.count_nonzero(spans != spans[:, :1]))
    return spans[:, :1] if is_alike else spans
