"""The arithmetic of atomics: lanes that meet at one element take their turns in order."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from warpgrade_sandbox.devices.sim.arithmetic import ELEMENTWISE, rounding_to
from warpgrade_sandbox.devices.sim.values import Array, from_bits, to_bits
from warpgrade_sandbox.kernels.ir.model import Operation

# In the order of the numbers of tt.atomic_rmw's operations.
_KINDS = dict(enumerate("andi ori xori addi addf maxsi minsi maxui minui exchange".split(), start=1))  # noqa: SIM905
_CONTESTS = 2  # one for the lane that takes a lock, and one for all that then find it taken
LONG_STRETCH = 128  # on average; shorter ones are quicker to sort


class Atomic:
    def __init__(self, op: Operation) -> None:
        self._element = op.type.element
        self._kind = "swap" if op.name == "tt.atomic_cas" else _KINDS[op.integer("atomic_rmw_op")]
        own: dict[str, Callable[..., Array]] = {"swap": self._swap, "exchange": lambda old, new: new}
        self._update = rounding_to(self._element, own.get(self._kind) or ELEMENTWISE[f"arith.{self._kind}"])

    def _swap(self, old: Array, expected: Array, new: Array) -> Array:
        return np.where(to_bits(old, self._element) == to_bits(expected, self._element), new, old)

    def _updated(self, bits: Array, values: Sequence[Array]) -> Array:
        return to_bits(self._update(from_bits(bits, self._element), *values), self._element)

    def apply(
        self, memory: Array, elements: Array, values: Sequence[Array], may_meet: bool
    ) -> tuple[Array, Array]:
        """Gives the bits that each lane found, and those that it left. All arrays are flat."""
        before = memory[elements]
        if not may_meet or len(elements) == 1:
            after = memory[elements] = self._updated(before, values)
            return before, after
        # Lanes whose elements rise do not meet, so each such stretch, a tile as a rule, goes at once.
        falls = np.flatnonzero(elements[1:] <= elements[:-1]) + 1
        if len(falls) * LONG_STRETCH < len(elements):
            after = np.empty_like(before)
            for stretch in itertools.starmap(slice, itertools.pairwise([0, *falls.tolist(), None])):
                found = before[stretch] = memory[places := elements[stretch]]
                memory[places] = after[stretch] = self._updated(found, [array[stretch] for array in values])
            return before, after
        lanes = np.argsort(elements, kind="stable")
        if self._kind == "addi" and self._element != "i1":
            sums = np.cumsum(added := values[0][lanes], dtype=before.dtype) - added
            before[lanes] += sums - sums[_first_in_line(elements[lanes])]
            np.add.at(memory, elements, values[0])
            return before, before + values[0]
        after = np.empty_like(before)
        for _ in range(0 if self._kind == "addf" else _CONTESTS):
            # Up to the first lane that changes an element, all find the same there.
            found = before[lanes] = memory[places := elements[lanes]]
            left = after[lanes] = self._updated(found, [array[lanes] for array in values])
            earlier = np.cumsum(changes := found != left) - changes
            is_served = earlier == earlier[_first_in_line(places)]
            memory[places[is_served & changes]] = left[is_served & changes]
            if not len(lanes := lanes[~is_served]):
                return before, after
        place_in_line = np.arange(len(lanes)) - _first_in_line(elements[lanes])
        by_turn = lanes[np.argsort(place_in_line, kind="stable")]
        for turn in np.split(by_turn, np.cumsum(np.bincount(place_in_line))[:-1]):
            found = before[turn] = memory[places := elements[turn]]
            memory[places] = after[turn] = self._updated(found, [array[turn] for array in values])
        return before, after


def _first_in_line(sorted_elements: Array) -> Array:
    return np.searchsorted(sorted_elements, sorted_elements)
