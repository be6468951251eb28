"""Which accesses of one launch are sure to happen before which, through releases and acquires.

A program's life is cut into spans, each ended by a release. What a program knows to be over is a set
of spans, held as the bits of an integer. A release adds that set to an address, and an acquire adds
the address's set to the program.
"""

import itertools

import numpy as np

from warpgrade_sandbox.devices.sim.values import Array

# Beyond any of these, all that follows counts as ordered: a race may be missed, but none is invented.
_MAX_SPANS = 1 << 22
_MAX_PENDING_LANES = 1 << 20
_MAX_KNOWN_BITS = 1 << 30


class Ordering:
    def __init__(self, programs: int) -> None:
        self.is_followed = programs <= _MAX_SPANS
        self._open = np.zeros(min(programs, _MAX_SPANS), np.int32)  # by program; 0 until it needs a span
        self._owners = np.zeros(min(2 * programs, _MAX_SPANS), np.int32)  # by span
        self._spans = 1
        self._known: dict[int, int] = {}
        self._published: dict[int, int] = {}
        # Signals are only worked through once two programs meet, which in many kernels they never do.
        self._pending: list[tuple[Array, Array, Array, bool, Array]] = []
        self._pending_lanes = 0

    def spans_of(self, programs: Array) -> Array:
        if len(starting := programs[self._open[programs] == 0]):
            self._start_spans(np.unique(starting) if len(starting) > 1 else starting)
        return self._open.take(programs)

    def _start_spans(self, starting: Array) -> None:
        first, self._spans = self._spans, self._spans + len(starting)
        self.is_followed &= self._spans <= _MAX_SPANS
        if self._spans > len(self._owners):
            self._owners = np.resize(self._owners, 2 * self._spans)
        self._owners[first : self._spans], self._open[starting] = starting, np.arange(first, self._spans)

    def foreign(self, spans: Array, programs: Array) -> Array:
        is_foreign: Array = (spans != 0) & (self._owners[spans] != programs)
        return is_foreign

    def signal(self, addresses: Array, programs: Array, acquires: bool, releases: Array | bool) -> None:
        """Lane after lane, each acquires and then releases."""
        if not self.is_followed or not (acquires or releases is not False):
            return
        addresses, programs = addresses.reshape(-1), _for_each_lane(programs, addresses)
        releases = np.full(len(programs), releases) if isinstance(releases, bool) else releases.reshape(-1)
        self._pending.append((addresses, programs, self._open[programs], acquires, releases))
        self._open[programs[releases]] = 0
        self._pending_lanes += len(programs) + 16  # for the entry itself
        self.is_followed &= self._pending_lanes <= _MAX_PENDING_LANES

    def unordered(self, spans: Array, programs: Array) -> Array | None:
        """The lanes whose program cannot know that the span is over, if there are any."""
        if spans.size == 1:  # as it is under a lock
            span, program = spans.item(), programs.item()
            if span == 0 or self._owners[span] == program:
                return None
            self._catch_up()
            is_over = not self.is_followed or self._known.get(program, 0) >> span & 1
            return None if is_over else np.ones(spans.shape, bool)
        lanes = self.foreign(spans, programs)
        if not lanes.any():
            return None
        self._catch_up()
        if not self.is_followed:
            return None
        spans, programs = spans[lanes], _for_each_lane(programs, lanes)[lanes.reshape(-1)]
        unknown = np.empty(len(spans), bool)
        edges = [0, *(np.flatnonzero(programs[1:] != programs[:-1]) + 1).tolist(), len(spans)]
        for start, end in itertools.pairwise(edges):
            bits = self._known.get(int(programs[start]), 0).to_bytes(self._spans // 8 + 1, "little")
            asked = spans[start:end]
            unknown[start:end] = (np.frombuffer(bits, np.uint8)[asked >> 3] >> (asked & 7)) & 1 == 0
        lanes[lanes.copy()] = unknown
        return lanes if unknown.any() else None

    def _catch_up(self) -> None:
        known, published = self._known, self._published
        for addresses, programs, spans, acquires, releases in self._pending:
            if (len(known) + len(published) + len(programs)) * self._spans > _MAX_KNOWN_BITS:
                self.is_followed = False
                break
            lanes = zip(addresses.tolist(), programs.tolist(), spans.tolist(), releases.tolist(), strict=True)
            for address, program, span, is_release in lanes:
                if acquires and address in published:
                    known[program] = known.get(program, 0) | published[address]
                if is_release:
                    over = known[program] = known.get(program, 0) | 1 << span
                    published[address] = published.get(address, 0) | over
        self._pending, self._pending_lanes = [], 0


def _for_each_lane(programs: Array, lanes: Array) -> Array:
    return programs.repeat(lanes.size // max(1, programs.size))
