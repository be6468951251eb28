"""Runs one plan on secret inputs, and compares what comes out."""

import contextlib
import time
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
import torch

from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.devices.opening import SIMULATOR
from warpgrade_sandbox.devices.sim.frame import Frame, Step
from warpgrade_sandbox.devices.sim.values import Value
from warpgrade_sandbox.diagnose.output import WrongOutput
from warpgrade_sandbox.faults import DeviceFault, Fault, at_case
from warpgrade_sandbox.kernels.ir.dataflow import WRITES
from warpgrade_sandbox.kernels.ir.model import Operation
from warpgrade_sandbox.protocol.base import MIB
from warpgrade_sandbox.protocol.replay import GpuUse, ReplayJob
from warpgrade_sandbox.protocol.task import Case, Draw
from warpgrade_sandbox.protocol.torch_operations import CLASS_OF
from warpgrade_sandbox.replay import comparison, observing
from warpgrade_sandbox.replay.authors_code import Tensors
from warpgrade_sandbox.replay.examination import Examination
from warpgrade_sandbox.replay.plan import Plan
from warpgrade_sandbox.replay.problem import Problem, Refusal
from warpgrade_sandbox.replay.runner import Runner

# A case with at most this many lanes goes through the executor on both devices, and meets the rules.
_SMALL_LANES = 1 << 18
_SMALL_BYTES = 16 * MIB  # a few lanes that loop can cover a case of any size
_SPOILED_SECONDS = 2.0  # of the processor's: a kernel that is fed garbage may never end
_SPOILED_INTEGER = 0x7D7D7D7D7D7D7D7D

Turn = Callable[[GpuUse], contextlib.AbstractContextManager[object]]


@contextlib.contextmanager
def out_of_gpu_memory_as_fault() -> Iterator[None]:
    try:
        yield
    except torch.cuda.OutOfMemoryError:
        raise Fault("gpu-memory-limit", "The GPU memory ran out while the kernel was checked.") from None


class Examiner:
    def __init__(
        self, job: ReplayJob, problem: Problem, device: Device, gpu: Turn = contextlib.nullcontext
    ) -> None:
        self.job, self.problem, self.device, self.gpu = job, problem, device, gpu
        self._example, self._limits = job.task.cases[0], job.task.limits
        self._right_on_the_executor: set[Hashable] = set()
        self._right: set[Hashable] = set()
        self._screened: dict[Hashable, Examination] = {}

    def examine(
        self,
        case: Case,
        plan: Plan,
        draws: Sequence[Draw] = (),
        is_doubtful: bool = False,
        on_executor: bool = False,
    ) -> Examination:
        """A doubtful plan goes through the executor first, however large: it could kill the CUDA context."""
        is_small = self._is_small(case, plan)
        examination, draws = Examination(case, plan, is_small), draws or self.job.draws
        try:
            with out_of_gpu_memory_as_fault():
                for launch in plan.launches:
                    plan.kernels.check_specialisation(launch)
                if on_executor or self.device.sees_every_fault:
                    self._on_executor(examination, draws)
                else:
                    self._on_device(examination, draws, is_screened=is_small or is_doubtful)
            self._right.add((case.name, plan.identity_on_the_executor))
        except Fault as fault:
            fault.__context__ = None
            examination.fault = fault.with_traceback(None)  # lets go of the arena
            if isinstance(fault, DeviceFault) or fault.remark.code == "deadlock":
                self.device = SIMULATOR
        return examination

    def _is_small(self, case: Case, plan: Plan) -> bool:
        return case is self._example or (case.minimum_bytes <= _SMALL_BYTES and plan.lanes <= _SMALL_LANES)

    def screen(self, case: Case, plan: Plan) -> None:
        """Does the executor's part of `examine` ahead, since it needs no binary."""
        if (
            self._is_small(case, plan)
            and (key := (case.name, plan.identity_on_the_executor)) not in self._screened
        ):
            self._screened[key] = examination = Examination(case, plan, is_small=True)
            try:
                self._on_executor(examination, self.job.draws[:1])
            except Fault as fault:
                examination.fault = fault

    def has_passed(self, case: Case, plan: Plan) -> bool:
        return (case.name, plan.identity_on_the_executor) in self._right

    def _on_device(self, examination: Examination, draws: Sequence[Draw], is_screened: bool) -> None:
        """The executor sees what a GPU hides."""
        for launch in examination.plan.launches:  # a config that the card cannot run is no wrong one
            _ = examination.plan.kernels[launch].binary
        if early := self._screened.pop(
            (examination.case.name, examination.plan.identity_on_the_executor), None
        ):
            vars(examination).update(vars(early), plan=examination.plan, fault=None)
            if early.fault:
                raise early.fault
        elif is_screened:
            self._on_executor(examination, draws[:1])
        if examination.case is self._example and (reference := self.problem.reference):
            reference.await_compilers(self._example)
        try:
            with self.gpu("shared"):
                runner = Runner(self.device, examination.plan, self._limits)
                for draw in draws:
                    self.run_and_compare(examination, runner, draw, runner.run)
        except Fault as fault:
            if isinstance(fault, DeviceFault):
                self.device = SIMULATOR
            if not is_screened:  # for the verdict that `sim` would give, with its line
                self._on_executor(examination, draws[:1])
            raise

    def _on_executor(self, examination: Examination, draws: Sequence[Draw]) -> None:
        case, plan = examination.case, examination.plan
        if (
            identity := (case.name, plan.identity_on_the_executor, len(draws))
        ) in self._right_on_the_executor:
            return
        runner = Runner(SIMULATOR, plan, self._limits)
        try:
            for draw in draws:
                inputs = self.run_and_compare(examination, runner, draw, runner.run)
        finally:
            examination.notes += (at_case(warning, case) for warning in runner.warnings[:1])
            if examination.is_small and plan.launches and not case.optional:
                found = observing.evidence(case, runner, self.job.task.contract)
                examination.breaches += self.problem.breaches(self.job.rules, found)
        self._right_on_the_executor.add(identity)
        if case is self._example:
            examination.traffic = observing.traffic(runner, self.problem.naive_bytes(case, inputs))
            examination.notes += observing.changed_inputs(runner, inputs)

    def run_and_compare(
        self, examination: Examination, runner: Runner, draw: Draw, run: Callable[[], None]
    ) -> Tensors:
        """Runs on new inputs and fresh poison. Returns the inputs, or raises unless the outputs are right."""
        case, arena, device = examination.case, runner.arena, runner.device
        examination.draw = draw
        arena.load(inputs := self.problem.fresh_inputs(case, draw, device)())
        run()  # a kernel can read any GPU address, so the answer must not exist until after this
        outputs = arena.outputs
        try:
            expected = self.problem.expected_of(outputs, case, inputs)
        except Refusal as refusal:
            unwritten = [name for name in outputs if runner.unwritten(name, inputs).any()]
            aside = f" Part of `{unwritten[0]}` is never written." if unwritten else ""
            raise Fault(
                "check-failed", f"On {draw.description}, the problem's check says: {refusal}{aside}"
            ) from None
        for name, actual in outputs.items():
            tolerance = draw.tolerance_of(name, case)
            error = comparison.largest_error(actual, expected[name], tolerance)
            if expected[name] is not actual:
                examination.max_error = max(error, examination.max_error or 0.0)
            if error > tolerance.rtol:
                wrong = comparison.errors(actual, expected[name], tolerance) > tolerance.rtol
                untouched = runner.unwritten(name, inputs)
                raise WrongOutput(name, actual, expected[name], wrong, untouched, draw.description)
        is_compared = case is self._example and device is self.device and examination.reference_error is None
        if is_compared and not self.problem.has_check and (reference := self.problem.reference):
            theirs = reference.outputs(case, inputs, device, self._limits)
            examination.reference_error = max(
                comparison.largest_error(outputs[name], theirs[name], draw.tolerance_of(name, case))
                for name in outputs
            )
        return inputs

    def needs_kernel(self, right: Examination, kernel: str) -> bool:
        """Whether the result goes wrong once all that this required kernel writes is spoiled."""
        case, plan = right.case, right.plan
        counts_as = self.job.task.contract.counts_as
        named = [launch for launch in plan.launches if counts_as(plan.kernels[launch].name) == kernel]
        torch_computes = any(CLASS_OF[step.operation] not in ("fill", "move") for step in plan.torch_steps)
        if not named or not (len(named) < len(plan.launches) or torch_computes):
            return bool(named)
        modules = {plan.kernels[launch].program.module for launch in named}
        writes = {op for module in modules for op in module.walk() if op.name in WRITES}
        deadline = time.thread_time() + _SPOILED_SECONDS

        def spoiling(op: Operation, step: Step) -> Step:
            def spoiled(frame: Frame, *operands: Value) -> Sequence[Value]:
                if time.thread_time() > deadline:
                    raise Fault("time-limit", "It never ends.")
                if op in writes:
                    place = 2 if op.name == "tt.atomic_cas" else 1
                    operands = (*operands[:place], _spoil(operands[place]), *operands[place + 1 :])
                return step(frame, *operands)

            return spoiled

        runner = Runner(SIMULATOR, plan, self._limits)
        try:
            examination = Examination(case, plan, is_small=False, reference_error=0.0)
            self.run_and_compare(examination, runner, self.job.draws[0], lambda: runner.run(spoiling))
        except Fault as fault:
            return fault.remark.code != "time-limit" or right.is_small
        return False


def _spoil(values: Value) -> Value:
    if not isinstance(values, np.ndarray):
        return values
    if values.dtype.kind == "f":
        return np.full_like(values, np.nan)
    return (
        ~values if values.dtype.kind == "b" else np.full(values.shape, _SPOILED_INTEGER).astype(values.dtype)
    )
