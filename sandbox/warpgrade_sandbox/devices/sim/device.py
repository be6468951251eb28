"""The device that needs no GPU: tensors on the CPU, and the executor."""

import contextlib
from collections.abc import Callable, Iterator

import torch

from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.devices.placement import ON_EVERY_DEVICE, Note, Placement
from warpgrade_sandbox.devices.sim.schedule import Schedule
from warpgrade_sandbox.devices.sim.virtual import cuda
from warpgrade_sandbox.devices.sim.virtual.placement import VirtualPlacement
from warpgrade_sandbox.devices.work import Watch, Work
from warpgrade_sandbox.patching import patched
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
        return Schedule(work).run

    def finish(self) -> None:
        pass

    @contextlib.contextmanager
    def as_cuda(self, card: Card, note: Note) -> Iterator[Placement]:
        placement = VirtualPlacement(note)
        with patched([*ON_EVERY_DEVICE, *cuda.patches(card, placement)]), placement:
            yield placement

    def limit_memory(self, mib: int) -> None:
        pass

    def reserve_memory(self, nbytes: int) -> None:
        pass
