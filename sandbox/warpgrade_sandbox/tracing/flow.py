"""How data flows through a list of steps: what a result depends on, and what depends on an input."""

import bisect
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from warpgrade_sandbox.kernels.ir.dataflow import Effects
from warpgrade_sandbox.protocol.trace import Buffer, Launch, Pointer, Step, View
from warpgrade_sandbox.tracing.layouts import is_gapless


class Span(NamedTuple):
    """Bytes of a buffer."""

    buffer: int
    start: int
    end: int

    @classmethod
    def of(cls, view: View) -> "Span":
        return cls(view.buffer, view.start_bytes, max(view.start_bytes, view.end_bytes))

    def meets(self, other: "Span") -> bool:
        return self.buffer == other.buffer and max(self.start, other.start) < min(self.end, other.end)


class Moment(NamedTuple):
    """A view, as it is just before the step with the index `at`."""

    view: View
    at: int


class Footprint(NamedTuple):
    reads: Sequence[Span]
    writes: Sequence[Span]
    covers: Sequence[Span]  # those writes that are sure to set every byte
    reads_first: Sequence[Span]  # those reads that may come before the step's own writes


class _Bytes:
    """A set of spans, kept as each buffer's sorted edges."""

    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self._edges: dict[int, list[int]] = defaultdict(list)
        self.set(spans, True)

    def set(self, spans: Iterable[Span], is_in: bool) -> None:
        for buffer, start, end in spans:
            if start < end:
                edges = self._edges[buffer]
                first, last = bisect.bisect_left(edges, start), bisect.bisect_right(edges, end)
                edges[first:last] = [start] * (first % 2 != is_in) + [end] * (last % 2 != is_in)

    def meets(self, spans: Iterable[Span]) -> bool:
        for buffer, start, end in spans:
            if start < end and (edges := self._edges.get(buffer)):
                first = bisect.bisect_right(edges, start)
                if first % 2 or first != bisect.bisect_left(edges, end):
                    return True
        return False

    def pass_through(self, footprint: Footprint) -> bool:
        """Follows these bytes' values through one step. Returns whether it reads any."""
        is_read = self.meets(footprint.reads)
        self.set(footprint.writes if is_read else footprint.covers, is_read)
        return is_read


class Flow:
    """A launch counts as touching the whole of each buffer that its kernel may read or write."""

    def __init__(
        self, steps: Sequence[Step], buffers: Mapping[int, Buffer], effects_of: Callable[[Launch], Effects]
    ) -> None:
        self.steps = steps
        self._needed = functools.cache(self._find_needed)
        wholes = {number: Span(number, 0, buffer.nbytes) for number, buffer in buffers.items()}
        self.footprints = [_footprint(step, wholes, effects_of) for step in steps]

    def needed(
        self, outputs: Iterable[Moment], inputs: Iterable[Moment] = (), with_trials: bool = True
    ) -> list[int]:
        """The steps on which the outputs depend. Whatever wrote an input before its moment is left out."""
        return self._needed(tuple(map(self.settled, outputs)), tuple(inputs), with_trials)

    def settled(self, moment: Moment) -> Moment:
        """The earliest moment at which the view holds the same."""
        span = Span.of(moment.view)
        writers = (
            at for at in range(moment.at, 0, -1) if any(map(span.meets, self.footprints[at - 1].writes))
        )
        return Moment(moment.view, next(writers, 0))

    def _find_needed(
        self, outputs: Sequence[Moment], inputs: Sequence[Moment], with_trials: bool
    ) -> list[int]:
        wanted = sorted(outputs, key=lambda moment: moment.at)
        given = [(Span.of(view), at) for view, at in inputs]
        last_given = max((at for _, at in given), default=0)
        live, kept, repeats = _Bytes(), [], _Repeats()
        for index in reversed(range(wanted[-1].at if wanted else 0)):
            while wanted and wanted[-1].at > index:
                live.set([span := Span.of(wanted.pop().view)], True)
                repeats.note_read(span.buffer, index + 1)
            step, footprint = self.steps[index], self.footprints[index]
            writes = footprint.writes
            if index < last_given:
                writes = [w for w in writes if not any(index < at and w.meets(span) for span, at in given)]
            is_wanted = (with_trials or not step.is_trial) and live.meets(writes)
            if is_wanted and repeats.note(index, step, footprint):
                kept.append(index)
                live.set(footprint.covers, False)
                live.set(footprint.reads, True)
        return kept[::-1]

    def reached(self, indices: Iterable[int], inputs: Iterable[View]) -> set[int]:
        """Those of these steps into which something of the inputs may flow."""
        touched = _Bytes(map(Span.of, inputs))
        return {index for index in indices if touched.pass_through(self.footprints[index])}

    def holding(self, moments: Iterable[Moment], inputs: Iterable[View], start: int) -> set[Moment]:
        """Those of these moments at which something of the inputs, as they were at `start`, may be there."""
        touched, found = _Bytes(map(Span.of, inputs)), set()
        for moment in sorted(moments, key=lambda moment: moment.at):
            for index in range(start, moment.at):
                touched.pass_through(self.footprints[index])
            start = max(start, moment.at)
            if touched.meets([Span.of(moment.view)]):
                found.add(moment)
        return found

    def read_as_found(self, indices: Iterable[int]) -> set[int]:
        """The buffers that one of these steps may read before any of them has written there."""
        written: set[int] = set()
        found: set[int] = set()
        for index in indices:
            found.update(
                span.buffer for span in self.footprints[index].reads_first if span.buffer not in written
            )
            written.update(span.buffer for span in self.footprints[index].writes)
        return found


class _Repeats:
    """Going backwards, finds a launch that changes nothing: the very same comes again before anybody looks."""

    def __init__(self) -> None:
        self._next_launch: dict[object, int] = {}
        self._next_read: dict[int, int] = {}
        self._next_write: dict[int, int] = {}

    def note_read(self, buffer: int, index: int) -> None:
        self._next_read[buffer] = index

    def note(self, index: int, step: Step, footprint: Footprint) -> bool:
        """Returns whether the step is needed."""
        if isinstance(step, Launch):
            again = self._next_launch.setdefault(identity := _identity(step), index)
            if again != index and self._is_idle_until(again, footprint):
                return False
            self._next_launch[identity] = index
        for span in footprint.reads:
            self._next_read[span.buffer] = index
        for span in footprint.writes:
            self._next_write[span.buffer] = index
        return True

    def _is_idle_until(self, again: int, footprint: Footprint) -> bool:
        return all(self._next_write.get(span.buffer, again) >= again for span in footprint.reads) and all(
            self._next_read.get(span.buffer, again + 1) > again for span in footprint.writes
        )


def _identity(launch: Launch) -> object:
    arguments = [(one.buffer, one.offset) if isinstance(one, Pointer) else one for one in launch.arguments]
    return launch.kernel, launch.grid, *arguments


def _footprint(step: Step, wholes: Mapping[int, Span], effects_of: Callable[[Launch], Effects]) -> Footprint:
    if not isinstance(step, Launch):
        reads = list(map(Span.of, step.sources))
        covers = [Span.of(view) for view in step.results if is_gapless(view)]
        return Footprint(reads, list(map(Span.of, step.results)), covers, reads)

    def spans(positions: Iterable[int]) -> list[Span]:
        pointers = (step.arguments[position] for position in sorted(positions))
        numbers = [pointer.buffer for pointer in pointers if isinstance(pointer, Pointer)]
        return [wholes[number] for number in (*numbers, *step.reachable)]

    if 0 in step.grid:
        return Footprint((), (), (), ())
    effects = effects_of(step)
    return Footprint(spans(effects.reads), spans(effects.writes), (), spans(effects.read_first))
