"""Launches of one kernel on one grid, each from another round, run as if they were one launch."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from warpgrade_sandbox.devices.sim.executor import Executor
from warpgrade_sandbox.devices.sim.frame import Run
from warpgrade_sandbox.devices.sim.marks import Granules, Marks
from warpgrade_sandbox.devices.sim.memory import Access, Binding, Check
from warpgrade_sandbox.devices.sim.staging import Copies, Staging
from warpgrade_sandbox.devices.sim.values import Array, Pointers, Value, from_python, take_programs
from warpgrade_sandbox.devices.work import Address, Allocation, BoundLaunch, Watch
from warpgrade_sandbox.kernels.ir.model import Operation


class Interference(Exception):
    """Launches that were run together would not have done the same in order."""

    def __init__(self, allocation: Allocation) -> None:
        self.allocation = allocation


def may_join(executor: Executor, launch: BoundLaunch) -> bool:
    """Whether it is small, and cannot tell where its memory lies or when it runs."""
    return 0 < 2 * math.prod(launch.grid) <= executor.chunk and executor.is_self_contained


class RoundHistory:
    """Which round has read and written each granule of some memory."""

    def __init__(self, granules: Granules) -> None:
        self._granules, self._reads, self._writes = granules, Marks(granules), Marks(granules)

    def meets_another(self, by_round: Access, is_write: bool) -> bool:
        access = self._granules.of(by_round)
        (self._writes if is_write else self._reads).add(access)
        clashes = self._writes.clashes(access), self._reads.clashes(access) if is_write else None
        return any(lanes is not None and lanes.any() for lanes in clashes)

    def keep_apart(self, memory: Allocation, extent: range, round_: int, is_write: bool) -> None:
        width = self._granules.width
        first, end = extent.start // width, min(-(-extent.stop // width), self._granules.count)
        if first < end:
            binding, window = Binding("", Address(memory, 0)), (first, (1, end - first), (0, 1))
            if self.meets_another(Access(binding, width, None, np.array([[round_]]), None, window), is_write):
                raise Interference(memory)


@dataclass
class _Guard(Check):
    """Keeps each launch within its own copy, and away from what other rounds touch."""

    rounds: Array  # by launch, as are the bounds
    programs_each: int
    bounds: tuple[Array, Array] | None
    history: RoundHistory | None

    def before_load(self, op: Operation, run: Run, access: Access) -> None:
        self._check(access, is_write=False)

    def before_store(self, op: Operation, run: Run, access: Access, bits: Array) -> None:
        self._check(access, is_write=True)

    def after_update(self, op: Operation, run: Run, access: Access, before: Array, after: Array) -> None:
        self._check(access, is_write=True)

    def _check(self, access: Access, is_write: bool) -> None:
        launches = access.programs // self.programs_each
        if self.bounds:
            first, (starts, ends) = access.elements() * access.width, self.bounds
            if ((first < starts[launches]) | (first + access.width > ends[launches])).any():
                raise Interference(access.binding.address.allocation)
        if self.history and self.history.meets_another(
            replace(access, programs=self.rounds[launches]), is_write
        ):
            raise Interference(access.binding.address.allocation)


class Traffic:
    """The counts of one pointer argument, by launch, held back until the run is known to be good."""

    def __init__(self, allocations: Sequence[Allocation], programs_each: int) -> None:
        self._allocations, self._programs_each = allocations, programs_each
        self._counts: dict[str, Array] = defaultdict(lambda: np.zeros(len(allocations), np.int64))

    def add(self, counter: str, programs: Array, nbytes: int) -> None:
        shares = np.bincount(programs.reshape(-1) // self._programs_each, minlength=len(self._allocations))
        self._counts[counter] += shares * (nbytes // programs.size)

    def commit(self) -> None:
        for counter, counts in self._counts.items():
            for allocation, nbytes in zip(self._allocations, counts.tolist(), strict=True):
                setattr(allocation, counter, getattr(allocation, counter) + nbytes)


class Batch:
    def __init__(self, executor: Executor, by_round: Mapping[int, BoundLaunch]) -> None:
        self.executor, self.rounds = executor, list(by_round)
        self._first = by_round[self.rounds[0]]
        self._programs_each = math.prod(self._first.grid)
        self.lanes = len(by_round) * self._programs_each * executor.widest_tensor
        # By the argument's position, and then by launch.
        self.allocations: dict[int, list[Allocation]] = {}
        self._numbers: list[Array] = []  # a pointer's offsets, or a scalar's values
        types = executor.flow.module.parameters.types
        for position, column in enumerate(
            zip(*(launch.arguments for launch in by_round.values()), strict=True)
        ):
            if isinstance(column[0], Address):
                self.allocations[position] = [address.allocation for address in column]
                self._numbers.append(np.array([address.offset for address in column]))
            else:
                self._numbers.append(from_python(cast(Sequence[float], column), types[position].element))

    def run(
        self,
        staging: Staging,
        copies: Copies,
        history_of: Callable[[Allocation], RoundHistory | None],
        watch: Watch,
    ) -> list[Traffic]:
        each, names, rounds = (
            self._programs_each,
            self.executor.flow.module.parameters.names,
            np.array(self.rounds),
        )
        values: list[Value] = list(map(_uniform_if_alike, self._numbers))
        bindings, traffic = {}, []
        for position, allocations in self.allocations.items():
            memory, offsets, bounds = allocations[0], values[position], None
            if memory in staging:
                starts = np.array(list(map(staging.start_of, allocations, self.rounds)))
                bounds = starts, starts + [allocation.nbytes for allocation in allocations]
                memory, offsets = copies.allocation, offsets + starts
            values[position] = Pointers(np.array([position]), offsets, np.zeros(1, np.int64))
            traffic.append(Traffic(allocations, each))
            guard = _Guard(rounds, each, bounds, history_of(memory))
            bindings[position] = Binding(names[position], Address(memory, 0), traffic[-1].add, [guard])
        self.executor.run(
            Run(self._first, watch, bindings, each * len(rounds)),
            lambda programs: [take_programs(value, programs // each) for value in values],
            self.executor.chunk // each * each,  # a launch stays in step, and so its atomics in their order
        )
        return traffic


def _uniform_if_alike(numbers: Array) -> Array:
    return numbers[:1] if numbers.tobytes() == numbers[:1].tobytes() * len(numbers) else numbers
