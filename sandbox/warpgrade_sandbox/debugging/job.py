"""Answers the debugger: finds a run that fails, then runs it again and keeps some programs' every value."""

import itertools
import time
from collections.abc import Iterator

import torch

from warpgrade_sandbox.debugging.choosing import NoSuchThing, chosen_element, chosen_programs
from warpgrade_sandbox.debugging.needs import needed_for
from warpgrade_sandbox.debugging.running import WatchedRun
from warpgrade_sandbox.debugging.showing import launches_of, tensors_of
from warpgrade_sandbox.debugging.structure import Statements
from warpgrade_sandbox.debugging.tensors import index_at
from warpgrade_sandbox.debugging.trial import SHARE_OF_THE_TIME, Trial
from warpgrade_sandbox.debugging.walking import Walking
from warpgrade_sandbox.devices.opening import SIMULATOR
from warpgrade_sandbox.faults import Fault, remark
from warpgrade_sandbox.protocol.debugging import Debugged, DebugJob, Inside, NotShown
from warpgrade_sandbox.protocol.replay import ProblemBroken
from warpgrade_sandbox.protocol.task import Draw
from warpgrade_sandbox.protocol.trace import Trace
from warpgrade_sandbox.replay import comparison
from warpgrade_sandbox.replay.authors_code import ProblemError, Tensors
from warpgrade_sandbox.replay.conformance import check_conformance
from warpgrade_sandbox.replay.kernels import Kernels
from warpgrade_sandbox.replay.plan import Backward, Plan
from warpgrade_sandbox.replay.problem import Problem
from warpgrade_sandbox.replay.runner import Runner

_SEARCH_SECONDS = 3.0  # for a config and a kind of input that fail
_SHARE_FOR_TENSORS = 0.45
_SPOILED = (
    "One launch gives the right result, but not after the autotuner's trial launches, which are shown too."
)


def debug(job: DebugJob) -> Debugged | ProblemBroken:
    try:
        return Debugged(answer=_Debugging(job).inside())
    except NoSuchThing as error:
        return Debugged(answer=NotShown(usage=str(error)[:2000]))
    except Fault as fault:
        return Debugged(answer=NotShown(fault=fault.remark))
    except ProblemError as error:
        return ProblemBroken(detail=str(error))


class _Debugging:
    def __init__(self, job: DebugJob) -> None:
        self._job, self._replay = job, job.inspection.replay
        task = self._replay.task
        (self._case,), self._limits = task.cases, task.limits
        files = {
            path: text for path, text in self._replay.files.items() if path != "reference.py"
        }  # never run
        self._problem = Problem(files, task.contract, SIMULATOR, task.card)
        self._kernels = Kernels(task.card)
        for kernel in job.inspection.kernels:
            self._kernels.add(kernel)
        self._calls = job.inspection.recordings[self._case.name].calls

    def _inputs(self, draw: Draw) -> Tensors:
        """With a grade's seed, they are those on which its executor first tried this case."""
        self._problem.begin(self._replay.seed)
        inputs = self._problem.fresh_inputs(self._case, draw, SIMULATOR)()
        for name, values in self._case.own_inputs.items():
            layout = self._case.inputs[name]
            own = comparison.widened(
                torch.tensor(values, dtype=torch.float64).to(getattr(torch, layout.dtype))
            )
            inputs[name] = own.view(layout.shape)[layout.distinct].expand(layout.shape)
        return inputs

    def _plan(self, trace: Trace) -> Plan:
        check_conformance(trace, self._case, self._replay.task.contract)
        allowed = self._replay.allow_torch_in_backward
        backward = None if allowed is None else Backward(self._case.roles.gradients, allowed)
        return Plan(trace, self._kernels, self._replay.allow_torch, backward=backward)

    def _trials(self) -> Iterator[tuple[int, Trial]]:
        """For each config and kind of input, the reading that is right, or else the likeliest."""
        job = self._job
        if (job.config or 0) >= len(self._calls):
            raise NoSuchThing(
                f"There is no config {(job.config or 0) + 1}: this case has {len(self._calls)}."
            )
        configs = range(len(self._calls)) if job.config is None else [job.config]
        for draw in (one for one in self._replay.draws if job.draw in (None, one.name)):
            inputs = self._inputs(draw)
            for config in configs:
                plans = map(self._plan, self._calls[config])
                trials = (
                    Trial(self._problem, self._case, draw, inputs, plan, self._limits) for plan in plans
                )
                likeliest = next(trials)
                right = next((one for one in itertools.chain([likeliest], trials) if one.is_right), None)
                yield config, right or likeliest
                if right and (after_tuning := right.plan.with_trials()):
                    tuned = Trial(self._problem, self._case, draw, inputs, after_tuning, self._limits)
                    if not tuned.is_right and not tuned.faults:
                        line = next(one.line for one in after_tuning.launches if one.is_trial)
                        tuned.faults.append(remark("autotune-trials", _SPOILED, line))
                    yield config, tuned

    def _first_failure(self) -> tuple[int, Trial]:
        deadline, trials = time.thread_time() + _SEARCH_SECONDS, self._trials()
        first = found = next(trials)
        while found[1].is_right and time.thread_time() < deadline and (following := next(trials, None)):
            found = following
        return first if found[1].is_right else found

    def inside(self) -> Inside:
        job, (config, trial) = self._job, self._first_failure()
        element, catalogue = chosen_element(job, trial), trial.catalogue
        walking = Walking(
            chosen_programs(job, trial, element),
            Statements(job.statements),
            catalogue,
            int((1 - _SHARE_FOR_TENSORS) * job.most_bytes),
        )
        runner = Runner(
            SIMULATOR, trial.plan, self._limits
        )  # this run may end early, so not in the first's memory
        catalogue.learn(runner.allocations)
        again = WatchedRun(runner, trial.inputs, walking, SHARE_OF_THE_TIME * self._limits.replay_seconds)
        walks = walking.walks(again.ran_to_the_end)
        offsets = walking.walkers[walks[0].program].first_offsets if walks else {}
        centres = {at: index_at(catalogue.listed[at].view, offset) for at, offset in offsets.items()}
        chosen, needed = None, []
        if element:
            chosen = list(trial.plan.outputs).index(element[0]), element[1]
            centres[chosen[0]] = chosen[1]
            places = {one.name: at for at, one in enumerate(catalogue.listed) if one.role == "input"}
            needed = needed_for(self._problem, self._case, trial.inputs, *element, places)
        configs = (
            next((one.config for one in call[0].launches if one.config and not one.is_trial), "")
            for call in self._calls
        )
        return Inside(
            draw=trial.draw.name,
            configs=list(configs) if self._calls[1:] else [],
            config=config,
            is_right=trial.is_right,
            faults=trial.faults,
            ran_to_the_end=trial.run.ran_to_the_end,
            printed=trial.writers.all_printed,
            tensors=tensors_of(trial, centres, int(_SHARE_FOR_TENSORS * job.most_bytes)),
            writers=trial.writers.writers,
            launches=launches_of(trial, {walk.program.launch for walk in walks}),
            launch_count=len(trial.plan.launches),
            element=chosen,
            needed=needed,
            walks=walks,
        )
