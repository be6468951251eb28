"""Finds the usual order in an access, so that it needs no list of addresses.

Whatever is in doubt is no tile, and is left to the lane-by-lane way, which alone reports faults.
"""

import functools
from dataclasses import dataclass

import numpy as np

from warpgrade_sandbox.devices.sim.values import Array, Pointers, spread
from warpgrade_sandbox.kernels.ir.model import Type

FEW_LANES = 256  # up to this, looking for a pattern costs more than it saves
_MOST_REMEMBERED = 1 << 14  # lanes of one pattern
_FARTHEST = 1 << 40  # bytes between neighbours, so that no pattern overflows

# The first element, the size of each axis, and the elements from one lane to the next along it.
Window = tuple[int, tuple[int, ...], tuple[int, ...]]


def view(array: Array, window: Window) -> Array:
    start, shape, steps = window
    size = array.itemsize
    return np.ndarray(shape, array.dtype, array, start * size, [step * size for step in steps])


def reach(shape: tuple[int, ...], steps: tuple[int, ...]) -> int:
    """From a window's first element to its last."""
    return sum([(size - 1) * step for size, step in zip(shape, steps, strict=True)])


def places(window: Window) -> Array:
    start, shape, steps = window
    found = np.array(start)
    for size, step in zip(shape, steps, strict=True):
        found = found[..., None] + step * np.arange(size)
    return found


@dataclass(slots=True)
class Tile:
    """The same box of evenly spaced lanes in each program, all of it within the buffer. Counted in elements."""

    box: tuple[slice, ...]  # of the tensor's lanes; it holds all that are live
    live: Array | None  # within the box, unless all are
    shape: tuple[int, ...]
    steps: tuple[int, ...]
    starts: Array  # for each program, or one for all
    program_step: int | None  # if the starts are evenly spaced, and do not fall

    def end(self) -> int:
        return int(self.starts.max()) + reach(self.shape, self.steps) + 1

    def read(self, array: Array) -> Array:
        """Has one program for all, if they start alike. May be a view of `array`."""
        if self.program_step is None:
            possible_starts = len(array) - reach(self.shape, self.steps)
            picked: Array = view(array, (0, (possible_starts, *self.shape), (1, *self.steps)))[self.starts]
            return picked
        return view(array, self._window(len(self.starts) if self.program_step else 1, self.program_step))

    def window(self, programs: int) -> Window | None:
        """If all its lanes are live, and no two share an element."""
        if self.live is not None or self.program_step is None:
            return None
        _, shape, steps = window = self._window(programs, self.program_step)
        covered = 0
        for step, size in sorted(zip(steps, shape, strict=True)):
            if size > 1 and step <= covered:
                return None
            covered += (size - 1) * step
        return window

    def _window(self, programs: int, program_step: int) -> Window:
        return self.starts.item(0), (programs, *self.shape), (program_step, *self.steps)


def tile_of(pointers: Pointers, mask: Array | None, type_: Type, programs: int, nbytes: int) -> Tile | None:
    """For pointers that all lead into one buffer of `nbytes`."""
    shape, width, base, lanes = type_.shape, type_.element_bytes, pointers.base, pointers.lanes
    if programs * type_.lanes <= FEW_LANES:
        return None
    if base.size > len(base):
        base, lanes = np.zeros(1, np.int64), base + lanes
    base, lanes = base.reshape(-1), spread(lanes, shape)
    box, live = (slice(None),) * len(shape), None
    if mask is not None and (count := np.count_nonzero(mask)) < mask.size:
        if not count or mask.ndim != lanes.ndim:
            return None
        box = _box_around(mask, shape)
        lanes, live = lanes[:, *box], mask[:, *box]
        live = None if live.size == count else live
    if len(lanes) > 1:
        if not (parts := separated(lanes)):
            return None
        base, lanes = base + parts[0].reshape(-1), parts[1]
    if (steps := _steps_of(lanes[0, ...], width)) is None:
        return None
    sizes, starts = lanes.shape[1:], base + lanes.item(0)
    room = nbytes - (reach(sizes, steps) + 1) * width
    if even := _steps_of(starts, width):
        first = starts.item(0)
        if first < 0 or first + reach(starts.shape, even) * width > room or first % width:
            return None
    # Read as unsigned, a negative address is a huge one.
    elif int(starts.view(np.uint64).max()) > room or np.bitwise_or.reduce(starts) % width:
        return None
    return Tile(box, live, sizes, steps, starts >> (width.bit_length() - 1), even[0] if even else None)


def _steps_of(addresses: Array, width: int) -> tuple[int, ...] | None:
    """In elements along each axis, if the addresses are evenly spaced and do not fall."""
    first, shape, steps, neighbour = addresses.item(0), addresses.shape, [], addresses.size
    for size in shape:
        neighbour //= size
        step = addresses.item(neighbour) - first if size > 1 else 0
        if not 0 <= step < _FARTHEST or step % width:
            return None
        steps.append(step)
    pattern = _remembered_pattern if addresses.size <= _MOST_REMEMBERED else _pattern
    is_even = addresses.size == 1 or (addresses - first).tobytes() == pattern(shape, tuple(steps))
    return tuple([step // width for step in steps]) if is_even else None


def _pattern(shape: tuple[int, ...], steps: tuple[int, ...]) -> bytes:
    return places((0, shape, steps)).tobytes()


_remembered_pattern = functools.lru_cache(32)(_pattern)


def separated(offsets: Array) -> tuple[Array, Array] | None:
    """As the sum of each program's first, and of lanes that are the same in every program. In int64."""
    firsts = offsets[:, *(slice(1),) * (offsets.ndim - 1)]
    lanes = offsets[:1] - firsts[:1]
    if np.count_nonzero(offsets[-1:] - firsts[-1:] != lanes) or not (offsets - firsts == lanes).all():
        return None
    firsts, lanes = firsts.astype(np.int64), lanes.astype(np.int64, copy=False)
    if offsets.itemsize < 8:  # the differences may have wrapped, and then their wider sums would not
        limit = 1 << 8 * offsets.itemsize - 1
        if firsts.min() + lanes.min() < -limit or firsts.max() + lanes.max() >= limit:
            return None
    return firsts, lanes


def _box_around(mask: Array, shape: tuple[int, ...]) -> tuple[slice, ...]:
    box, anywhere = [], np.logical_or.reduce(mask) if len(mask) > 1 else mask[0]
    for axis, size in enumerate(shape):
        if anywhere.shape[axis] == 1:
            box.append(slice(None))
            continue
        others = tuple(at for at in range(len(shape)) if at != axis)
        flags = spread(
            (np.logical_or.reduce(anywhere, others) if others else anywhere)[None], (size,)
        ).tobytes()
        box.append(slice(flags.find(1), flags.rfind(1) + 1))
    return tuple(box)
