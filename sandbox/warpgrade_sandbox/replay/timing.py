"""Times the student's kernel beside the baselines: interleaved, with CUDA events and a cold L2 cache."""

import functools
import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

from warpgrade_sandbox.protocol import MIB, KernelTime, ReplayJob
from warpgrade_sandbox.replay.checker import Attempt, Checker
from warpgrade_sandbox.replay.problem import Problem
from warpgrade_sandbox.replay.runners import GpuRunner

_ROUNDS = 15
_ROUNDS_PER_CONFIG = 3
_FLUSH_BYTES = 256 * MIB  # as triton.testing.do_bench clears
_MAX_FLUSHES = 32
_PATIENCE_SECONDS = 1.0  # a slow kernel gets fewer rounds, not a time limit


class Stopwatch:
    def __init__(self) -> None:
        self._junk = torch.empty(_FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")
        self._flushes: dict[str, int] = {}
        self._flush_seconds = math.inf
        for _ in range(2):
            start, end = self.measure("flush", self._junk.zero_)
            end.synchronize()
            self._flush_seconds = start.elapsed_time(end) / 1000

    def measure(self, name: str, enqueue: Callable[[], object]) -> tuple[Any, Any]:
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


def _median_microseconds(events: list[tuple[Any, Any]]) -> float:
    torch.cuda.synchronize()
    return max(1e-3, 1000 * float(statistics.median(start.elapsed_time(end) for start, end in events)))


class Timer:
    def __init__(self, job: ReplayJob, problem: Problem, checker: Checker) -> None:
        self._draw, self._problem, self._checker = job.draws[0], problem, checker
        self._stopwatch = Stopwatch()

    def time(self, attempt: Attempt) -> list[KernelTime]:
        case, runner = attempt.case, self._fastest(attempt)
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
        events: dict[str, list[tuple[Any, Any]]] = {name: [] for name in ("submission", *baselines)}
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for done in range(_ROUNDS):
            if done >= _ROUNDS_PER_CONFIG and time.monotonic() > deadline:
                break
            events["submission"].append(self._checked_launch(attempt, runner))
            for name, baseline in baselines.items():
                events[name].append(self._stopwatch.measure(name, baseline))
        return [
            KernelTime.model_validate(
                {"case": case.name, "name": name, "microseconds": _median_microseconds(pairs)}
            )
            for name, pairs in events.items()
        ]

    def _fastest(self, attempt: Attempt) -> GpuRunner:
        def microseconds(runner: GpuRunner) -> float:
            return _median_microseconds(
                [self._checked_launch(attempt, runner) for _ in range(_ROUNDS_PER_CONFIG)]
            )

        return (
            min(attempt.gpu_runners, key=microseconds) if attempt.gpu_runners[1:] else attempt.gpu_runners[0]
        )

    def _checked_launch(self, attempt: Attempt, runner: GpuRunner) -> tuple[Any, Any]:
        events = []

        def run() -> None:
            events.append(self._stopwatch.measure("submission", runner.enqueue))
            runner.finish()

        self._checker.trial(attempt, runner, self._draw, run)
        return events[0]
