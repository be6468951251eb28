"""The one seam between the simulator and a GPU. Nothing outside this room asks which of them it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager

import torch

from warpgrade_sandbox.devices.placement import Note, Placement
from warpgrade_sandbox.devices.work import Watch, Work
from warpgrade_sandbox.protocol.cards import Card


class Device(ABC):
    torch_device: str
    real_card: Card | None
    runs_binaries: bool  # and so gives times; otherwise it runs the IR
    sees_every_fault: bool  # exact bounds, races and the rest, with their lines
    survives_a_fork: bool

    def card(self, asked: Card) -> Card:
        return self.real_card or asked

    @property
    @abstractmethod
    def generator(self) -> torch.Generator: ...

    @abstractmethod
    def prepare(self, work: Work) -> Callable[[Watch], None]:
        """A function that starts this work, in order, as often as it is called."""

    @abstractmethod
    def finish(self) -> None:
        """Waits for all work. This, or starting it, raises a Fault where a kernel cannot go on."""

    def run(self, work: Work, watch: Watch | None = None) -> None:
        self.prepare(work)(watch or Watch())
        self.finish()

    @abstractmethod
    def as_cuda(self, card: Card, note: Note) -> AbstractContextManager[Placement]:
        """Within this, torch's "cuda" is this device."""

    @abstractmethod
    def limit_memory(self, mib: int) -> None:
        """Makes torch refuse at once what the supervisor would kill for a moment later."""

    @abstractmethod
    def reserve_memory(self, nbytes: int) -> None:
        """Takes it ahead of need, where asking later would be slow."""
