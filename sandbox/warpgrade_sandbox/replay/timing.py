"""Times the student's steps beside the baselines, interleaved."""

import functools
import time
from collections.abc import Callable, Mapping

import torch

from warpgrade_sandbox.devices.cuda.stopwatch import Span, Stopwatch, standard_error, typical_seconds
from warpgrade_sandbox.devices.work import Watch
from warpgrade_sandbox.protocol.base import MIB
from warpgrade_sandbox.protocol.kernels import Resources
from warpgrade_sandbox.protocol.replay import KernelTime
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.replay.authors_code import Tensors, authors_code
from warpgrade_sandbox.replay.examination import Examination
from warpgrade_sandbox.replay.examiner import Examiner
from warpgrade_sandbox.replay.observing import principal_launches
from warpgrade_sandbox.replay.runner import Runner

_ROUNDS = 15
_LEAST_ROUNDS = 3
_ROUNDS_TO_SETTLE = 5
_LEAST_RUNS = 5
_PATIENCE_SECONDS = 1.0  # a slow kernel gets fewer rounds, not a time limit
_SLOW_RUN_SECONDS, _HASTE_SECONDS = 0.01, 0.1  # where a run or its check is that slow, this much time will do
# The standard error at which a figure has settled, as a share of it. A launch's own latency is never ranked by.
_SETTLED_SHARE, _BASELINES_SHARE = 0.0015, 0.005
_LATENCY_SECONDS, _LATENCY_SHARE = 10e-6, 0.02
# Where its buffers lie changes a large kernel's time by about 1%, so it runs in several places.
_PLACES, _LEAST_LARGE_BYTES, _SHARE_OF_MEMORY = 3, 8 * MIB, 1 / 8
_TORCH_STEPS = "torch steps"

Baselines = Mapping[str, Callable[[], object]]


def _as_times(case: Case, seconds: dict[str, float]) -> list[KernelTime]:
    return [KernelTime(case=case.name, name=name, microseconds=1e6 * one) for name, one in seconds.items()]


def _has_settled(spans: list[Span], share: float) -> bool:
    seconds = typical_seconds(spans)
    return standard_error(spans) <= seconds * (_LATENCY_SHARE if seconds < _LATENCY_SECONDS else share)


class Timer:
    def __init__(self, examiner: Examiner) -> None:
        self._examiner, self._problem, self._device = examiner, examiner.problem, examiner.device
        self._draw, self._task = examiner.job.draws[0], examiner.job.task
        self.was_disturbed = False
        self.in_hand: Examination | None = None  # the one to blame, if timing raises
        # By case, of the config that was timed.
        self.fastest: dict[str, Examination] = {}
        self.resources: dict[str, Resources] = {}
        self.torch_shares: dict[str, float] = {}

    @functools.cached_property
    def _stopwatch(self) -> Stopwatch:
        return Stopwatch()

    def time(self, configs: list[Examination]) -> list[KernelTime]:
        """The fastest of one case's."""
        fastest, case = self._fastest(configs), configs[0].case
        seconds = self._undisturbed(functools.partial(self._measure, fastest))
        if _TORCH_STEPS in seconds:
            self.torch_shares[case.name] = min(1.0, seconds.pop(_TORCH_STEPS) / seconds["submission"])
        return _as_times(case, seconds)

    def time_baselines(self, case: Case) -> list[KernelTime]:
        """With no submission beside them. Many grades rest on these, so they get every round."""
        baselines = self._baselines(case)
        return _as_times(case, self._undisturbed(lambda: self._interleave(None, {}, baselines, 2 * _ROUNDS)))

    def _undisturbed(self, measure: Callable[[], dict[str, float]]) -> dict[str, float]:
        """Measures once more if another process was seen at work."""
        seconds = measure()
        if self._stopwatch.gpu_is_shared():
            seconds = measure()
            self.was_disturbed |= self._stopwatch.gpu_is_shared()
        return seconds

    def _fastest(self, configs: list[Examination]) -> Examination:
        def seconds(one: Examination) -> float:
            return self._interleave(one, {"": [self._runner(one)]}, {}, _LEAST_ROUNDS)[""]

        fastest = min(configs, key=seconds) if configs[1:] else configs[0]
        self.fastest[fastest.case.name] = fastest
        for launch in principal_launches(fastest.plan, self._task.contract)[-1:]:
            self.resources[fastest.case.name] = fastest.plan.kernels[launch].binary.resources
        return fastest

    def _runner(self, examination: Examination) -> Runner:
        self.in_hand = examination
        return Runner(self._device, examination.plan, self._task.limits)

    def _measure(self, examination: Examination) -> dict[str, float]:
        case, size = examination.case, sum(buffer.nbytes for buffer in examination.plan.buffers.values())
        is_large = (
            _LEAST_LARGE_BYTES <= size <= _SHARE_OF_MEMORY * self._task.limits.gpu_memory_mib * MIB / _PLACES
        )
        runners = [self._runner(examination) for _ in range(_PLACES if is_large else 1)]
        baselines = self._baselines(case) if self._examiner.job.times_baselines else {}
        seconds = self._interleave(examination, {"submission": runners}, baselines, _ROUNDS)
        if work := runners[0].torch_work():  # on what the last run left, so that any indices are good ones
            torch_steps = {_TORCH_STEPS: functools.partial(self._device.prepare(work), Watch())}
            seconds |= self._interleave(examination, {}, torch_steps, _ROUNDS)
        return seconds

    def _baselines(self, case: Case) -> Baselines:
        """Their outputs answer inputs that the student's kernel never gets."""
        self._problem.settle_precision(case, self._draw, self._device)
        inputs = self._problem.stand_in_inputs(case, self._draw, self._device)
        source, target = torch.empty(2, case.minimum_bytes // 2, dtype=torch.uint8, device="cuda")
        return {
            **{name: self._reference(case, inputs, name) for name in self._references()},
            **self._problem.baselines(case, inputs),
            "copy": functools.partial(target.copy_, source),
        }

    def _references(self) -> list[str]:
        return ["reference", *(self._examiner.job.alternatives or ())] if self._problem.reference else []

    def _reference(self, case: Case, inputs: Tensors, which: str) -> Callable[[], object]:
        assert self._problem.reference
        runner = self._problem.reference.runner(case, inputs, self._device, self._task.limits, which)
        return authors_code()(runner.enqueue)

    def _interleave(
        self,
        examination: Examination | None,
        checked: Mapping[str, list[Runner]],
        baselines: Baselines,
        rounds: int,
    ) -> dict[str, float]:
        for baseline in baselines.values():
            baseline()
        spans: dict[str, list[Span]] = {name: [] for name in (*checked, *baselines)}
        start = time.monotonic()

        def wants_more(name: str, share: float) -> bool:
            if examination is None or len(spans[name]) < _LEAST_RUNS:
                return True
            is_settled = done >= _ROUNDS_TO_SETTLE and _has_settled(spans[name], share)
            allowed = max(_HASTE_SECONDS, _SLOW_RUN_SECONDS * sum(map(len, spans.values())))
            return not is_settled and time.monotonic() < start + allowed

        for done in range(rounds):
            if done >= _LEAST_ROUNDS and time.monotonic() > start + _PATIENCE_SECONDS:
                break
            for name, runners in checked.items():
                if examination and wants_more(name, _SETTLED_SHARE):
                    spans[name] += [self._checked_run(examination, runner) for runner in runners]
            for name, baseline in baselines.items():
                if wants_more(name, _BASELINES_SHARE):
                    spans[name].append(self._stopwatch.measure(name, baseline))
        return {name: typical_seconds(found) for name, found in spans.items()}

    def _checked_run(self, examination: Examination, runner: Runner) -> Span:
        stopwatch, spans = self._stopwatch, []

        def run() -> None:
            spans.append(stopwatch.measure("submission", runner.enqueue))
            runner.finish()

        self._examiner.run_and_compare(examination, runner, self._draw, run)
        return spans[0]
