"""Buffers, and the lanes of one access to one of them. Bounds are exact: those of the allocation."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from warpgrade_sandbox.devices.sim.frame import Frame, Run
from warpgrade_sandbox.devices.sim.tiles import Tile, Window, places, reach, tile_of, view
from warpgrade_sandbox.devices.sim.values import Array, Pointers, spread
from warpgrade_sandbox.devices.work import Address
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.ir.model import Operation, Type

_VERBS = {"tt.load": "load reads", "tt.store": "store writes"}
_COPIED_PER_LANE = 8
_FEW_PROGRAMS = 256  # a list of so many is quicker than an array


class Check:
    """Hears of the accesses to some memory. Values are given as bits, one for each live lane."""

    def before_load(self, op: Operation, run: Run, access: "Access") -> None:
        pass

    def before_store(self, op: Operation, run: Run, access: "Access", bits: Array) -> None:
        pass

    def after_update(self, op: Operation, run: Run, access: "Access", before: Array, after: Array) -> None:
        pass


# Takes the name of one of an allocation's counters, programs, and bytes of which each has an equal share.
Tally = Callable[[str, Array, int], None]


@dataclass
class Binding:
    name: str
    address: Address
    tally: Tally | None = None  # where the memory stands in for other allocations
    checks: list[Check] = field(default_factory=list)

    @property
    def label(self) -> str:
        return self.name if " " in self.name else f"`{self.name}`"

    def count(self, counter: str, programs: Array, nbytes: int) -> None:
        if self.tally:
            self.tally(counter, programs, nbytes)
        else:
            setattr(self.address.allocation, counter, getattr(self.address.allocation, counter) + nbytes)


@dataclass(slots=True)
class Access:
    """Live lanes and the elements that they touch.

    `lanes` picks them out of a (programs, lanes) array or, for a window, out of the tensor in its own shape.
    The elements are listed in `indices`, or are those of `window`, whose lanes share none.
    """

    binding: Binding
    width: int
    lanes: Any
    programs: Array
    indices: Array | None = None
    window: Window | None = None

    def by_lane(self, tensor: Array) -> Array:
        """A tensor at its full shape, as `lanes` sees it."""
        return tensor if self.window else tensor.reshape(len(tensor), -1)

    def read(self, array: Array) -> Array:
        """May be a view of `array`."""
        if self.window is None:
            picked: Array = array[self.indices]
            return picked
        return view(array, self.window)

    def write(self, array: Array, values: Array) -> None:
        if self.window is None:
            array[self.indices] = values
        else:
            self.read(array)[...] = values

    def elements(self) -> Array:
        if self.window is None:
            assert self.indices is not None
            return self.indices
        return places(self.window)

    def extent(self) -> tuple[int, int]:
        """Its lowest element and its highest."""
        if self.window is None:
            return int(self.elements().min()), int(self.elements().max())
        start, shape, steps = self.window
        return start, start + reach(shape, steps)

    def addresses(self) -> Array:
        addresses: Array = self.binding.address.allocation.address + self.elements() * self.width
        return addresses

    def only(self, chosen: Array) -> "Access":
        """Some of its elements. The result does not know their lanes."""
        programs = spread(self.programs, chosen.shape[1:])[chosen]
        return Access(self.binding, self.width, None, programs, self.elements()[chosen])

    def program_of(self, lane: int) -> int:
        return int(np.broadcast_to(self.programs, self.elements().shape).flat[lane])

    def name_element(self, index: int) -> str:
        return f"element {index - self.binding.address.offset // self.width:,} of {self.binding.label}"


def accesses(op: Operation, frame: Frame, pointers: Pointers, mask: Array | None) -> Iterator[Access]:
    """One access for each argument that the live pointers derive from, checked against its bounds."""
    arguments, type_ = pointers.argument, op.signature.arguments[0]
    positions = [arguments.item()] if arguments.size == 1 else np.unique(arguments).tolist()
    for position in positions:
        binding, live, programs, lanes = frame.run.bindings[position], mask, frame.programs, type_.lanes
        if len(positions) > 1:
            live = arguments == position if mask is None else mask & (arguments == position)
            rows = np.nonzero(spread(arguments == position, type_.shape, len(programs)))[0]
            programs, lanes = programs[rows], 1
        if op.name != "tt.store":
            binding.count("lane_bytes", programs, len(programs) * lanes * type_.element_bytes)
        if access := _resolve(op, frame, binding, pointers, live):
            yield access


def plain_scalars(frame: Frame, pointers: Pointers, width: int) -> Array | None:
    """What an unmasked load of a scalar reads, if there is nothing to find. A loop may make thousands."""
    if pointers.argument.size > 1 or len(frame.programs) > _FEW_PROGRAMS:
        return None
    binding = frame.run.bindings[pointers.argument.item()]
    allocation, addresses = binding.address.allocation, (pointers.base + pointers.lanes).tolist()
    indices = [at // width for at in addresses if 0 <= at <= allocation.nbytes - width and not at % width]
    if binding.checks or binding.tally or len(indices) < len(addresses):
        return None
    allocation.loaded_bytes += len(frame.programs) * width
    allocation.lane_bytes += len(frame.programs) * width
    return allocation.as_bits(width).take(indices)


def plain_tile(
    frame: Frame, pointers: Pointers, mask: Array | None, type_: Type
) -> tuple[Tile, Array] | None:
    """A load's tile and the bits that it reads, if there is nothing to find."""
    count, width = len(frame.programs), type_.element_bytes
    if pointers.argument.size > 1:
        return None
    binding = frame.run.bindings[pointers.argument.item()]
    allocation = binding.address.allocation
    if binding.checks or binding.tally:
        return None
    memory = allocation.as_bits(width)
    # Masked lanes may hang over the end of a small buffer, of which a longer copy costs little.
    longest = _COPIED_PER_LANE * count * type_.lanes if mask is not None else 0
    if not (tile := tile_of(pointers, mask, type_, count, max(len(memory), longest) * width)):
        return None
    if longest > len(memory) and (overhang := tile.end() - len(memory)) > 0:
        is_outside = np.concatenate([np.zeros(len(memory), bool), np.ones(overhang, bool)])
        if tile.live is None or (tile.read(is_outside) & tile.live).any():
            return None
        memory = np.concatenate([memory, np.zeros(overhang, memory.dtype)])
    lanes = count * math.prod(tile.shape)
    live = lanes if tile.live is None else lanes // tile.live.size * int(np.count_nonzero(tile.live))
    allocation.loaded_bytes += live * width
    allocation.lane_bytes += count * type_.lanes * width
    return tile, tile.read(memory)


def _resolve(
    op: Operation, frame: Frame, binding: Binding, pointers: Pointers, mask: Array | None
) -> Access | None:
    type_, count = op.signature.arguments[0], len(frame.programs)
    width, shape, size = type_.element_bytes, type_.shape, binding.address.allocation.nbytes
    tile = tile_of(pointers, mask, type_, count, size)
    if tile and (window := tile.window(count)):
        programs = frame.programs.reshape(-1, *(1,) * len(shape))
        return Access(binding, width, (slice(None), *tile.box), programs, window=window)

    base, offsets = pointers.base, pointers.lanes
    if base.size > len(base):
        base, offsets = np.zeros(1, np.int64), base + offsets
    base = spread(base.reshape(-1, 1), (1,), count)
    offsets = spread(offsets, shape).reshape(len(offsets), -1)
    access = Access(binding, width, (slice(None), slice(None)), frame.programs[:, None])

    if mask is not None and not mask.all():
        if not mask.any():
            return None
        if len(mask) == 1:
            columns = _as_slice(np.flatnonzero(spread(mask, shape)))
            access.lanes, offsets = (slice(None), columns), offsets[:, columns]
        else:
            access.lanes = spread(mask, shape).reshape(count, -1)
            access.programs = np.repeat(frame.programs, np.count_nonzero(access.lanes, axis=1))
            base, offsets = (base + offsets)[access.lanes], np.zeros((), np.int64)

    addresses = base + offsets
    # Read as unsigned, a negative address is a huge one.
    if size < width or addresses.view(np.uint64).max() > size - width:
        raise _out_of_bounds(op, frame, access, addresses)
    if np.bitwise_or.reduce(addresses, None) % width:
        message = f"An access through {binding.label} is not aligned to the size of its elements."
        raise Fault("misaligned-access", message, op.line)
    access.indices = addresses >> (width.bit_length() - 1)
    return access


def _as_slice(columns: Array) -> Array | slice:
    first, last = columns[0], columns[-1]
    return slice(first, last + 1) if last - first + 1 == len(columns) else columns


def _out_of_bounds(op: Operation, frame: Frame, access: Access, addresses: Array) -> Fault:
    size, width = access.binding.address.allocation.nbytes, access.width
    first = int(np.argmax((addresses < 0) | (addresses > size - width)))
    address = int(addresses.flat[first])
    program = int(np.broadcast_to(access.programs, addresses.shape).flat[first])
    last = (size - access.binding.address.offset) // width - 1
    return Fault(
        "out-of-bounds",
        f"A {_VERBS.get(op.name, 'read-modify-write reaches')} "
        f"{'before the start' if address < 0 else 'past the end'} of its buffer: "
        f"{frame.run.describe(program)} touches {access.name_element(address // width)}, "
        f"whose last element is {last:,}.",
        op.line,
    )
