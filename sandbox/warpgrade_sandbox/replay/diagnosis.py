"""Runs one failing case again on the executor, to find out why it fails. It never changes a verdict."""

import contextlib
import functools
import itertools
import math
import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from warpgrade_sandbox.devices.opening import SIMULATOR
from warpgrade_sandbox.devices.sim.frame import Frame, Step, Wrap
from warpgrade_sandbox.devices.sim.values import Value
from warpgrade_sandbox.diagnose import causes
from warpgrade_sandbox.diagnose.evidence import Evidence
from warpgrade_sandbox.diagnose.output import WrongOutput
from warpgrade_sandbox.diagnose.watchers import Cancellations, NonFiniteOrigins, Origin, Padding, Patterns
from warpgrade_sandbox.faults import Fault, at_case, empty_kernel, remark
from warpgrade_sandbox.kernels.ir.model import Operation
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.replay import NAMING_THEIR_CASE, FailingCase
from warpgrade_sandbox.protocol.task import Case, Draw
from warpgrade_sandbox.protocol.trace import Launch, Trace
from warpgrade_sandbox.replay import comparison
from warpgrade_sandbox.replay.arena import SCRATCH_POISON
from warpgrade_sandbox.replay.authors_code import Tensors
from warpgrade_sandbox.replay.checker import Checker
from warpgrade_sandbox.replay.examination import Examination
from warpgrade_sandbox.replay.examiner import Examiner
from warpgrade_sandbox.replay.observing import evidence
from warpgrade_sandbox.replay.plan import Plan
from warpgrade_sandbox.replay.problem import Refusal
from warpgrade_sandbox.replay.runner import Runner

_ABOUT_ADDRESSES = ("out-of-bounds", "race", "unwritten-output")
_ABOUT_VALUES = ("wrong-values", "non-finite-output")
_PADDINGS = {-math.inf: '-float("inf")', math.inf: 'float("inf")', 1.0: "1.0"}
# A mistake's own torch and the kernel may round apart, above all where a value is about to overflow.
_MATCH_RTOL, _MATCH_OUTLIERS = 5e-3, 0.05


class _OutOfTime(Exception):
    pass


def diagnose(checker: Checker) -> tuple[FailingCase | None, list[Remark]]:
    """The mistakes that were found, the likeliest cause first, after the smallest case that shows it."""
    failed = [
        a for a in checker.failed if a.fault and a.fault.remark.code in _ABOUT_ADDRESSES + _ABOUT_VALUES
    ]
    failed = [a for a in failed if a.fault and a.fault.remark.code == "out-of-bounds"] or failed
    if any(not case.optional for case in checker.failed_cases):  # an optional one is a degenerate one
        failed = [one for one in failed if not one.case.optional]
    if not failed:
        return None, []
    task = checker.examiner.job.task
    deadline = time.thread_time() + task.limits.diagnosis_seconds
    # A tiny case shows too little to name a mistake, so take the one most like the example.
    specimen = min(failed, key=lambda one: abs(one.case.minimum_bytes - task.cases[0].minimum_bytes))
    causes_found = _causes_of(checker.examiner, specimen, deadline)
    by_size = sorted(failed, key=lambda one: one.case.minimum_bytes)
    if not (causes_found and causes_found[0].code in NAMING_THEIR_CASE):
        return _failing_case(by_size[0]), causes_found
    for smaller in by_size[: by_size.index(specimen)]:
        again = _causes_of(checker.examiner, smaller, deadline)
        if again and again[0].code == causes_found[0].code:
            return _failing_case(smaller), again
    return _failing_case(specimen), causes_found


@contextlib.contextmanager
def _as_far_as_it_goes() -> Iterator[None]:
    try:
        yield
    except (_OutOfTime, Refusal):
        pass
    except Exception:
        traceback.print_exc()


def _causes_of(examiner: Examiner, failed: Examination, deadline: float) -> list[Remark]:
    found: list[Remark] = []
    with _as_far_as_it_goes():
        for cause in _Specimen(examiner, failed, deadline).causes():
            found += [cause] if cause else []
    return found


def _failing_case(failed: Examination) -> FailingCase:
    assert failed.draw
    mismatch = None
    with _as_far_as_it_goes():
        mismatch = failed.fault.mismatch() if isinstance(failed.fault, WrongOutput) else None
    return FailingCase(case=failed.case.name, draw=failed.draw.name, mismatch=mismatch)


def _has_a_finite_value(outputs: Tensors) -> bool:
    return any(bool(tensor.double().isfinite().any()) for tensor in outputs.values())


def _with_a_number(trace: Trace, old: float, new: float) -> Trace:
    def changed(launch: Launch) -> Launch:
        arguments = (new if isinstance(one, float) and one == old else one for one in launch.arguments)
        return launch.model_copy(update={"arguments": tuple(arguments)})

    steps = (changed(step) if isinstance(step, Launch) else step for step in trace.steps)
    return trace.model_copy(update={"steps": tuple(steps)})


@dataclass
class _Run:
    case: Case
    draw: Draw
    inputs: Tensors
    expected: Tensors
    outputs: Tensors

    def errors(self, outputs: Tensors | None = None) -> torch.Tensor:
        """Each in terms of the draw's tolerance, whatever its output's own."""
        given, parts = outputs or self.outputs, []
        for name in self.outputs:
            own = self.draw.tolerance_of(name, self.case)
            parts.append(
                comparison.errors(given[name], self.expected[name], own).flatten()
                * (self.draw.rtol / own.rtol)
            )
        return torch.cat(parts)

    @functools.cached_property
    def wrong(self) -> torch.Tensor:
        return self.errors() > self.draw.rtol

    def matches(self, candidate: Tensors) -> bool:
        loose = self.draw.model_copy(update={"rtol": _MATCH_RTOL})
        apart = torch.cat(
            [comparison.errors(self.outputs[n], candidate[n], loose).flatten() for n in self.outputs]
        )
        either_is_wrong = self.wrong | (self.errors(candidate) > self.draw.rtol)
        return bool((apart > _MATCH_RTOL).sum() <= _MATCH_OUTLIERS * either_is_wrong.sum()) and bool(
            # Within the loose tolerance, the right answer would match as well.
            not self.wrong.any() or apart[self.wrong].median() < self.errors()[self.wrong].median() / 4
        )


class _Specimen:
    def __init__(self, examiner: Examiner, failed: Examination, deadline: float) -> None:
        self._job, self._problem, task = examiner.job, examiner.problem, examiner.job.task
        self._deadline = deadline
        self._failed, self._case, self._plan = failed, failed.case, failed.plan
        self._runner = Runner(SIMULATOR, failed.plan, task.limits)
        self._kernel: Evidence = evidence(failed.case, self._runner, task.contract)
        self._runs: dict[str, _Run] = {}

    def causes(self) -> Iterator[Remark | None]:
        fault, draw = self._failed.fault, self._failed.draw
        assert fault and draw
        if isinstance(fault, WrongOutput) and self._reads_nothing():
            yield empty_kernel(self._job.task.contract.kernel_in_words).remark
        elif isinstance(fault, WrongOutput) and (uncovered := causes.uncovered(fault, self._kernel)):
            yield at_case(uncovered, self._case, self._plan.config)
        elif fault.remark.code in _ABOUT_ADDRESSES:
            yield self._wrong_stride(draw) or self._missing_mask(fault)
        elif self._run(draw).wrong.any():
            yield (missing_other := self._missing_other(draw))
            yield (known := self._known_mistake(draw))
            if not (missing_other or known):
                yield self._copied_input(draw) or self._wrong_stride(draw) or self._rounding(draw)
            if fault.remark.code == "non-finite-output":
                self._launch(self._run(draw).inputs, origins := NonFiniteOrigins(SCRATCH_POISON))
                if (origin := origins.first) and not self._is_a_gap(origin):
                    yield self._larger_input(origin) or causes.non_finite_origin(origin, draw.description)

    def _reads_nothing(self) -> bool:
        kernels = [self._plan.kernels[launch] for launch in self._plan.launches]
        is_named = any(self._job.task.contract.requires(kernel.name) for kernel in kernels)
        return is_named and not any(kernel.program.flow.effects.reads for kernel in kernels)

    def _check_the_time(self) -> None:
        if time.thread_time() > self._deadline:
            raise _OutOfTime

    def _launch(self, inputs: Tensors, watcher: Wrap = lambda op, step: step) -> Tensors:
        def wrap(op: Operation, step: Step) -> Step:
            watched = watcher(op, step)

            def timed(frame: Frame, *operands: Value) -> Sequence[Value]:
                self._check_the_time()
                return watched(frame, *operands)

            return timed

        self._runner.arena.load(inputs)
        with contextlib.suppress(Fault):  # what was seen up to there still counts
            self._runner.run(wrap)
        return {name: output.clone() for name, output in self._runner.arena.outputs.items()}

    def _inputs(self, draw: Draw) -> Tensors:
        return self._problem.fresh_inputs(self._case, draw, SIMULATOR)()

    def _run(self, draw: Draw) -> _Run:
        if draw.name not in self._runs:
            inputs = self._inputs(draw)
            expected = self._problem.expected_of(outputs := self._launch(inputs), self._case, inputs)
            self._runs[draw.name] = _Run(self._case, draw, inputs, expected, outputs)
        return self._runs[draw.name]

    def _wrong_stride(self, draw: Draw) -> Remark | None:
        self._launch(self._inputs(draw), patterns := Patterns())
        for pattern in filter(None, patterns.found.values()):
            for view in (self._plan.inputs if pattern.op.name == "tt.load" else self._plan.outputs).values():
                is_its_buffer = self._runner.allocations[view.buffer] is pattern.allocation
                if is_its_buffer and (found := causes.wrong_stride(pattern, view, self._kernel)):
                    return at_case(found, self._case, self._plan.config)
        return None

    def _reads(self, origin: Origin, name: str) -> bool:
        return any(load.flow.producer[load.value] is origin.op for load in self._kernel.loads[name])

    def _is_a_gap(self, origin: Origin) -> bool:
        """What lies between the elements of a tensor that the grader made was never the file's to set."""
        is_given = not self._job.task.contract.has_only("run")
        return is_given and not origin.made and any(self._reads(origin, name) for name in self._case.inputs)

    def _larger_input(self, origin: Origin) -> Remark | None:
        for name, view in self._plan.inputs.items():
            if (larger := self._plan.trace.corner_of.get(name)) and self._reads(origin, name):
                return causes.larger_input(origin.argument, larger, view.shape, origin.op.line)
        return None

    def _missing_mask(self, fault: Fault) -> Remark | None:
        flows = {node.flow for node in self._kernel.nodes}
        accesses = [op for flow in flows for op in flow.module.walk() if op.name in ("tt.load", "tt.store")]
        on_the_line = [
            op for op in accesses if op.line == fault.remark.line and op.signature.arguments[0].shape
        ]
        has_mask = [len(op.operands) > (1 if op.name == "tt.load" else 2) for op in on_the_line]
        sizes = [size for layout in self._case.inputs.values() for size in layout.shape[-1:]]
        if (
            fault.remark.code == "out-of-bounds"
            and has_mask
            and not any(has_mask)
            and sizes[0] % self._kernel.tile[-1]
        ):
            message = (
                f"This {on_the_line[0].name[3:]} has no mask, and the block's last lanes lie past the data."
            )
            return remark("missing-mask", message, fault.remark.line)
        return None

    def _missing_other(self, draw: Draw) -> Remark | None:
        """Named only if giving an `other` makes the kernel right."""
        nodes = [node for node in self._kernel.find("load") if len(node.operands) == 2]
        loads = [op for node in nodes if (op := node.flow.producer[node.value]).type.is_float]
        for changed in [*([load] for load in loads), *[loads] * (len(loads) > 1)]:
            for value, written in _PADDINGS.items():
                if all(self._is_right(each, Padding(changed, value)) for each in (draw, *self._job.draws)):
                    message = (
                        "This masked load has no `other`, so its padding lanes are 0 and enter the result; "
                        f"with other={written} the kernel is right."
                    )
                    return remark("load-without-other", message, changed[0].line)
        return None

    def _is_right(self, draw: Draw, change: Wrap) -> bool:
        run = self._run(draw)
        return bool(run.errors(self._launch(run.inputs, change)).max() <= draw.rtol)

    def _known_mistake(self, failing: Draw) -> Remark | None:
        """One of the author's, if the kernel computes the same on every kind of input."""
        problem, job = self._problem, self._job
        for code in job.mistakes:
            matching: set[int] | None = None
            may_be_finite = False
            for draw in (failing, *(draw for draw in job.draws if draw != failing)):
                run = self._run(draw)
                candidates = {}
                for number, (outputs, line) in enumerate(
                    problem.mistaken(code, self._kernel, self._case, run.inputs)
                ):
                    self._check_the_time()
                    may_be_finite |= _has_a_finite_value(outputs)
                    if (matching is None or number in matching) and run.matches(outputs):
                        candidates[number] = line
                if not (matching := set(candidates)):
                    break
            # One NaN is like another. They tell something only of a mistake that makes nothing else.
            is_telling = not may_be_finite or any(
                _has_a_finite_value(one.outputs) for one in self._runs.values()
            )
            if matching and is_telling:
                return None if self._lacks_a_scalar(failing) else remark(code, "", candidates[min(matching)])
        return None

    def _lacks_a_scalar(self, failing: Draw) -> bool:
        """Whether the kernel is right once a launch hands it one of the case's numbers. The search finds the line."""
        plan, run = self._plan, self._run(failing)
        given = {one for launch in plan.launches for one in launch.arguments if isinstance(one, float)}
        wanted = {one for one in self._case.scalars.values() if isinstance(one, float)}
        for old, new in itertools.product(sorted(given - wanted), sorted(wanted - given)):
            self._check_the_time()
            trace = _with_a_number(plan.trace, old, new)
            runner = Runner(SIMULATOR, Plan(trace, plan.kernels), self._job.task.limits)
            runner.arena.load(run.inputs)
            with contextlib.suppress(Fault):
                runner.run()
                if run.errors(runner.arena.outputs).max() <= failing.rtol:
                    return True
        return False

    def _copied_input(self, draw: Draw) -> Remark | None:
        run = self._run(draw)
        for output, held in run.outputs.items():
            tolerance = draw.tolerance_of(output, self._case)
            if comparison.largest_error(held, run.expected[output], tolerance) <= tolerance.rtol:
                continue
            for name, values in run.inputs.items():
                if held.shape == values.shape and bool((held == values).all()):
                    if name == output:
                        return remark(
                            "unwritten-output", f"`{name}` must be changed in place, and is as it was."
                        )
                    target = "the output" if len(self._case.outputs) == 1 else f"`{output}`"
                    return remark(
                        "output-is-input", f"The kernel only copies its input `{name}` to {target}."
                    )
        return None

    def _rounding(self, draw: Draw) -> Remark | None:
        run = self._run(draw)
        typical_error = run.errors()[run.wrong].median().item()
        if narrow := causes.half_precision(typical_error, self._kernel, self._plan.torch_steps):
            return narrow
        self._launch(run.inputs, watcher := Cancellations())
        return causes.cancellation(typical_error, watcher.ratios)
