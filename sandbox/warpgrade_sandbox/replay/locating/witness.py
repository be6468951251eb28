"""One call at one case, on inputs that stay the same, ready to be run thousands of times with one edit or another."""

import functools
import math
import time
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from warpgrade_sandbox.devices.opening import SIMULATOR
from warpgrade_sandbox.devices.sim.executor import Executor
from warpgrade_sandbox.devices.sim.frame import Frame, Step
from warpgrade_sandbox.devices.sim.values import Value
from warpgrade_sandbox.devices.work import BoundLaunch, Watch
from warpgrade_sandbox.diagnose.output import WrongOutput
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.ir.model import Operation
from warpgrade_sandbox.kernels.program import Program
from warpgrade_sandbox.protocol.replay import ReplayJob
from warpgrade_sandbox.protocol.task import Case, Draw
from warpgrade_sandbox.protocol.trace import Trace
from warpgrade_sandbox.replay import comparison
from warpgrade_sandbox.replay.authors_code import Tensors
from warpgrade_sandbox.replay.kernels import Kernels
from warpgrade_sandbox.replay.locating.edits import Edit, HostEdit, Rewrite
from warpgrade_sandbox.replay.locating.facts import facts_of
from warpgrade_sandbox.replay.locating.outline import outline_of
from warpgrade_sandbox.replay.plan import Plan
from warpgrade_sandbox.replay.problem import Problem, Refusal
from warpgrade_sandbox.replay.runner import Runner

_STEPS_BETWEEN_LOOKS = 64  # at the clock
# What an edit that makes no sense raises: its values do not fit together.
_MISFITS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class OutOfTime(Exception):
    pass


class Bench:
    """Executors whose steps can be rewritten between runs, and the clock that they all obey."""

    def __init__(
        self, job: ReplayJob, problem: Problem, kernels: Kernels, origin: str, deadline: float
    ) -> None:
        self.job, self.problem, self.kernels, self.deadline = job, problem, kernels, deadline
        self._origin = origin
        self.steps, self._most_steps = 0, math.inf
        self._rewrites: dict[Operation, Rewrite] = {}
        self._executors: dict[Program, Executor] = {}

    def inputs(self, case: Case, draw: Draw) -> Tensors:
        """Those that the debugger draws when it is given the failing case and this shape."""
        self.problem.begin(self.job.seed)
        return self.problem.fresh_inputs(case.model_copy(update={"name": self._origin}), draw, SIMULATOR)()

    def check_the_time(self) -> None:
        if time.thread_time() > self.deadline:
            raise OutOfTime

    def run(self, runner: Runner, rewrites: dict[Operation, Rewrite], most_steps: float) -> None:
        self.check_the_time()
        self.steps, self._most_steps, self._rewrites = 0, most_steps, rewrites
        watch = Watch()
        for work in runner.work:
            if not isinstance(work, BoundLaunch):
                work.run()
                continue
            if (program := work.kernel.program) not in self._executors:
                self._executors[program] = Executor(program.flow, self._switchable, keeps_values=True)
            self._executors[program].launch(work, watch)
        if watch.races:
            raise watch.races[0]

    def _switchable(self, op: Operation, step: Step) -> Step:
        def switchable(frame: Frame, *operands: Value) -> Sequence[Value]:
            self.steps += 1
            if not self.steps % _STEPS_BETWEEN_LOOKS:
                self.check_the_time()
                if self.steps > self._most_steps:
                    raise Fault("time-limit", "The edit makes a loop that may never end.")
            rewrite = self._rewrites.get(op)
            return (rewrite(step) if rewrite else step)(frame, *operands)

        return switchable


@dataclass(frozen=True)
class Symptom:
    draw: Draw
    fault: Fault
    wrong_outputs: list[str]
    steps: int


class Witness:
    def __init__(self, bench: Bench, case: Case, trace: Trace) -> None:
        self._bench, self.case, self.trace = bench, case, trace
        self.facts = facts_of(case)
        self._inputs: dict[str, Tensors] = {}
        self._expected: dict[str, Tensors] = {}

    @functools.cached_property
    def runner(self) -> Runner:
        return self._runner_of(self.trace)

    def _runner_of(self, trace: Trace) -> Runner:
        return Runner(SIMULATOR, Plan(trace, self._bench.kernels), self._bench.job.task.limits)

    def symptom(self, code: str | None = None) -> Symptom | None:
        """How it fails as it was written, on the first draw that gives that code."""
        for draw in self._bench.job.draws:
            wrong: list[str] = []
            try:
                self._run(self.runner, draw, {}, math.inf)
                expected = self._expected_of(self.runner, draw)
                if wrong := self._wrong_outputs(self.runner, draw, expected):
                    raise self._describe(wrong[0], draw, expected[wrong[0]])
            except Fault as fault:
                if code in (None, fault.remark.code):
                    return Symptom(draw, fault, wrong, self._bench.steps)
        return None

    def is_right(self, edit: Edit, draws: Sequence[Draw], most_steps: float = math.inf) -> bool:
        try:
            runner, rewrites = self._with(edit)
            for draw in draws:
                self._run(runner, draw, rewrites, most_steps)
                if self._wrong_outputs(runner, draw, self._expected_of(runner, draw), at_most=1):
                    return False
        except (Fault, *_MISFITS):
            return False
        return True

    def differences(self, edit: Edit, draw: Draw, most_steps: float) -> torch.Tensor | None:
        """Of all outputs from their expected values, in one row. None if the run does not get that far."""
        try:
            runner, rewrites = self._with(edit)
            self._run(runner, draw, rewrites, most_steps)
            expected = self._expected_of(runner, draw)
        except (Fault, *_MISFITS):
            return None
        outputs = runner.arena.outputs.items()
        return torch.cat([(one.double() - expected[name].double()).flatten() for name, one in outputs])

    def _with(self, edit: Edit) -> tuple[Runner, dict[Operation, Rewrite]]:
        if isinstance(edit, HostEdit):
            return self._runner_of(edit.apply(self.trace, self.facts, self._bench.kernels)), {}
        outlines = (outline_of(program) for name, program in self._programs if name == edit.kernel)
        return self.runner, dict(ChainMap(*(edit.rewrites(outline, self.facts) for outline in outlines)))

    @functools.cached_property
    def _programs(self) -> set[tuple[str, Program]]:
        kernels = (self._bench.kernels[launch] for launch in self.runner.plan.launches)
        return {(kernel.name, kernel.program) for kernel in kernels}

    def _run(self, runner: Runner, draw: Draw, rewrites: dict[Operation, Rewrite], most_steps: float) -> None:
        if draw.name not in self._inputs:
            self._inputs[draw.name] = self._bench.inputs(self.case, draw)
        runner.arena.load(self._inputs[draw.name])
        self._bench.run(runner, rewrites, most_steps)

    def _expected_of(self, runner: Runner, draw: Draw) -> Tensors:
        problem = self._bench.problem
        if problem.has_check or draw.name not in self._expected:
            try:
                self._expected[draw.name] = problem.expected_of(
                    runner.arena.outputs, self.case, self._inputs[draw.name]
                )
            except Refusal as refusal:
                message = f"On {draw.description}, the problem's check says: {refusal}"
                raise Fault("check-failed", message) from None
        return self._expected[draw.name]

    def _wrong_outputs(self, runner: Runner, draw: Draw, expected: Tensors, at_most: int = 0) -> list[str]:
        wrong = []
        for name, actual in runner.arena.outputs.items():
            tolerance = draw.tolerance_of(name, self.case)
            if comparison.largest_error(actual, expected[name], tolerance) > tolerance.rtol:
                wrong.append(name)
                if len(wrong) == at_most:
                    break
        return wrong

    def _describe(self, name: str, draw: Draw, expected: torch.Tensor) -> Fault:
        actual, tolerance = self.runner.arena.outputs[name], draw.tolerance_of(name, self.case)
        wrong = comparison.errors(actual, expected, tolerance) > tolerance.rtol
        unwritten = self.runner.unwritten(name, self._inputs[draw.name])
        return WrongOutput(name, actual.clone(), expected, wrong, unwritten, draw.description)
