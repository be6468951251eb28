"""Times the student's kernel beside the baselines: interleaved, with CUDA events and a cold L2 cache."""

import functools
import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

from warpgrade_sandbox.protocol import MIB, KernelTime, ReplayJob
from warpgrade_sandbox.replay.arena import Arena
from warpgrade_sandbox.replay.checker import Attempt, Checker
from warpgrade_sandbox.replay.problem import Problem
from warpgrade_sandbox.replay.runners import GpuRunner

FLUSH_BYTES = 256 * MIB  # as triton.testing.do_bench clears
_MAX_FLUSHES = 32
_ROUNDS = 15
# Where its buffers lie changes a large kernel's time by about 1%, so it runs in several places.
_PLACES, _LARGE_BYTES = 3, range(8 * MIB, 256 * MIB)
_ROUNDS_PER_CONFIG = 3
_PATIENCE_SECONDS = 1.0  # a slow kernel gets fewer rounds, not a time limit

# The GPU gives each busy process about 2 ms in turn, so a burst of this length meets any other.
_BURST_SECONDS = 0.005
_SHARED_SLOWDOWN = 1.25

Span = tuple[Any, Any]  # two CUDA events


def _seconds(spans: list[Span]) -> list[float]:
    torch.cuda.synchronize()
    return [max(1e-9, start.elapsed_time(end) / 1000) for start, end in spans]


def _typical(seconds: list[float]) -> float:
    """The mean without the outer tenths. A GPU's memory has slow spells, between which a median would jump."""
    cut = (len(seconds) + 7) // 10
    return statistics.mean(sorted(seconds)[cut : len(seconds) - cut])


class Stopwatch:
    def __init__(self) -> None:
        self._junk = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")
        self._flushes: dict[str, int] = {}
        self._flush_seconds = math.inf
        self._flush_seconds = min(_seconds([self.measure("flush", self._junk.zero_) for _ in range(4)]))

    def measure(self, name: str, enqueue: Callable[[], object]) -> Span:
        # Flushing goes on until all the work is queued, so that the GPU never waits for Python.
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        for _ in range(self._flushes.get(name, 2)):
            self._junk.zero_()
        began = time.perf_counter()
        start.record()
        enqueue()
        end.record()
        needed = math.ceil(2 * (time.perf_counter() - began) / self._flush_seconds)
        self._flushes[name] = max(1, min(needed, _MAX_FLUSHES))
        return start, end

    def gpu_is_shared(self) -> bool:
        """Whether a burst of flushes takes longer than its parts, as it does while another process works."""
        count = math.ceil(_BURST_SECONDS / self._flush_seconds)
        self._flushes.pop("burst", None)
        burst = self.measure("burst", lambda: [self._junk.zero_() for _ in range(count)])
        return _seconds([burst])[0] > _SHARED_SLOWDOWN * count * self._flush_seconds


class Timer:
    def __init__(self, job: ReplayJob, problem: Problem, checker: Checker) -> None:
        self._draw, self._limits = job.draws[0], job.task.limits
        self._problem, self._checker = problem, checker
        self.was_disturbed = False

    @functools.cached_property
    def _stopwatch(self) -> Stopwatch:
        return Stopwatch()

    def time(self, attempt: Attempt) -> list[KernelTime]:
        """Times once more if another process was seen at work."""
        times = self._time_once(attempt)
        if self._stopwatch.gpu_is_shared():
            times = self._time_once(attempt)
            self.was_disturbed |= self._stopwatch.gpu_is_shared()
        return times

    def _time_once(self, attempt: Attempt) -> list[KernelTime]:
        case, runners = attempt.case, [self._fastest(attempt)]
        if sum(buffer.nbytes for buffer in attempt.choice.buffers.values()) in _LARGE_BYTES:
            runners += [
                runners[0].moved_to(Arena(attempt.choice, "cuda", self._limits)) for _ in range(_PLACES - 1)
            ]
        # The baselines' outputs answer inputs that the student's kernel never gets.
        inputs = self._problem.fresh_inputs(case, self._draw, "cuda")()
        source, target = torch.empty(2, case.minimum_bytes // 2, dtype=torch.uint8, device="cuda")
        baselines: dict[str, Callable[[], object]] = {
            "reference": self._problem.reference(case, inputs, "cuda")[0],
            **self._problem.baselines(case, inputs),
            "copy": functools.partial(target.copy_, source),
        }
        for baseline in baselines.values():
            baseline()
        spans: dict[str, list[Span]] = {name: [] for name in ("submission", *baselines)}
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for done in range(_ROUNDS):
            if done >= _ROUNDS_PER_CONFIG and time.monotonic() > deadline:
                break
            spans["submission"] += [self._checked_launch(attempt, runner) for runner in runners]
            for name, baseline in baselines.items():
                spans[name].append(self._stopwatch.measure(name, baseline))
        return [
            KernelTime.model_validate(
                {"case": case.name, "name": name, "microseconds": 1e6 * _typical(_seconds(found))}
            )
            for name, found in spans.items()
        ]

    def _fastest(self, attempt: Attempt) -> GpuRunner:
        def seconds(runner: GpuRunner) -> float:
            spans = [self._checked_launch(attempt, runner) for _ in range(_ROUNDS_PER_CONFIG)]
            return _typical(_seconds(spans))

        return min(attempt.gpu_runners, key=seconds) if attempt.gpu_runners[1:] else attempt.gpu_runners[0]

    def _checked_launch(self, attempt: Attempt, runner: GpuRunner) -> Span:
        stopwatch, spans = self._stopwatch, []

        def run() -> None:
            spans.append(stopwatch.measure("submission", runner.enqueue))
            runner.finish()

        self._checker.trial(attempt, runner, self._draw, run)
        return spans[0]
