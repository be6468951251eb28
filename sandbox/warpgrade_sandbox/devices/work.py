"""What a device is given to run, on memory that it can reach."""

import ctypes
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np
import torch
from numpy.typing import NDArray

from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.compiler import Binary
from warpgrade_sandbox.kernels.ir.model import Operation
from warpgrade_sandbox.kernels.program import Program
from warpgrade_sandbox.protocol.base import Remark, Scalar
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.kernels import KernelOptions


@dataclass(eq=False)
class Allocation:
    """Memory whose bounds a kernel must keep. Whoever makes one keeps that memory alive."""

    address: int
    nbytes: int
    # Counted by the executor.
    loaded_bytes: int = 0
    stored_bytes: int = 0
    lane_bytes: int = 0  # what its loads would have read with no masks
    _views: dict[int, NDArray[Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, storage: torch.UntypedStorage) -> Self:
        return cls(storage.data_ptr(), storage.nbytes())

    @functools.cached_property
    def data(self) -> NDArray[np.uint8]:
        """Its bytes, if it lies in the host's memory."""
        return np.asarray((ctypes.c_uint8 * self.nbytes).from_address(self.address))

    def as_bits(self, width: int) -> NDArray[Any]:
        if width not in self._views:
            self._views[width] = self.data[: self.nbytes // width * width].view(f"i{width}")
        return self._views[width]


@dataclass(frozen=True)
class Address:
    allocation: Allocation
    offset: int  # in bytes

    def __int__(self) -> int:
        return self.allocation.address + self.offset


class Runnable(Protocol):
    """A kernel. Asking for its binary may wait for the compiler."""

    @property
    def program(self) -> Program: ...
    @property
    def binary(self) -> Binary: ...
    @property
    def options(self) -> KernelOptions: ...
    @property
    def card(self) -> Card: ...


@dataclass(frozen=True)
class BoundLaunch:
    kernel: Runnable
    grid: tuple[int, int, int]
    arguments: Sequence[Address | Scalar]
    # Beside its arguments' allocations: where a pointer that the kernel makes from an integer may lead.
    reachable: Sequence[Allocation] = ()
    fence: range = range(0)  # the addresses to which a fenced binary can write


@dataclass(frozen=True)
class BoundTorchStep:
    run: Callable[[], object]
    reads: frozenset[Allocation]
    writes: frozenset[Allocation]
    # The bytes that it may touch, where known, so that steps on other rows of a tensor can pass it.
    extents: Mapping[Allocation, range] = field(default_factory=dict)


Work = Sequence[BoundLaunch | BoundTorchStep]


@dataclass
class Watch:
    """A look inside one run of some work. Only the executor has anything to show."""

    wrap: Callable[[Operation, Any], Any] | None = None  # around each of the executor's steps
    write: Callable[[str], object] | None = None  # hears `tl.device_print`
    # These let the run go on, since a later access out of bounds is the better finding.
    races: list[Fault] = field(default_factory=list)
    warnings: list[Remark] = field(default_factory=list)
