"""Finds programs of one launch, and lanes of one store, whose result depends on which runs first.

A race is noted and the launch goes on, since a later access out of bounds is the better finding.
"""

from dataclasses import dataclass

import numpy as np

from warpgrade_sandbox.devices.sim.frame import Run
from warpgrade_sandbox.devices.sim.marks import Granules, Marks, OrderedMarks
from warpgrade_sandbox.devices.sim.memory import Access, Check
from warpgrade_sandbox.devices.sim.ordering import Ordering
from warpgrade_sandbox.devices.sim.signals import Signals
from warpgrade_sandbox.devices.sim.values import Array
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.ir.model import Operation

_DIFFERENT = "writes {}, and another writes a different value there"


@dataclass
class History(Check):
    """The loads, stores and atomics of one allocation. Each kind is kept if another may clash with it."""

    granules: Granules
    signals: Signals
    loads: Marks | OrderedMarks | None
    stores: Marks | OrderedMarks | None
    updates: Marks | OrderedMarks | None
    # Given if the allocation carries signals. A store to it may then free a lock, or raise a flag.
    ordering: Ordering | None

    def before_load(self, op: Operation, run: Run, access: Access) -> None:
        if op in self.signals.polls:
            self._signal(access, op in self.signals.acquiring, releases=False)
            return
        access = self.granules.of(access)
        for marks in (self.stores, self.updates):
            if marks:
                self._report(op, run, access, marks.clashes(access), "reads {}, which another writes")
        if self.loads:
            self.loads.add(access)

    def before_store(self, op: Operation, run: Run, access: Access, bits: Array) -> None:
        granules = self.granules.of(access)
        if access.width > granules.width:
            bits = np.ascontiguousarray(bits)[..., None].view(f"i{granules.width}")
        memory = access.binding.address.allocation.as_bits(granules.width)
        for marks, clash in (
            (self.stores, _DIFFERENT),
            (None if self.ordering else self.updates, "writes {}, which another updates atomically"),
            (self.loads, "writes {}, which another reads"),
        ):
            if marks and (shared := marks.clashes(granules)) is not None:
                self._report(op, run, granules, shared & (granules.read(memory) != bits), clash)
        if self.stores:
            self.stores.add(granules)
        self._signal(access, acquires=False, releases=True)

    def after_update(self, op: Operation, run: Run, access: Access, before: Array, after: Array) -> None:
        """Atomics may meet each other, but not another program's plain load or store."""
        # An atomic that was asked for its result, and changed nothing, only looked.
        changed: Array = before != after
        writes = changed if op in self.signals.atomics else True
        granules = self.granules.of(access if writes is True else access.only(changed))
        if self.updates and granules.programs.size:
            self.updates.add(granules)
        self._signal(access, op in self.signals.acquiring, op in self.signals.releasing and writes)
        for marks, clash in (
            (self.loads, "updates {}, which another reads"),
            (None if self.ordering else self.stores, "updates {}, which another overwrites"),
        ):
            if marks and granules.programs.size:
                self._report(op, run, granules, marks.clashes(granules), clash)

    def _signal(self, access: Access, acquires: bool, releases: Array | bool) -> None:
        if self.ordering:
            self.ordering.signal(access.addresses(), access.programs, acquires, releases)

    def _report(self, op: Operation, run: Run, access: Access, clashing: Array | None, what: str) -> None:
        if clashing is None or run.watch.races or not clashing.any():
            return
        if self.signals.carriers:
            what += ", and no lock or flag keeps them apart"
            if self.signals.has_weak_atomics:
                what += ' (an atomic with sem="relaxed" or scope="cta" does not)'
        _note(op, run, access, int(np.argmax(clashing)), "Programs of one launch race", what)


def after_store(op: Operation, run: Run, access: Access, bits: Array) -> None:
    """Notes lanes of this very store that put different values at one address."""
    if access.window is not None or bits.size == 1 or run.watch.races:
        return
    lost = access.read(access.binding.address.allocation.as_bits(access.width)) != bits
    if lost.any():
        loser, elements = int(np.argmax(lost)), access.elements()
        rivals = (elements == elements.flat[loser]) & (bits != bits.flat[loser])
        if (np.broadcast_to(access.programs, rivals.shape)[rivals] == access.program_of(loser)).any():
            what = "writes different values to {}, and any of them may be the one that stays"
            _note(op, run, access, loser, "Lanes of one store race", what)
        else:
            _note(op, run, access, loser, "Programs of one launch race", _DIFFERENT)


def _note(op: Operation, run: Run, access: Access, lane: int, headline: str, what: str) -> None:
    element = access.name_element(int(access.elements().flat[lane]))
    message = f"{headline}: {run.describe(access.program_of(lane))} {what.format(element)}."
    run.watch.races.append(Fault("race", message, op.line))
