"""Judges one case's recording."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch

from warpgrade_sandbox.cuda_driver import DeviceFault
from warpgrade_sandbox.diagnose.evidence import Evidence, Node
from warpgrade_sandbox.diagnose.output import describe_mismatch
from warpgrade_sandbox.faults import Fault, remark
from warpgrade_sandbox.protocol import ITEM_BYTES, Case, Checked, Draw, Pointer, Recording, Remark, ReplayJob
from warpgrade_sandbox.replay import comparison, runners
from warpgrade_sandbox.replay.arena import Arena, unwritten
from warpgrade_sandbox.replay.choices import Choice, Chooser
from warpgrade_sandbox.replay.kernels import Kernels
from warpgrade_sandbox.replay.problem import Problem, Tensors
from warpgrade_sandbox.replay.runners import ExecutorRunner, GpuRunner

# A case with at most this many lanes goes through the executor on both devices, and meets the rules.
_SMALL_LANES = 1 << 18


@dataclass
class Attempt:
    """One choice, on its way through a case's inputs."""

    case: Case
    choice: Choice
    is_small: bool
    fault: Fault | None = None
    max_error: float | None = None
    reference_error: float | None = None
    breaches: list[Remark] = field(default_factory=list)
    gpu_runners: list[GpuRunner] = field(default_factory=list)

    def result(self) -> Checked:
        failure = None if self.fault is None else at_case(self.fault, self.case)
        return Checked(
            case=self.case.name,
            failure=failure,
            max_error=_finite(self.max_error),
            reference_error=_finite(self.reference_error),
            breaches=self.breaches,
        )


def at_case(fault: Fault, case: Case) -> Remark:
    code, message, line = fault.remark.code, fault.remark.message, fault.remark.line
    return remark(code, f"At {case.label}: {message}", line)


@contextlib.contextmanager
def out_of_gpu_memory_as_fault() -> Iterator[None]:
    try:
        yield
    except torch.cuda.OutOfMemoryError:
        raise Fault("gpu-memory-limit", "The GPU memory ran out while the kernel was checked.") from None


def _finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


class Checker:
    def __init__(self, job: ReplayJob, problem: Problem, kernels: Kernels, has_gpu: bool) -> None:
        self._job, self._problem, self._kernels = job, problem, kernels
        self._has_gpu = has_gpu
        self.to_time: list[Attempt] = []

    def check(self, case: Case, recording: Recording) -> Checked:
        task = self._job.task
        try:
            chooser = Chooser(task, case, recording, self._kernels)
            if not chooser.launched_kernel():
                code = "kernel-not-launched" if case is task.cases[0] else "no-launch"
                raise Fault(code, f"{task.entry}() never launched `{task.kernel}`.")
            choices = chooser.choices()
        except Fault as fault:
            return Checked(case=case.name, failure=at_case(fault, case))
        is_example = case is task.cases[0]
        attempts = [
            Attempt(case, c, is_example or runners.lanes(c, self._kernels) <= _SMALL_LANES) for c in choices
        ]
        for attempt in attempts:
            try:
                with out_of_gpu_memory_as_fault():
                    self._try(attempt, is_only_choice=len(attempts) == 1)
            except Fault as fault:
                attempt.fault = fault.with_traceback(None)  # lets go of the arena
                attempt.gpu_runners.clear()
                continue
            if case.timed and self._has_gpu:
                self.to_time.append(attempt)
            return attempt.result()
        return attempts[0].result()

    def _try(self, attempt: Attempt, is_only_choice: bool) -> None:
        choice, draws = attempt.choice, self._job.draws
        for config in itertools.chain.from_iterable(choice.launches):
            self._kernels.check_specialisation(config)
        if not self._has_gpu:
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
                self._has_gpu = False
            if not is_screened:  # for the verdict that `sim` would give, with its line
                self._on_executor(attempt, draws[:1])
            raise

    def _on_executor(self, attempt: Attempt, draws: list[Draw]) -> None:
        arena = Arena(attempt.choice, "cpu", self._job.task.limits)
        for variant in runners.executor_variants(attempt.choice, self._kernels):
            runner = ExecutorRunner(attempt.choice, variant, self._kernels, arena)
            try:
                for draw in draws:
                    self.trial(attempt, runner, draw, runner.run)
            finally:
                if attempt.is_small and not attempt.case.optional:
                    attempt.breaches += self._problem.breaches(
                        self._job.rules, self._evidence(attempt, runner)
                    )

    def _on_gpu(self, attempt: Attempt) -> None:
        arena = Arena(attempt.choice, "cuda", self._job.task.limits)
        attempt.reference_error = None
        for variant in runners.gpu_variants(attempt.choice, self._kernels):
            runner = GpuRunner(variant, self._kernels, arena)
            for draw in self._job.draws:
                self.trial(attempt, runner, draw, runner.run)
            attempt.gpu_runners.append(runner)

    def trial(
        self, attempt: Attempt, runner: ExecutorRunner | GpuRunner, draw: Draw, run: Callable[[], None]
    ) -> None:
        """Launches on new inputs and fresh poison, and raises unless the outputs are right."""
        case, arena = attempt.case, runner.arena
        make_inputs = self._problem.fresh_inputs(case, draw, runner.device)
        inputs = make_inputs()
        arena.load(inputs)
        run()
        if runner.device == "cuda":
            # A kernel can reach any GPU address. So our copy of the inputs is made again from
            # the seed, and the answer exists only now.
            inputs = make_inputs()
        expected = self._problem.expected(case, inputs)
        for name, actual in arena.outputs.items():
            error = comparison.largest_error(actual, expected[name], draw)
            attempt.max_error = max(error, attempt.max_error or 0.0)
            if error > draw.rtol:
                errors = comparison.relative_errors(actual, expected[name], draw)
                wrong = comparison.settle_non_finite(errors, actual, expected[name]) > draw.rtol
                raise describe_mismatch(
                    name, actual, expected[name], wrong, unwritten(actual), draw.description
                )
        is_final_device = (runner.device == "cuda") == self._has_gpu
        if case is self._job.task.cases[0] and attempt.reference_error is None and is_final_device:
            attempt.reference_error = self._distance_from_reference(case, inputs, runner, draw)

    def _distance_from_reference(
        self, case: Case, inputs: Tensors, runner: ExecutorRunner | GpuRunner, draw: Draw
    ) -> float:
        launch, outputs = self._problem.reference(case, inputs, runner.device)
        launch()
        return max(
            comparison.largest_error(runner.arena.outputs[name], outputs[name], draw) for name in outputs
        )

    def _evidence(self, attempt: Attempt, runner: ExecutorRunner) -> Evidence:
        inputs = attempt.choice.inputs
        nodes: dict[Node, None] = {}
        loads: dict[str, dict[Node, None]] = {name: {} for name in inputs}
        for config in {config.kernel: config for config in runner.variant}.values():
            flow = self._kernels[config].program.flow
            for value, op in flow.producer.items():
                nodes[Node(flow, value)] = None
                if op.name == "tt.load":
                    pointers = [
                        config.arguments[position] for position in flow.arguments_behind(op.operands[0])
                    ]
                    for name, place in inputs.items():
                        if any(isinstance(p, Pointer) and p.buffer == place.buffer for p in pointers):
                            loads[name][Node(flow, value)] = None
        # A warm-up on other inputs may be in the chain too.
        buffers = {place.buffer for place in inputs.values()}
        named = [config for config in runner.variant if self._kernels[config].name == self._job.task.kernel]
        named = [
            c for c in named if any(isinstance(a, Pointer) and a.buffer in buffers for a in c.arguments)
        ] or named
        programs = [self._kernels[config].program for config in named]
        return Evidence(
            shape=attempt.case.shape,
            programs=sum(math.prod(grid) for grid, _ in {(c.grid, c.arguments) for c in named}),
            block=max(program.widest_tensor for program in programs),
            loops=any(program.module.has("scf.for", "scf.while") for program in programs),
            times_read={
                name: runner.allocations[p.buffer].loaded_bytes
                / (p.layout.elements * ITEM_BYTES[p.layout.dtype])
                for name, p in inputs.items()
            },
            loads={name: list(found) for name, found in loads.items()},
            nodes=list(nodes),
        )
