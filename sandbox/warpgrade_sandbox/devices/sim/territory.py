"""Tells that an access cannot meet another program's earlier ones, without a look at its lanes."""

import sys

from warpgrade_sandbox.devices.sim.memory import Access
from warpgrade_sandbox.devices.sim.tiles import reach
from warpgrade_sandbox.devices.sim.values import Array

_Extent = tuple[int, int]  # the lowest element and the highest
_Rows = tuple[Array, int, _Extent]  # programs, the step from each to the next, and the first one's extent
_NOWHERE = (sys.maxsize, -1)


class Territory:
    """Where some accesses lie, roughly. Programs mostly work their way through rows of their own."""

    def __init__(self) -> None:
        self._earlier = self._latest = _NOWHERE
        self._rows: _Rows | None = None  # if the latest are windows of the same programs

    def may_clash(self, access: Access) -> bool:
        extent = access.extent()
        return _meet(extent, self._earlier) or (_meet(extent, self._latest) and not self._rows_with(access))

    def add(self, access: Access) -> None:
        if not (rows := self._rows_with(access)):
            self._earlier, self._latest, rows = (
                _around(self._earlier, self._latest),
                _NOWHERE,
                _rows_of(access),
            )
        self._latest, self._rows = _around(self._latest, access.extent()), rows

    def _rows_with(self, access: Access) -> _Rows | None:
        """The rows, grown to hold this access too, if they then still keep clear of each other."""
        if not self._rows or not (added := _rows_of(access)):
            return None
        programs, step, first = self._rows
        low, high = first = _around(first, added[2])
        is_alike = step == added[1] and programs.tobytes() == added[0].tobytes()
        return (programs, step, first) if is_alike and (high - low < step or programs.size == 1) else None


def _rows_of(access: Access) -> _Rows | None:
    if access.window is None:
        return None
    start, shape, steps = access.window
    return access.programs, steps[0], (start, start + reach(shape[1:], steps[1:]))


def _meet(a: _Extent, b: _Extent) -> bool:
    return a[0] <= b[1] and b[0] <= a[1]


def _around(a: _Extent, b: _Extent) -> _Extent:
    return min(a[0], b[0]), max(a[1], b[1])
