"""Chooses what must watch each allocation of a launch. Most need nothing, or little."""

from collections import defaultdict

import numpy as np

from warpgrade_sandbox.devices.sim import barriers
from warpgrade_sandbox.devices.sim.frame import Run
from warpgrade_sandbox.devices.sim.marks import Granules, Marks, OrderedMarks
from warpgrade_sandbox.devices.sim.memory import Check
from warpgrade_sandbox.devices.sim.ordering import Ordering
from warpgrade_sandbox.devices.sim.races import History
from warpgrade_sandbox.devices.sim.signals import NO_ARGUMENT, Signals, reached_by
from warpgrade_sandbox.devices.work import Allocation
from warpgrade_sandbox.kernels.ir.dataflow import ATOMICS, READS, WRITES, DataFlow

_UPDATES = (*ATOMICS, "tt.descriptor_reduce")


class Checks:
    def __init__(self, flow: DataFlow, signals: Signals, widest_tensor: int) -> None:
        self._effects, self._signals, self._widest = flow.effects, signals, widest_tensor
        self._parameters = len(flow.module.parameters.types)
        # Positions of arguments.
        self._loaded: set[int] = set()
        self._stored: set[int] = set()
        self._updated: set[int] = set()
        for op in flow.module.walk():
            if op.name in (*READS, *WRITES) and op not in signals.polls:
                kind = (
                    self._updated
                    if op.name in _UPDATES
                    else self._loaded
                    if op.name in READS
                    else self._stored
                )
                kind.update(reached_by(flow, op))
        self._read_backs = barriers.read_backs(flow)

    def attach(self, run: Run, awaited: Check | None = None) -> None:
        """`awaited` is added for the memory that a waiting loop reads."""
        positions: dict[Allocation, set[int]] = defaultdict(set)
        for position, binding in run.bindings.items():
            # What is no argument is reached from an integer, which is taken to lead into every argument.
            alike = [position] if position < self._parameters else range(NO_ARGUMENT, self._parameters)
            positions[binding.address.allocation].update(alike)
        ordering = Ordering(run.programs) if self._signals.carriers and run.programs > 1 else None
        checks: dict[Allocation, list[Check]] = {}
        for allocation, through in positions.items():
            if through & self._signals.written:
                checks[allocation] = self._for_written(run, allocation, through, ordering)
                if awaited and through & self._signals.awaited:
                    checks[allocation].append(awaited)
        for binding in run.bindings.values():
            binding.checks += checks.get(binding.address.allocation, ())

    def _for_written(
        self, run: Run, allocation: Allocation, through: set[int], ordering: Ordering | None
    ) -> list[Check]:
        granules = Granules.over(
            allocation.nbytes, self._effects.narrowest_bytes, run.programs * self._widest
        )

        def marks(is_needed: object) -> Marks | OrderedMarks | None:
            return (
                None if not is_needed else OrderedMarks(granules, ordering) if ordering else Marks(granules)
            )

        checks: list[Check] = []
        if run.grid != (1, 1, 1):
            loaded, stored = through & self._loaded, through & self._stored
            signalled = ordering if through & self._signals.carriers else None
            updates = marks(through & self._updated and (loaded or (stored and not signalled)))
            checks.append(History(granules, self._signals, marks(loaded), marks(stored), updates, signalled))
        if run.programs <= barriers.MAX_PROGRAMS and any(through.issuperset(p) for p in self._read_backs):
            run.barriers = np.zeros(run.programs, np.int64)
            checks.append(barriers.LaneHistory(granules, self._signals))
        return checks
