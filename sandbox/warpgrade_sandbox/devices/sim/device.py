"""The device that needs no GPU: tensors on the CPU, and the executor."""

import contextlib
import functools
from collections.abc import Callable, Iterator

import torch

from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.devices.placement import Note, Placement, note_timing
from warpgrade_sandbox.devices.sim import virtual_cuda
from warpgrade_sandbox.devices.sim.schedule import run_in_order
from warpgrade_sandbox.devices.sim.virtual_placement import VirtualPlacement
from warpgrade_sandbox.devices.work import Watch, Work
from warpgrade_sandbox.protocol.cards import Card


class SimDevice(Device):
    torch_device = "cpu"
    real_card = None
    runs_binaries = False
    sees_every_fault = survives_a_fork = True

    @property
    def generator(self) -> torch.Generator:
        return torch.default_generator

    def prepare(self, work: Work) -> Callable[[Watch], None]:
        return functools.partial(run_in_order, work)

    def finish(self) -> None:
        pass

    @contextlib.contextmanager
    def as_cuda(self, card: Card, note: Note) -> Iterator[Placement]:
        with VirtualPlacement(note) as placement:
            virtual_cuda.install(card, placement, functools.partial(note_timing, note))
            yield placement

    def limit_memory(self, mib: int) -> None:
        pass

    def reserve_memory(self, nbytes: int) -> None:
        pass
