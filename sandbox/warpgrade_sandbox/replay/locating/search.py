"""Tries edits, the likeliest first, on the smallest case that fails, and confirms what passes on all the others."""

import contextlib
import math
import time
from collections.abc import Iterator

from warpgrade_sandbox.devices.opening import SIMULATOR
from warpgrade_sandbox.diagnose.output import WrongOutput
from warpgrade_sandbox.faults import Fault, at_case
from warpgrade_sandbox.protocol.inspection import Inspection
from warpgrade_sandbox.protocol.replay import FailingCase, ProblemBroken
from warpgrade_sandbox.protocol.search import Repair, Screened, Screening, Search, Searched
from warpgrade_sandbox.protocol.task import Case, Draw
from warpgrade_sandbox.protocol.trace import Readings
from warpgrade_sandbox.replay.authors_code import ProblemError
from warpgrade_sandbox.replay.conformance import check_conformance
from warpgrade_sandbox.replay.kernels import Kernels
from warpgrade_sandbox.replay.locating.edits import Edit, KernelEdit
from warpgrade_sandbox.replay.locating.facts import distinct_facts
from warpgrade_sandbox.replay.locating.fitting import fitted
from warpgrade_sandbox.replay.locating.host_edits import host_edits
from warpgrade_sandbox.replay.locating.suspects import kernel_edits
from warpgrade_sandbox.replay.locating.witness import Bench, OutOfTime, Symptom, Witness
from warpgrade_sandbox.replay.problem import Problem

_RIVALS_WITHIN = 0.45  # of the first repair's cost
_MOST_REPAIRS = 4
_MOST_READINGS = 3
_MOST_CONFIGS = 16
_MOST_STEPS = 100_000
_LEAST_STEPS, _STEPS_FACTOR = 2000, 12  # how much longer than the file itself an edit may run


def answer(question: Screening | Search) -> Screened | Searched | ProblemBroken:
    try:
        jury = _Jury(question.inspection, question.origin)
        if isinstance(question, Screening):
            return Screened(failing=list(jury.failing_cases(question.code)))
        return _search(jury, question)
    except ProblemError as error:
        return ProblemBroken(detail=str(error))


class _Jury:
    """The witnesses of each case: for each of the autotuner's configs, one for each reading."""

    def __init__(self, inspection: Inspection, origin: str) -> None:
        job, task = inspection.replay, inspection.replay.task
        problem = Problem(job.files, task.contract, SIMULATOR, task.card)
        kernels = Kernels(task.card)
        self.bench = Bench(job, problem, kernels, origin, time.thread_time() + task.limits.search_seconds)
        for kernel in inspection.kernels:
            kernels.add(kernel)
        self.calls: dict[str, list[list[Witness]]] = {}
        for case in task.cases:
            if (recording := inspection.recordings.get(case.name)) and recording.calls:
                with contextlib.suppress(Fault):
                    self.calls[case.name] = [self._readings(case, readings) for readings in recording.calls]

    def _readings(self, case: Case, traces: Readings) -> list[Witness]:
        witnesses = [Witness(self.bench, case, trace) for trace in traces[:_MOST_READINGS]]
        for witness in witnesses:
            check_conformance(witness.trace, case, self.bench.job.task.contract)
        return witnesses

    def specimen(self, case: str, code: str) -> tuple[Witness, Symptom] | None:
        for likeliest, *others in self.calls.get(case, ()):
            # An author's code need not work at a shape that none of its cases has.
            with contextlib.suppress(ProblemError):
                if (symptom := likeliest.symptom(code)) and all(other.symptom() for other in others):
                    return likeliest, symptom
        return None

    def has_a_right_config(self, case: str) -> bool:
        return any(not readings[0].symptom() for readings in self.calls[case][:_MOST_CONFIGS])

    def failing_cases(self, code: str) -> Iterator[str]:
        with contextlib.suppress(OutOfTime):
            yield from (name for name in self.calls if self.specimen(name, code))


def _search(jury: _Jury, question: Search) -> Searched:
    found, config, repairs = None, None, list[Repair]()
    names = [name for name in question.trials if name in jury.calls]
    trials = [readings for name in names for readings in jury.calls[name]]
    trials.sort(key=lambda readings: readings[0].case.minimum_bytes)
    with contextlib.suppress(OutOfTime):
        found = next(filter(None, (jury.specimen(name, question.code) for name in question.specimens)), None)
        if found and found[0].runner.plan.config and jury.has_a_right_config(found[0].case.name):
            config = found[0].runner.plan.config
        for repair in _repairs(jury.bench, *found, trials) if found else ():
            repairs.append(repair)
    if not found:
        return Searched()
    witness, symptom = found
    mismatch = symptom.fault.mismatch() if isinstance(symptom.fault, WrongOutput) else None
    return Searched(
        smallest=FailingCase(case=witness.case.name, draw=symptom.draw.name, mismatch=mismatch),
        failure=at_case(symptom.fault.remark, witness.case, witness.runner.plan.config),
        repairs=repairs,
        config=config,
        trials=len(names),
    )


def _repairs(
    bench: Bench, specimen: Witness, symptom: Symptom, trials: list[list[Witness]]
) -> Iterator[Repair]:
    facts = distinct_facts([specimen.case, *(readings[0].case for readings in trials)])
    edits: list[Edit] = [
        *host_edits(specimen.trace, bench.kernels, facts),
        *kernel_edits(specimen.runner.plan, symptom, facts),
    ]
    edits.sort(key=lambda edit: (round(edit.cost, 2), -edit.line))
    draws = sorted(bench.job.draws, key=lambda draw: draw != symptom.draw)
    most_steps = _LEAST_STEPS + _STEPS_FACTOR * symptom.steps
    found, dearest = set[object](), math.inf
    for edit in edits:
        if len(found) == _MOST_REPAIRS or edit.cost > dearest:
            return
        if edit.place in found:
            continue
        if isinstance(edit, KernelEdit) and edit.is_to_be_fitted:
            edit = fitted(edit, specimen, symptom.draw, most_steps)
        if specimen.is_right(edit, draws, most_steps) and _holds_at_all(edit, trials, draws):
            # An argument may prove to be passed as its name asks, and then a rival in the kernel is likelier.
            dearest = min(dearest, edit.cost + _RIVALS_WITHIN * (2 if edit.repair.parameters else 1))
            found.add(edit.place)
            yield edit.repair


def _holds_at_all(edit: Edit, trials: list[list[Witness]], draws: list[Draw]) -> bool:
    for at, readings in enumerate(trials):
        if not any(witness.is_right(edit, draws, _MOST_STEPS) for witness in readings):
            trials.insert(0, trials.pop(at))  # it is likely to refute the next one too
            return False
    return True
