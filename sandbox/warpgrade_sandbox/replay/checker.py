"""Judges one case's recording."""

import contextlib
import itertools
from collections.abc import Callable, Iterator

import torch

from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.devices.opening import SIMULATOR
from warpgrade_sandbox.diagnose.output import WrongOutput
from warpgrade_sandbox.faults import DeviceFault, Fault, remark
from warpgrade_sandbox.protocol.base import MIB
from warpgrade_sandbox.protocol.replay import Checked, ReplayJob, Traffic
from warpgrade_sandbox.protocol.task import Case, Draw
from warpgrade_sandbox.protocol.trace import Recording
from warpgrade_sandbox.replay import comparison, runners
from warpgrade_sandbox.replay.arena import Arena, unwritten
from warpgrade_sandbox.replay.attempt import Attempt, at_case, evidence, named_configs
from warpgrade_sandbox.replay.choices import Choice, Chooser
from warpgrade_sandbox.replay.kernels import Kernels
from warpgrade_sandbox.replay.problem import Problem, Tensors
from warpgrade_sandbox.replay.runners import Runner

# A case with at most this many lanes goes through the executor on both devices, and meets the rules.
_SMALL_LANES = 1 << 18
_SMALL_BYTES = 16 * MIB  # a few lanes that loop can cover a case of any size


@contextlib.contextmanager
def out_of_gpu_memory_as_fault() -> Iterator[None]:
    try:
        yield
    except torch.cuda.OutOfMemoryError:
        raise Fault("gpu-memory-limit", "The GPU memory ran out while the kernel was checked.") from None


class Checker:
    def __init__(self, job: ReplayJob, problem: Problem, kernels: Kernels, device: Device) -> None:
        self.job, self.problem, self.kernels = job, problem, kernels
        self.device = device
        self._example = job.task.cases[0]
        self.attempts: list[Attempt] = []  # for each case that had a choice, the one that counts
        self.failed_cases: list[Case] = []

    def check(self, case: Case, recording: Recording) -> Checked:
        checked = self._check(case, recording)
        self.failed_cases += [case] if checked.failure else []
        return checked

    def _check(self, case: Case, recording: Recording) -> Checked:
        task, is_example = self.job.task, case is self._example
        try:
            chooser = Chooser(task, case, recording, self.kernels)
            if not chooser.launched_kernel():
                code = "kernel-not-launched" if is_example else "no-launch"
                raise Fault(code, f"{task.entry}() never launched `{task.kernel}`.")
            choices = chooser.choices()
        except Fault as fault:
            return Checked(case=case.name, failure=at_case(fault.remark, case))
        attempts = [Attempt(case, choice, is_example or self._is_small(case, choice)) for choice in choices]
        for attempt in attempts:
            try:
                with out_of_gpu_memory_as_fault():
                    self._try(attempt, is_only_choice=len(attempts) == 1)
                break
            except Fault as fault:
                fault.__context__ = None
                attempt.fault = fault.with_traceback(None)  # lets go of the arena
        self.attempts.append(attempts[0] if attempt.fault else attempt)
        return self.attempts[-1].result()

    def _is_small(self, case: Case, choice: Choice) -> bool:
        return case.minimum_bytes <= _SMALL_BYTES and runners.lanes(choice, self.kernels) <= _SMALL_LANES

    def _try(self, attempt: Attempt, is_only_choice: bool) -> None:
        choice, draws = attempt.choice, self.job.draws
        for config in itertools.chain.from_iterable(choice.launches):
            self.kernels.check_specialisation(config)
        if self.device.sees_every_fault:
            self._on_executor(attempt, draws)
            return
        # The executor sees what a GPU hides, and a wrong choice could kill the CUDA context.
        is_screened = attempt.is_small or not is_only_choice
        if is_screened:
            self._on_executor(attempt, draws[:1])
        try:
            self._on_gpu(attempt)
        except Fault as fault:
            if isinstance(fault, DeviceFault):
                self.device = SIMULATOR
            if not is_screened:  # for the verdict that `sim` would give, with its line
                self._on_executor(attempt, draws[:1])
            raise

    def _on_executor(self, attempt: Attempt, draws: list[Draw]) -> None:
        arena = Arena(attempt.choice, "cpu", self.job.task.limits)
        for variant in runners.executor_variants(attempt.choice, self.kernels):
            runner = Runner(SIMULATOR, variant, self.kernels, arena)
            try:
                for draw in draws:
                    inputs = self.trial(attempt, runner, draw, runner.run)
            finally:
                if attempt.is_small and not attempt.case.optional:
                    found = evidence(attempt, runner, self.kernels, self.job.task.kernel)
                    attempt.breaches += self.problem.breaches(self.job.rules, found)
            attempt.notes += runner.warnings[:1]
            if attempt.case is self._example and attempt.traffic is None:
                self._observe(attempt, runner, inputs)

    def _on_gpu(self, attempt: Attempt) -> None:
        arena = Arena(attempt.choice, "cuda", self.job.task.limits)
        attempt.reference_error = None
        variants = runners.gpu_variants(attempt.choice, self.kernels)
        for variant in variants:
            runner = Runner(self.device, variant, self.kernels, arena)
            for draw in self.job.draws:
                self.trial(attempt, runner, draw, runner.run)
        attempt.gpu_variants = variants

    def trial(self, attempt: Attempt, runner: Runner, draw: Draw, run: Callable[[], None]) -> Tensors:
        """Launches on new inputs and fresh poison. Returns the inputs, or raises unless the outputs are right."""
        case, arena = attempt.case, runner.arena
        attempt.variant, attempt.draw = runner.variant, draw
        make_inputs = self.problem.fresh_inputs(case, draw, runner.device.torch_device)
        arena.load(inputs := make_inputs())
        run()
        if not runner.device.sees_every_fault:
            # A kernel can reach any GPU address. So our copy of the inputs is made again from
            # the seed, and the answer exists only now.
            del inputs
            inputs = make_inputs()
        expected = self.problem.expected(case, inputs)
        for name, actual in arena.outputs.items():
            error = comparison.largest_error(actual, expected[name], draw)
            attempt.max_error = max(error, attempt.max_error or 0.0)
            if error > draw.rtol:
                wrong = comparison.errors(actual, expected[name], draw) > draw.rtol
                raise WrongOutput(name, actual, expected[name], wrong, unwritten(actual), draw.description)
        is_final_device = runner.device is self.device
        is_compared = case is self._example and is_final_device and self.problem.has_reference
        if is_compared and attempt.reference_error is None:
            launch, outputs = self.problem.reference(case, inputs, runner.device)
            launch()
            attempt.reference_error = max(
                comparison.largest_error(arena.outputs[name], outputs[name], draw) for name in outputs
            )
        return inputs

    def _observe(self, attempt: Attempt, runner: Runner, inputs: Tensors) -> None:
        """What the run that has just passed shows beside its result."""
        choice, allocations = attempt.choice, runner.allocations.values()
        of_inputs = [
            runner.allocations[number] for number in {place.buffer for place in choice.inputs.values()}
        ]
        attempt.traffic = Traffic(
            bytes_moved=sum(allocation.loaded_bytes + allocation.stored_bytes for allocation in allocations),
            naive_bytes=self.problem.naive_bytes(attempt.case, inputs),
            padding_share=1
            - sum(a.loaded_bytes for a in of_inputs) / max(1, sum(a.lane_bytes for a in of_inputs)),
        )
        last = named_configs(choice, runner.variant, self.kernels, self.job.task.kernel)[-1]
        attempt.kernel_ids = [
            config.kernel for launch in choice.launches if last in launch for config in launch
        ]
        for name, place in choice.inputs.items():
            is_kept = place not in choice.outputs.values()
            if (
                is_kept
                and runner.allocations[place.buffer].stored_bytes
                and runner.arena.differs(place, inputs[name])
            ):
                attempt.notes.append(remark("input-changed", f"The kernel changes its input `{name}`."))
