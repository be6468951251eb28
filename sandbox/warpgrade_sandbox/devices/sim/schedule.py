"""Runs a device's work on the executor, with the result and the findings of running it in order."""

import functools
import itertools
from collections.abc import Callable, Iterator

from warpgrade_sandbox.devices.sim.batch import may_join
from warpgrade_sandbox.devices.sim.executor import Executor
from warpgrade_sandbox.devices.sim.rounds import MIN_ROUNDS, find_rounds, touched_by
from warpgrade_sandbox.devices.sim.speculation import MAX_ROUNDS, Speculation
from warpgrade_sandbox.devices.work import BoundLaunch, Watch, Work
from warpgrade_sandbox.kernels.program import Program


@functools.cache
def _executor_of(program: Program) -> Executor:
    return Executor(program.flow)


class Schedule:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._pieces = list(_pieces(work))

    def run(self, watch: Watch) -> None:
        if watch.wrap:  # it expects to see each launch by itself
            run_in_order(self._work, watch)
            return
        for steps, speculation in self._pieces:
            if not (speculation and speculation.succeeds(watch)):
                run_in_order(steps, watch)


def run_in_order(work: Work, watch: Watch) -> None:
    executor_of: Callable[[Program], Executor] = _executor_of
    if wrap := watch.wrap:
        executor_of = functools.cache(lambda program: Executor(program.flow, wrap))
    for step in work:
        if isinstance(step, BoundLaunch):
            executor_of(step.kernel.program).launch(step, watch)
        else:
            step.run()


def _pieces(work: Work) -> Iterator[tuple[Work, Speculation | None]]:
    if len(work) < MIN_ROUNDS or _has_aliases(work):
        yield work, None
        return
    for rounds in find_rounds(work, lambda launch: may_join(_executor_of(launch.kernel.program), launch)):
        for start in range(0, len(rounds), MAX_ROUNDS):
            some = rounds[start : start + MAX_ROUNDS]
            speculation = Speculation(some, _executor_of) if len(some) >= MIN_ROUNDS else None
            yield list(itertools.chain.from_iterable(some)), speculation


def _has_aliases(work: Work) -> bool:
    allocations = set(itertools.chain.from_iterable(map(touched_by, work)))
    extents = sorted((a.address, a.address + a.nbytes) for a in allocations if a.nbytes)
    return any(start < end for (_, end), (start, _) in itertools.pairwise(extents))
