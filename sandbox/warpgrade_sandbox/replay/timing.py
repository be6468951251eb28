"""Times the student's kernel beside the baselines, interleaved."""

import functools
import time
from collections.abc import Callable, Mapping

import torch

from warpgrade_sandbox.devices.cuda.stopwatch import Span, Stopwatch, typical_seconds
from warpgrade_sandbox.protocol.base import MIB
from warpgrade_sandbox.protocol.kernels import Resources
from warpgrade_sandbox.protocol.replay import KernelTime
from warpgrade_sandbox.replay.arena import Arena
from warpgrade_sandbox.replay.attempt import Attempt, named_configs
from warpgrade_sandbox.replay.checker import Checker
from warpgrade_sandbox.replay.runners import Runner

_ROUNDS = 15
_LEAST_ROUNDS = 3
_PATIENCE_SECONDS = 1.0  # a slow kernel gets fewer rounds, not a time limit
# Where its buffers lie changes a large kernel's time by about 1%, so it runs in several places.
_PLACES, _LEAST_LARGE_BYTES, _SHARE_OF_MEMORY = 3, 8 * MIB, 1 / 8

Baselines = Mapping[str, Callable[[], object]]


class Timer:
    def __init__(self, checker: Checker) -> None:
        self._checker, self._problem, self._kernels = checker, checker.problem, checker.kernels
        self._draw, self._task = checker.job.draws[0], checker.job.task
        self._device = checker.device
        self.was_disturbed = False
        self.resources: dict[str, Resources] = {}  # of the config that was timed, by case

    @functools.cached_property
    def _stopwatch(self) -> Stopwatch:
        return Stopwatch()

    def time(self, attempt: Attempt) -> list[KernelTime]:
        """Times once more if another process was seen at work."""
        seconds = self._measure(attempt)
        if self._stopwatch.gpu_is_shared():
            seconds = self._measure(attempt)
            self.was_disturbed |= self._stopwatch.gpu_is_shared()
        return [KernelTime(case=attempt.case.name, name=n, microseconds=1e6 * s) for n, s in seconds.items()]

    def _measure(self, attempt: Attempt) -> dict[str, float]:
        case, runners = attempt.case, [self._fastest(attempt)]
        size = sum(buffer.nbytes for buffer in attempt.choice.buffers.values())
        if _LEAST_LARGE_BYTES <= size <= _SHARE_OF_MEMORY * self._task.limits.gpu_memory_mib * MIB / _PLACES:
            runners += [
                Runner(self._device, runners[0].variant, self._kernels, self._arena(attempt))
                for _ in range(_PLACES - 1)
            ]
        # The baselines' outputs answer inputs that the student's kernel never gets.
        inputs = self._problem.fresh_inputs(case, self._draw, "cuda")()
        source, target = torch.empty(2, case.minimum_bytes // 2, dtype=torch.uint8, device="cuda")
        baselines: dict[str, Callable[[], object]] = {
            **{
                name: self._problem.reference(case, inputs, self._device, name)[0]
                for name in self._references()
            },
            **self._problem.baselines(case, inputs),
            "copy": functools.partial(target.copy_, source),
        }
        return self._interleave(attempt, {"submission": runners}, baselines, _ROUNDS)

    def _references(self) -> list[str]:
        names = ["reference", *(self._checker.job.alternatives or ())]
        return names if self._problem.has_reference else []

    def _arena(self, attempt: Attempt) -> Arena:
        return Arena(attempt.choice, "cuda", self._task.limits)

    def _fastest(self, attempt: Attempt) -> Runner:
        arena = self._arena(attempt)
        runners = {
            str(n): [Runner(self._device, variant, self._kernels, arena)]
            for n, variant in enumerate(attempt.gpu_variants)
        }
        seconds = self._interleave(attempt, runners, {}, _LEAST_ROUNDS) if len(runners) > 1 else {"0": 0.0}
        fastest = runners[min(seconds, key=seconds.__getitem__)][0]
        config = named_configs(attempt.choice, fastest.variant, self._kernels, self._task.kernel)[-1]
        self.resources[attempt.case.name] = self._kernels.binary(config).resources
        return fastest

    def _interleave(
        self, attempt: Attempt, checked: Mapping[str, list[Runner]], baselines: Baselines, rounds: int
    ) -> dict[str, float]:
        for baseline in baselines.values():
            baseline()
        spans: dict[str, list[Span]] = {name: [] for name in (*checked, *baselines)}
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for done in range(rounds):
            if done >= _LEAST_ROUNDS and time.monotonic() > deadline:
                break
            for name, runners in checked.items():
                spans[name] += [self._checked_launch(attempt, runner) for runner in runners]
            for name, baseline in baselines.items():
                spans[name].append(self._stopwatch.measure(name, baseline))
        return {name: typical_seconds(found) for name, found in spans.items()}

    def _checked_launch(self, attempt: Attempt, runner: Runner) -> Span:
        stopwatch, spans = self._stopwatch, []

        def run() -> None:
            spans.append(stopwatch.measure("submission", runner.enqueue))
            runner.finish()

        self._checker.trial(attempt, runner, self._draw, run)
        return spans[0]
