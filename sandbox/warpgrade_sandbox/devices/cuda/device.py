"""A real GPU."""

import contextlib
from collections.abc import Callable, Iterator

import torch

from warpgrade_sandbox.devices.cuda import api
from warpgrade_sandbox.devices.cuda.launcher import Launcher
from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.devices.placement import ON_EVERY_DEVICE, Note, Placement
from warpgrade_sandbox.devices.work import BoundLaunch, Watch, Work
from warpgrade_sandbox.patching import patched
from warpgrade_sandbox.protocol.base import MIB
from warpgrade_sandbox.protocol.cards import Card

_CONTEXT_MIB = 700  # the limit counts the context too


class CudaDevice(Device):
    torch_device = "cuda"
    real_card: Card
    runs_binaries = True
    sees_every_fault = survives_a_fork = False

    def __init__(self) -> None:
        self.real_card = api.open_context()

    @property
    def generator(self) -> torch.Generator:
        return torch.cuda.default_generators[0]

    def prepare(self, work: Work) -> Callable[[Watch], None]:
        steps = [Launcher(step) if isinstance(step, BoundLaunch) else step.run for step in work]

        def start(watch: Watch) -> None:
            for step in steps:
                step()

        return start

    def finish(self) -> None:
        api.synchronize()

    @contextlib.contextmanager
    def as_cuda(self, card: Card, note: Note) -> Iterator[Placement]:
        with patched(ON_EVERY_DEVICE), Placement(note) as placement:
            yield placement

    def limit_memory(self, mib: int) -> None:
        allowed = max(mib - _CONTEXT_MIB, mib / 2) * MIB
        torch.cuda.set_per_process_memory_fraction(min(1.0, allowed / self.real_card.memory_bytes))

    def reserve_memory(self, nbytes: int) -> None:
        # Asking the driver waits on every neighbour's start and exit. torch keeps this block.
        torch.empty(nbytes, dtype=torch.uint8, device="cuda")
