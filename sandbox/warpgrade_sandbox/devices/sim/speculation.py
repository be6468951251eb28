"""Runs many rounds side by side, each step of all of them before the next, and undoes that if it shows.

It cannot show if no round touches an element that another writes. Scratch memory that all rounds use
is given to each as a private copy. A first pass finds what each round leaves there, and a second starts
each round with what the one before left: if they leave the same again, that was the run in order.
"""

import ctypes
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from warpgrade_sandbox.devices.sim.barriers import warn
from warpgrade_sandbox.devices.sim.batch import Batch, Interference, RoundHistory, Traffic
from warpgrade_sandbox.devices.sim.executor import Executor
from warpgrade_sandbox.devices.sim.marks import Granules
from warpgrade_sandbox.devices.sim.staging import Copies, Staging
from warpgrade_sandbox.devices.work import Allocation, BoundLaunch, BoundTorchStep, Watch, Work
from warpgrade_sandbox.kernels.program import Program
from warpgrade_sandbox.protocol.base import KIB, MIB

MAX_ROUNDS = 512
_MAX_STAGED_BYTES = 32 * MIB
_SAVED_BYTES_A_STEP = 256 * KIB  # copying more would cost what running together saves

# Each with its round. Torch's steps cannot be looked into, so they run one by one.
_TorchSteps = list[tuple[int, BoundTorchStep]]


class Speculation:
    def __init__(self, rounds: Sequence[Work], executor_of: Callable[[Program], Executor]) -> None:
        self._rounds = len(rounds)
        self._phases = list(_phases(rounds, executor_of))
        self._batches = [phase for phase in self._phases if isinstance(phase, Batch)]
        self._written: set[Allocation] = set()
        self._by_launches: set[Allocation] = set()
        self._by_torch: set[Allocation] = set()
        self._unlocated: set[Allocation] = set()  # torch touches it, and does not say where
        self._varying: set[Allocation] = set()  # not the same for each launch of some batch
        rounds_of: dict[Allocation, set[int]] = defaultdict(set)
        phases_of: dict[Allocation, set[int]] = defaultdict(set)
        for number, phase in enumerate(self._phases):
            for round_, allocation in self._survey(phase):
                rounds_of[allocation].add(round_)
                phases_of[allocation].add(number)
        self._shared = {allocation for allocation in self._written if len(rounds_of[allocation]) > 1}
        # Torch's steps keep their order within a phase. Across phases, it must be known what they touch.
        self._shared -= {a for a in self._by_torch - self._by_launches if len(phases_of[a]) == 1}
        self._private = self._shared & (self._unlocated | (self._by_torch & self._varying))
        saved_bytes = sum(allocation.nbytes for allocation in self._written - self._varying)
        self._is_hopeless = not self._batches or saved_bytes > _SAVED_BYTES_A_STEP * sum(map(len, rounds))

    def _survey(self, phase: Batch | _TorchSteps) -> Iterator[tuple[int, Allocation]]:
        if isinstance(phase, Batch):
            for position, allocations in phase.allocations.items():
                if position in phase.executor.flow.effects.writes:
                    self._written.update(allocations)
                self._by_launches.update(allocations)
                if len(set(allocations)) > 1:
                    self._varying.update(allocations)
                yield from zip(phase.rounds, allocations, strict=True)
        else:
            for round_, step in phase:
                self._written |= step.writes
                self._by_torch |= (touched := step.reads | step.writes)
                self._unlocated |= touched.difference(step.extents)
                yield from ((round_, allocation) for allocation in touched)

    def succeeds(self, watch: Watch) -> bool:
        """If not, nothing has changed. Whatever is wrong with the work is left for a run in order to find."""
        while not self._is_hopeless:
            staging = Staging(self._varying - self._private, self._private, self._rounds)
            if staging.nbytes > _MAX_STAGED_BYTES:
                break
            saved = [
                (allocation, ctypes.string_at(allocation.address, allocation.nbytes))
                for allocation in self._written
                if allocation not in staging or allocation in self._by_torch
            ]
            undo = functools.partial(_restore, saved)
            try:
                if self._settles(staging, undo, watch):
                    return True
                self._is_hopeless = True
            except Interference as interference:
                self._is_hopeless = interference.allocation not in self._shared - self._private
                self._private.add(interference.allocation)
            except RuntimeError:  # a Fault, or torch's refusal
                self._is_hopeless = True
            undo()
        return False

    def _settles(self, staging: Staging, undo: Callable[[], None], watch: Watch) -> bool:
        copies = staging.filled()
        if self._private:
            self._run_phases(staging, copies, Watch())
            undo()
            left, copies = copies.shares, staging.filled()
            copies.shares[1:] = left[:-1]
        assumed = copies.shares[1:].copy()
        traffic = self._run_phases(staging, copies, seen := Watch())
        if seen.races or (copies.shares[:-1] != assumed).any():
            return False
        copies.put_back(filter(staging.__contains__, self._written), self._rounds - 1)
        for counts in traffic:
            counts.commit()
        for warning in seen.warnings:
            warn(watch, warning)
        return True

    def _run_phases(self, staging: Staging, copies: Copies, watch: Watch) -> list[Traffic]:
        width = min(batch.executor.flow.effects.narrowest_bytes for batch in self._batches)
        lanes = sum(batch.lanes for batch in self._batches)
        watched = self._shared - self._private
        if watched & self._varying:
            watched.add(copies.allocation)

        @functools.cache
        def history_of(memory: Allocation) -> RoundHistory | None:
            return RoundHistory(Granules.over(memory.nbytes, width, lanes)) if memory in watched else None

        traffic = []
        for phase in self._phases:
            if isinstance(phase, Batch):
                traffic += phase.run(staging, copies, history_of, watch)
                continue
            for round_, step in phase:
                for memory, extent in step.extents.items():
                    if memory in watched and (history := history_of(memory)):
                        history.keep_apart(memory, extent, round_, memory in step.writes)
                copies.put_back(
                    (a for a in (step.reads | step.writes) & self._written if a in staging), round_
                )
                step.run()
                copies.fetch(filter(staging.__contains__, step.writes), round_)
        return traffic


def _phases(
    rounds: Sequence[Work], executor_of: Callable[[Program], Executor]
) -> Iterator[Batch | _TorchSteps]:
    columns = zip(*rounds, strict=True)
    for is_torch, neighbours in itertools.groupby(
        columns, lambda steps: isinstance(steps[0], BoundTorchStep)
    ):
        if is_torch:
            yield [
                (round_, step) for round_, steps in enumerate(zip(*neighbours, strict=True)) for step in steps
            ]
            continue
        for column in neighbours:
            alike: dict[tuple[Program, object], dict[int, BoundLaunch]] = defaultdict(dict)
            for round_, launch in enumerate(column):
                alike[launch.kernel.program, launch.grid][round_] = launch
            yield from (Batch(executor_of(program), launches) for (program, _), launches in alike.items())


def _restore(saved: Sequence[tuple[Allocation, bytes]]) -> None:
    for allocation, contents in saved:
        ctypes.memmove(allocation.address, contents, len(contents))
