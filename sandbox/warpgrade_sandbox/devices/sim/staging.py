"""Copies of many small allocations in one, so that a single access can reach them all."""

import ctypes
from collections.abc import Collection, Iterable

import numpy as np

from warpgrade_sandbox.devices.sim.values import Array
from warpgrade_sandbox.devices.work import Allocation

_ALIGNMENT = 256


class Staging:
    """`copied` get one copy each, and `private` one for each round."""

    def __init__(self, copied: Iterable[Allocation], private: Collection[Allocation], rounds: int) -> None:
        self._copied_starts: dict[Allocation, int] = {}
        self._private_starts: dict[Allocation, int] = {}  # within a round's share
        self._rounds, self._shares_start, self._share = rounds, 0, 0
        for allocation in copied:
            self._copied_starts[allocation] = self._shares_start
            self._shares_start += _padded(allocation)
        for allocation in private:
            self._private_starts[allocation] = self._share
            self._share += _padded(allocation)
        self.nbytes = self._shares_start + rounds * self._share

    def __contains__(self, allocation: Allocation) -> bool:
        return allocation in self._copied_starts or allocation in self._private_starts

    def start_of(self, allocation: Allocation, round_: int) -> int:
        if allocation in self._copied_starts:
            return self._copied_starts[allocation]
        return self._shares_start + round_ * self._share + self._private_starts[allocation]

    def filled(self) -> "Copies":
        copies = Copies(self, self._rounds, self._shares_start)
        copies.fetch([*self._copied_starts, *self._private_starts], 0)
        copies.shares[1:] = copies.shares[0]
        return copies


class Copies:
    def __init__(self, staging: Staging, rounds: int, shares_start: int) -> None:
        self._staging, self._memory = staging, np.zeros(staging.nbytes, np.uint8)
        self.allocation = Allocation(self._memory.ctypes.data, staging.nbytes)
        # A row for each round, of all its private copies.
        self.shares: Array = self._memory[shares_start:].reshape(
            rounds, (staging.nbytes - shares_start) // rounds
        )

    def fetch(self, allocations: Iterable[Allocation], round_: int) -> None:
        for original in allocations:
            ctypes.memmove(self._address(original, round_), original.address, original.nbytes)

    def put_back(self, allocations: Iterable[Allocation], round_: int) -> None:
        for original in allocations:
            ctypes.memmove(original.address, self._address(original, round_), original.nbytes)

    def _address(self, original: Allocation, round_: int) -> int:
        return self.allocation.address + self._staging.start_of(original, round_)


def _padded(allocation: Allocation) -> int:
    return -(-allocation.nbytes // _ALIGNMENT) * _ALIGNMENT
