"""Runs a device's work on the executor."""

import functools

from warpgrade_sandbox.devices.sim.executor import Executor
from warpgrade_sandbox.devices.work import BoundLaunch, Watch, Work
from warpgrade_sandbox.kernels.program import Program


@functools.cache
def _executor_of(program: Program) -> Executor:
    return Executor(program.flow)


def run_in_order(work: Work, watch: Watch) -> None:
    executor_of = _executor_of
    if wrap := watch.wrap:
        executor_of = functools.cache(lambda program: Executor(program.flow, wrap))
    for step in work:
        if isinstance(step, BoundLaunch):
            executor_of(step.kernel.program).launch(step, watch)
        else:
            step.run()
