"""Which views are the inputs and outputs of a call that made its own tensors.

The file's own comparison tells most: its result is on one side, and its input is behind both. A wrong
guess earns nothing, since replay puts its own values in and checks what comes out.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from warpgrade_sandbox.entries.base import Reading
from warpgrade_sandbox.faults import Fault, empty_kernel, sentence_case
from warpgrade_sandbox.protocol.task import Case, Layout
from warpgrade_sandbox.protocol.torch_operations import CLASS_OF
from warpgrade_sandbox.protocol.trace import MAX_READINGS, Launch, TorchStep, View
from warpgrade_sandbox.tracing import layouts
from warpgrade_sandbox.tracing.cutting import Cutter
from warpgrade_sandbox.tracing.flow import Moment

# `isclose` starts with `eq`. A subtraction is taken for a comparison only where there is no other.
_COMPARING_ESCAPES, _COMPARING_STEPS = ("allclose", "equal"), ("eq", "sub")
_MAX_CANDIDATES = 12
_MOST_SWAPS = 5  # all the other orders of three outputs
_MAX_ASSIGNMENTS = 10_000


class _Candidate(NamedTuple):
    moment: Moment
    corner_of: tuple[int, ...] | None = None
    expected: Moment | None = None  # for an output, what the file compares it with


class Guesser:
    def __init__(self, case: Case, cutter: Cutter, kernel_in_words: str) -> None:
        self._case, self._kernel = case, kernel_in_words
        self._recorder, self._flow = cutter.recorder, cutter.flow
        self._steps, self._footprints = cutter.flow.steps, cutter.flow.footprints

    def readings(self) -> list[Reading]:
        """The likeliest first. Raises if there is none."""
        found = list(itertools.islice(self._readings(), MAX_READINGS))
        if not found:
            raise self._explain()
        return found

    def _readings(self) -> Iterator[Reading]:
        assignments = _assignments([self._outputs(wanted) for wanted in self._case.checked.values()])
        if (first := next(assignments, None)) is None:
            return
        # Outputs that are alike may be compared in any order, and the inputs' orders must not crowd those out.
        moments = {one.moment for one in first}
        others = list(assignments)
        swapped = [one for one in others if {each.moment for each in one} == moments][:_MOST_SWAPS]
        orders = [self._with_inputs(one) for one in (first, *swapped)]
        yield from (reading for order in orders for reading in itertools.islice(order, 1))
        yield from itertools.chain(*orders)
        for outputs in others:
            yield from () if outputs in swapped else self._with_inputs(outputs)

    def _with_inputs(self, outputs: tuple[_Candidate, ...]) -> Iterator[Reading]:
        case = self._case
        needed = self._flow.needed(one.moment for one in outputs)
        of_expected = self._flow.needed(filter(None, (one.expected for one in outputs)))
        options = [self._inputs(wanted, needed, of_expected) for wanted in case.inputs.values()]
        for inputs in _assignments(options):
            named = dict(zip(case.inputs, inputs, strict=True))
            yield Reading(
                {name: one.moment for name, one in named.items()},
                {name: one.moment for name, one in zip(case.checked, outputs, strict=True)},
                {name: one.corner_of for name, one in named.items() if one.corner_of},
            )

    def _outputs(self, wanted: Layout) -> list[_Candidate]:
        compared = list(itertools.islice(self._comparisons(wanted), _MAX_CANDIDATES))
        found, leans = [], []
        for result, expected in compared:
            needed = self._flow.needed([result])
            if launches := self._launches(needed):
                # If torch went on from the kernel's result, that may be right by itself.
                rest = self._written(wanted, [index for index in needed if index >= launches[-1]])
                leans.append(_Candidate(self._before_copies(result, wanted), expected=expected))
                found += [leans[-1], *(one._replace(expected=expected) for one in rest)]
        if len(self._case.checked) > 1:  # the order of the comparisons tells most of which is which
            found = leans + found
        if len({one.moment.view.buffer for one in found}) < len(self._case.checked):
            found += self._written(wanted, self._looked_at())
        if not found and compared and not self._launches(range(len(self._steps))):
            found = [_Candidate(compared[0][0], expected=compared[0][1])]
        return _distinct(found)

    def _comparisons(self, wanted: Layout) -> Iterator[tuple[Moment, Moment]]:
        """Each pair of tensors of this shape that the file compares, both ways round."""
        escapes = [(one.at, one.views) for one in self._recorder.escapes if one.name in _COMPARING_ESCAPES]
        equalities, differences = (
            [
                (index, step.sources)
                for index, step in enumerate(self._steps)
                if isinstance(step, TorchStep) and step.operation == operation
            ]
            for operation in _COMPARING_STEPS
        )
        last_launch = max(self._launches(range(len(self._steps))), default=-1)
        for found in (escapes + equalities, [one for one in differences[::-1] if one[0] > last_launch]):
            pairs = [
                (Moment(sides[0].moment.view, index), Moment(sides[1].moment.view, index))
                for index, views in found
                if len(set(views)) == 2
                if len(sides := [one for one in _fitting(views, wanted, index, False) if not one.corner_of])
                == 2
            ]
            if pairs:
                yield from (way for pair in pairs for way in (pair, pair[::-1]))
                return

    def _launches(self, indices: Iterable[int]) -> list[int]:
        return [i for i in indices if isinstance(self._steps[i], Launch) and not self._steps[i].is_trial]

    def _looked_at(self) -> list[int]:
        """The latest first: each step whose result comes from a launch, unless only a later step builds on it."""
        derived: set[int] = set()
        unseen: dict[int, int] = {}  # by buffer, the last step to write it
        seen = []
        escaping: dict[int, set[int]] = {}
        for escape in self._recorder.escapes:
            escaping.setdefault(escape.at, set()).update(view.buffer for view in escape.views)
        for index, (step, footprint) in enumerate(zip(self._steps, self._footprints, strict=True)):
            read, written = ({span.buffer for span in spans} for spans in footprint[:2])
            looked_at = escaping.get(index, set()) | (
                read - written if isinstance(step, TorchStep) else set()
            )
            seen += [unseen.pop(buffer) for buffer in looked_at if buffer in unseen]
            is_move = isinstance(step, TorchStep) and CLASS_OF.get(step.operation) == "move"
            if isinstance(step, Launch) or (is_move and read & derived) or written & derived:
                derived |= written
                unseen |= dict.fromkeys(written, index)
        latest = sorted({*seen, *unseen.values()}, reverse=True)
        return sorted(latest, key=lambda index: not isinstance(self._steps[index], Launch))

    def _written(self, wanted: Layout, indices: Iterable[int]) -> list[_Candidate]:
        """Just after each of these steps, the tensors of this shape where it wrote."""
        found = (
            one
            for index in indices
            for span in self._footprints[index].writes[::-1]
            for one in _fitting(self._recorder.large_views.get(span.buffer, ()), wanted, index + 1, False)
        )
        # Of many steps that each write a part of one tensor, the last counts.
        latest: dict[View, list[_Candidate]] = {}
        for one in found:
            latest.setdefault(one.moment.view, []).append(one)
        kept = (sorted(ones, key=lambda one: -one.moment.at)[:3] for ones in latest.values())
        return sorted(itertools.chain.from_iterable(kept), key=lambda one: one.corner_of is not None)

    def _before_copies(self, moment: Moment, wanted: Layout) -> Moment:
        """A copy that only brings the result to the comparison, as `.cpu()` does, is no part of the work."""
        while (moment := self._flow.settled(moment)).at:
            copied = self._whole_copy(moment.at - 1, wanted, is_input=False)
            if not copied or copied[1].view != moment.view:
                break
            moment = copied[0]
        return moment

    def _whole_copy(self, index: int, wanted: Layout, is_input: bool) -> tuple[Moment, Moment] | None:
        step = self._steps[index]
        if not isinstance(step, TorchStep) or step.operation != "copy" or len(step.sources) != 1:
            return None
        ends = [
            *_fitting(step.sources, wanted, index, is_input),
            *_fitting(step.results, wanted, index + 1, is_input),
        ]
        is_whole = len(ends) == 2 and not any(one.corner_of for one in ends)
        fills_its_buffer = step.results[0].nbytes == self._recorder.buffers.all[step.results[0].buffer].nbytes
        return (ends[0].moment, ends[1].moment) if is_whole and (fills_its_buffer or not is_input) else None

    def _inputs(self, wanted: Layout, needed: list[int], of_expected: list[int]) -> list[_Candidate]:
        shared = set(needed) & set(of_expected)
        own = [index for index in needed if index not in shared]
        behind_expected = {
            span.buffer for i in of_expected if i not in shared for span in self._footprints[i].reads
        }
        found = self._read(wanted, needed, shared)
        readers: dict[int, list[int]] = {}
        for index in own:
            for buffer in {span.buffer for span in self._footprints[index].reads}:
                readers.setdefault(buffer, []).append(index)

        def after_copies(one: _Candidate) -> _Candidate:
            """A copy that only brings the input to the kernel, as `.cuda()` does, is no part of the work."""
            while len(indices := readers.get(one.moment.view.buffer, [])) == 1:
                copied = self._whole_copy(indices[0], wanted, is_input=True)
                if not copied or copied[0].view != one.moment.view or copied[1].at <= one.moment.at:
                    break
                one = _Candidate(copied[1])
            return one

        is_behind_both = (behind_expected & readers.keys()).__contains__
        likeliest = [after_copies(one) for one in found if is_behind_both(one.moment.view.buffer)]
        return _distinct(sorted([*likeliest, *found], key=lambda one: one.corner_of is not None))

    def _read(self, wanted: Layout, needed: list[int], shared: set[int]) -> list[_Candidate]:
        """The tensors of this shape that these steps read and no kernel made, the nearest to a launch first."""
        ready: dict[int, int] = {}  # by buffer, the index after its last write
        computed: set[int] = set()
        constant: set[int] = set()
        found: dict[tuple[int, int], tuple[bool, int]] = {}
        for index in needed:
            step, footprint = self._steps[index], self._footprints[index]
            read = [span.buffer for span in footprint.reads_first]
            written = {span.buffer for span in footprint.writes}
            for buffer in read:
                if buffer not in computed:
                    rank = (buffer in constant, 0 if isinstance(step, Launch) else len(self._steps) - index)
                    version = (buffer, ready.get(buffer, 0))
                    found[version] = min(rank, found.get(version, rank))
            ready |= dict.fromkeys(written, index + 1)
            if index not in shared and (isinstance(step, Launch) or computed.intersection(read)):
                computed |= written
            elif footprint.covers and not read:
                computed -= written
            is_fill = isinstance(step, TorchStep) and step.operation == "fill"
            constant = constant | written if is_fill and footprint.covers else constant - written
        return [
            one
            for buffer, index in sorted(found, key=found.__getitem__)
            for one in _fitting(reversed(self._recorder.large_views.get(buffer, {})), wanted, index, True)
        ]

    def _explain(self) -> Fault:
        kernel = sentence_case(self._kernel)
        if not (launches := self._launches(range(len(self._steps)))):
            return Fault("no-launch", f"run() never launched {self._kernel}.")
        footprints = [self._footprints[index] for index in launches[-_MAX_CANDIDATES:]]
        if not any(footprint.writes for footprint in footprints):
            return Fault("no-output", f"{kernel} writes no output, so it has no part in the result.")
        if not any(footprint.reads for footprint in footprints):
            return empty_kernel(kernel)
        for code, verb, spans, tensors in (
            ("no-input", "reads", [s for one in footprints for s in one.reads], self._case.inputs),
            ("no-output", "writes", [s for one in footprints for s in one.writes], self._case.checked),
        ):
            views = [view for span in spans for view in self._recorder.large_views.get(span.buffer, ())]
            passed = [shape for span in spans if (shape := self._recorder.passed.get(span.buffer))]
            for wanted in tensors.values():
                if not _fitting(views, wanted, 0, code == "no-input"):
                    return Fault(code, f"{kernel} {verb} {_misfit(views, passed, wanted)}.")
        return Fault("no-input", f"{kernel} does not use a tensor of its own for each input and output.")


def _fitting(views: Iterable[View], wanted: Layout, index: int, is_input: bool) -> list[_Candidate]:
    return [
        _Candidate(Moment(fitted, index), view.shape if view.elements > fitted.elements else None)
        for view in views
        if layouts.can_stand_for(view.dtype, wanted.dtype, is_input)
        if (fitted := layouts.fit(view, wanted.shape)) and not layouts.overlaps_itself(fitted)
    ]


def _distinct(candidates: Iterable[_Candidate]) -> list[_Candidate]:
    first: dict[Moment, _Candidate] = {}
    for one in candidates:
        first.setdefault(one.moment, one)
    return list(first.values())[:_MAX_CANDIDATES]


def _assignments(options: Sequence[list[_Candidate]]) -> Iterator[tuple[_Candidate, ...]]:
    for chosen in itertools.islice(itertools.product(*options), _MAX_ASSIGNMENTS):
        if len({one.moment.view for one in chosen}) == len(chosen):
            yield chosen


def _misfit(views: list[View], passed: list[tuple[int, ...]], wanted: Layout) -> str:
    for view in views:
        if fitted := layouts.fit(view, wanted.shape):
            if layouts.overlaps_itself(fitted):
                return f"a tensor whose elements share addresses (strides {view.strides})"
            return f"a {view.dtype} tensor, and the problem's is {wanted.dtype}"
    shapes = ", ".join(dict.fromkeys(map(str, passed[:4])))
    return f"no tensor of the shape {wanted.shape} that was asked for" + (
        f", only {shapes}" if shapes else ""
    )
