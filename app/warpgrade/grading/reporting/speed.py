"""From the studies of a right file's launches to the report's facts by line, and to its advice."""

from collections.abc import Iterator

from warpgrade.grading.findings.codes import finding
from warpgrade.grading.reporting.advice import (
    Advice,
    Setting,
    advise,
    busy_share,
    instructions_of,
    is_pipelined,
)
from warpgrade.grading.reporting.judgement import Judgement
from warpgrade.grading.reporting.performance import occupancy
from warpgrade.grading.reporting.placing import text_at
from warpgrade.report import AccessFacts, DotFacts, Finding, LaunchFacts
from warpgrade_sandbox.protocol.base import MIB
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.sources import Sources
from warpgrade_sandbox.protocol.speed import Instructions, Study
from warpgrade_sandbox.protocol.task import Case

_LARGE_BYTES = 3 * MIB  # below this, a time is mostly the launch's own
_WARP_SIZE = 32


class Speed:
    """Its subject is the largest timed case.

    Where that did not run, the example stands in for it, and advice must hold at the largest case too.
    """

    def __init__(self, judgement: Judgement) -> None:
        self._outcome, self._card = judgement.outcome, judgement.task.card
        self._studies = self._outcome.replayed.studies if self._outcome.replayed else {}
        self._cases = [case for case in judgement.task.cases if case.name in self._studies]
        self._large = [case for case in self._cases[-1:] if _is_large(case)]
        self._stands_in = any(case.timed == "only" and not case.hidden for case in judgement.spec.cases)

    def advice(self) -> list[Finding]:
        if not (self._large or (self._stands_in and self._cases[1:])):
            return []
        cases = self._large or self._cases
        # Any config may be the one that the autotuner picks.
        first, *others = (self._advise(case, studies) for case in cases for studies in self._calls(case))
        return [
            finding(code, f"At {cases[0].label}, {one.message}", one.line)
            for code, one in first.items()
            if all(code in other for other in others)
        ]

    def _advise(self, case: Case, studies: list[Study]) -> dict[str, Advice]:
        layouts = (*case.inputs.values(), *case.outputs.values())
        has_gaps = any(one.elements > 1 and 1 not in one.strides for one in layouts)
        return advise(studies, Setting(self._card, bool(self._large), has_gaps))

    def _calls(self, case: Case) -> list[list[Study]]:
        """One for each of the autotuner's configs, with what is known of the binaries."""
        return [[self._built(study) for study in studies] for studies in self._studies[case.name]]

    def _built(self, study: Study) -> Study:
        builds = self._outcome.builds
        if study.build or study.kernel in builds:
            return study.model_copy(update={"build": study.build or builds[study.kernel]})
        if self._large:
            return study
        # To confirm advice, the example's binary serves for a kernel with the same tiles.
        examples = (one for studies in self._studies[self._cases[0].name] for one in studies)
        twin = next((one for one in examples if _outline(one) == _outline(study)), None)
        return study.model_copy(update={"build": twin and builds.get(twin.kernel)})

    def launches(self, sources: Sources) -> list[LaunchFacts]:
        return [
            _facts(study, case, self._card, sources)
            for case in self._cases
            if case is self._cases[0] or case in self._large
            for study in self._calls(case)[0]
        ]


def _is_large(case: Case) -> bool:
    return case.timed and case.minimum_bytes >= _LARGE_BYTES


def _outline(study: Study) -> object:
    return study.name, study.config, study.warps, [(one.tile, one.stages) for one in study.products]


def _place(line: int | None, sources: Sources) -> dict[str, object]:
    if line is None:
        return {}
    path, line = sources.place(line)
    return {"line": line, "file": path or None, "source_line": text_at(sources, path, line)}


def _facts(study: Study, case: Case, card: Card, sources: Sources) -> LaunchFacts:
    waves = None
    if resources := study.build and study.build.resources:
        threads = occupancy(resources, card)[0] * card.threads_per_multiprocessor * card.multiprocessors
        waves = round(study.programs * resources.warps * _WARP_SIZE / threads, 2) if threads else None
    return LaunchFacts(
        shape=case.shape,
        kernel=study.name,
        config=study.config,
        launches=study.launches,
        programs=study.programs,
        waves=waves,
        busy_share=round(busy_share(study.programs, card), 3),
        spills=resources.spills if resources else None,
        accesses=list(dict.fromkeys(_accesses(study, sources))),  # an unrolled loop repeats them
        dots=list(dict.fromkeys(_dots(study, sources))),
        **_place(study.line, sources),
    )


def _accesses(study: Study, sources: Sources) -> Iterator[AccessFacts]:
    for one in study.transfers:
        made = instructions_of(study, one.number) or Instructions()
        yield AccessFacts(
            **one.model_dump(include={"kind", "tensor", "sectors_touched", "sectors_needed"}),
            vector_bytes=made.vector_bytes,
            bulk=made.is_bulk,
            **_place(one.line, sources),
        )


def _dots(study: Study, sources: Sources) -> Iterator[DotFacts]:
    for one in study.products:
        made = instructions_of(study, one.number)
        yield DotFacts(
            tile=one.tile,
            dtype=one.element,
            tensor_cores=made.uses_tensor_cores if made else None,
            pipelined=is_pipelined(study, one),
            **_place(one.line, sources),
        )
