"""Takes turns among programs that wait for each other, and names a deadlock.

A lap of a loop that leaves its variables and the memory that such loops read as it found them would
repeat for ever. Its programs are set aside until that memory changes.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from warpgrade_sandbox.devices.sim.frame import Frame, Run
from warpgrade_sandbox.devices.sim.memory import Access, Check
from warpgrade_sandbox.devices.sim.signals import Signals
from warpgrade_sandbox.devices.sim.stepping import Cohort, Place, Stepper
from warpgrade_sandbox.devices.sim.values import Array, Value
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.ir.model import Block, Operation

MAX_IN_STEP = 64  # all of them try a lock again each time that one has had it
_LAPS_IN_A_TURN = 256
# Each is more than any GPU holds at once, in its registers or at all.
_MAX_WAITING_LANES, _MAX_WAITING_PROGRAMS = 1 << 24, 1 << 16
_MULTIPROCESSORS = 256


class Fingerprint(Check):
    """A hash of the memory that it watches, kept up by each write."""

    value = 0

    def before_store(self, op: Operation, run: Run, access: Access, bits: Array) -> None:
        _, distinct = np.unique(access.elements(), return_index=True)
        before = access.read(access.binding.address.allocation.as_bits(access.width))
        self._change(*(array.reshape(-1)[distinct] for array in (access.addresses(), before, bits)))

    def after_update(self, op: Operation, run: Run, access: Access, before: Array, after: Array) -> None:
        self._change(access.addresses().reshape(-1), before.reshape(-1), after.reshape(-1))

    def _change(self, addresses: Array, before: Array, after: Array) -> None:
        weights = addresses * 0x1E37_79B9_7F4A_7C15
        weights = (weights ^ weights >> 29) * 0x3F58_476D_1CE4_E5B9
        weights = weights ^ weights >> 32 | 1
        self.value = (self.value + int(weights @ (after.astype(np.int64) - before))) % (1 << 64)


@dataclass(frozen=True, slots=True)
class _Waiter:
    frame: Frame
    place: Place
    stuck_at: int | None  # the fingerprint, unless its turn was merely over


class Turns:
    """One launch of a kernel that may wait."""

    def __init__(self, stepper: Stepper, signals: Signals, widest_tensor: int) -> None:
        self.memory = Fingerprint()
        self._stepper = stepper
        self._variables = {loop.regions[0][0]: variables for loop, variables in signals.waits.items()}
        self._room = max(_MULTIPROCESSORS, min(_MAX_WAITING_PROGRAMS, _MAX_WAITING_LANES // widest_tensor))
        self._waiters: list[_Waiter] = []
        self._waiting_programs = 0

    def finish(self, fresh: Iterator[Cohort]) -> None:
        while True:
            while self._waiting_programs <= self._room and (cohort := next(fresh, None)):
                self._give_turn(cohort)
            if not self._waiters:
                return
            if all(waiter.stuck_at == self.memory.value for waiter in self._waiters):
                raise self._deadlock()
            # To and fro, so that a chain of waits is undone in one pass whichever way it points.
            waiters, self._waiters = self._waiters[::-1], []
            for waiter in waiters:
                if waiter.stuck_at == self.memory.value:
                    self._waiters.append(waiter)
                else:
                    self._waiting_programs -= len(waiter.frame.programs)
                    self._give_turn((waiter.frame, waiter.place))

    def _give_turn(self, cohort: Cohort) -> None:
        ready = [cohort]
        while ready:  # those who left a loop come last, and so run first
            ready += self._run_until_parted(*ready.pop())

    def _run_until_parted(self, frame: Frame, place: Place) -> list[Cohort]:
        last_laps: dict[Block, object] = {}
        laps = 0
        while True:
            if place.index == 0 and place.block in self._variables:
                variables = [_contents(frame[number]) for number in self._variables[place.block]]
                lap = place.outer, self.memory.value, variables
                is_stuck = last_laps.get(place.block) == lap
                if is_stuck or laps == _LAPS_IN_A_TURN:
                    self._waiters.append(_Waiter(frame, place, self.memory.value if is_stuck else None))
                    self._waiting_programs += len(frame.programs)
                    return []
                last_laps[place.block], laps = lap, laps + 1
            cohorts = self._stepper.advance(frame, place)
            if len(cohorts) != 1:
                return cohorts
            frame, place = cohorts[0]

    def _deadlock(self) -> Fault:
        first = min(self._waiters, key=lambda waiter: int(waiter.frame.programs[0]))
        assert first.place.outer
        if self._waiting_programs > self._room:
            why = "so do more programs than a GPU can hold at once, and the rest can never start"
        else:
            why = "every other program has ended or is waiting too, so what it waits for never comes"
        program = first.frame.run.describe(int(first.frame.programs[0]))
        message = f"The kernel is in a deadlock: {program} spins in this loop, and {why}."
        return Fault("deadlock", message, first.place.outer.operation.line)


def _contents(value: Value) -> list[bytes]:
    return [array.tobytes() for array in ((value,) if isinstance(value, np.ndarray) else value.parts)]
