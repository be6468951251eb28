"""The search for a mistake's line: shrinks the failing case, then has replay try edits at it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pydantic import ValidationError

from warpgrade.grading.running.inspection import Answer, ask_replay, capture_literally
from warpgrade.grading.running.replay_jobs import replay_job
from warpgrade.isolation.stations import Station
from warpgrade.problems.folder import Problem
from warpgrade.problems.spec import ProblemSpec
from warpgrade.report import Report
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.inspection import Inspection
from warpgrade_sandbox.protocol.search import Screened, Screening, Search, Searched
from warpgrade_sandbox.protocol.sources import Sources
from warpgrade_sandbox.protocol.task import Case

_MOST_SHAPES = 40
Shape = dict[str, int]


@dataclass(frozen=True)
class Found:
    searched: Searched
    case: Case  # the smallest that fails, under the name of the problem's case that it was shrunk from


class Searcher:
    def __init__(
        self,
        problem: Problem,
        report: Report,
        sources: Sources,
        station: Station,
        card: Card,
        on_tick: Callable[[], None],
    ) -> None:
        assert report.failure
        self._problem, self._sources, self._station, self._on_tick = problem, sources, station, on_tick
        self._job, self._spec, self._seed = (
            replay_job(problem, report.mode, report.seed, station, card),
            problem.spec,
            report.seed,
        )
        ran = {case.name for case in report.cases if not case.skipped}
        ran -= {case.name for case in self._spec.cases if case.timed == "only"}
        self._trials = [case for case in self._job.task.cases if case.name in ran]
        self._failing = next(case for case in self._job.task.cases if case.name == report.failure.case)

    def search(self, code: str) -> Found | None:
        """`code` is how the report's case fails."""
        least = self._least_sizes(code)
        shapes = list(_combinations(self._failing.shape, least))
        specimens = [*sorted(self._cases(shapes), key=lambda case: case.minimum_bytes), self._failing]
        inspection = self._capture([*self._trials, *specimens])
        question = Search(
            inspection=inspection,
            code=code,
            origin=self._failing.name,
            specimens=[case.name for case in specimens],
            trials=[case.name for case in self._trials],
        )
        searched = self._ask(question, inspection, Searched)
        case = next(
            (one for one in specimens if searched.smallest and one.name == searched.smallest.case), None
        )
        return Found(searched, case.model_copy(update={"name": self._failing.name})) if case else None

    def _least_sizes(self, code: str) -> Shape:
        """For each dimension that can shrink while the others stay, the least size at which it still fails."""
        shape = self._failing.shape
        shapes = [
            shape | {name: size} for name in shape for size in smaller_sizes(self._spec, name, shape[name])
        ]
        if not (cases := self._cases(shapes[:_MOST_SHAPES])):
            return {}
        inspection = self._capture(cases)
        failing = set(
            self._ask(
                Screening(inspection=inspection, code=code, origin=self._failing.name), inspection, Screened
            ).failing
        )
        found = (item for case in cases if case.name in failing for item in case.shape.items())
        return {name: size for name, size in sorted(found, reverse=True) if size < shape[name]}

    def _cases(self, shapes: list[Shape]) -> list[Case]:
        written = next(case for case in self._spec.cases if case.name == self._failing.name)
        cases = []
        for shape in shapes:
            name = " ".join(map(str, ["shrunk", *shape.values()]))[:200]
            try:
                case = self._spec.case(written.model_copy(update={"name": name, "shape": shape}), self._seed)
            except ValidationError:  # a size that is worked out from these is negative
                continue
            cases += [case] * all(layout.elements for layout in (case.inputs | case.outputs).values())
        return cases

    def _capture(self, cases: list[Case]) -> Inspection:
        # A file that raises at its first case is not called again, so the example leads.
        distinct = {case.name: _with_its_forward(case) for case in [self._job.task.cases[0], *cases]}
        task = self._job.task.model_copy(update={"cases": list(distinct.values())})
        job = self._job.model_copy(update={"task": task})
        return capture_literally(self._problem, job, self._sources, self._station, self._on_tick).inspection

    def _ask(self, question: Screening | Search, inspection: Inspection, answer: type[Answer]) -> Answer:
        job, limits = inspection.replay, inspection.replay.task.limits
        seconds = limits.replay_seconds + limits.search_seconds
        return ask_replay(self._problem, job, question, answer, self._station, self._on_tick, seconds)


def _with_its_forward(case: Case) -> Case:
    """Or the trace would lack a result that the backward should have used, and did not."""
    unchecked = [name for name in case.unchecked if not (case.needs_backward and name in case.returned)]
    return case.model_copy(update={"unchecked": unchecked})


def smaller_sizes(spec: ProblemSpec, dimension: str, size: int) -> list[int]:
    """Of the kind that the problem's cases have: no less than their least, and with any factor that they share."""
    given = [case.shape[dimension] for case in spec.cases]
    least = min(one if isinstance(one, int) else one[0] for one in given)
    factor = math.gcd(
        *(one if isinstance(one, int) else math.gcd(one[0], one[1] - one[0] and 1) for one in given)
    )
    powers = [1 << exponent for exponent in range(size.bit_length())]
    if all(isinstance(one, int) and one.bit_count() == 1 for one in given):
        sizes = powers
    else:  # one past a block is where most goes wrong
        sizes = [least, *(factor * (power + 1) for power in powers)]
    # Triton turns an argument of 1 into a constant, so that size says little of the others.
    return sorted({one for one in sizes if max(least, 2) <= one < size})


def _combinations(shape: Shape, least: Shape) -> Iterator[Shape]:
    """All dimensions shrunk, all but one, and one alone."""
    choices = [
        least,
        *({n: s for n, s in least.items() if n != name} for name in least),
        *({n: s} for n, s in least.items()),
    ]
    for choice in {tuple(choice): choice for choice in choices if choice}.values():
        yield shape | choice
