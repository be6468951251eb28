"""What a problem asks a file to define."""

from typing import Literal, Self

from warpgrade_sandbox.protocol.base import Message, Scalar

EntryKind = Literal["run", "returns", "autograd", "module", "solve", "launch"]
OTHER_KERNELS = ""  # stands for all that the problem does not name


class EntryName(Message):
    kind: EntryKind
    name: str

    @property
    def call(self) -> str:
        """For messages."""
        forms = {"autograd": "{}.apply()", "module": "{}", "launch": "the launch of {}"}
        return forms.get(self.kind, "{}()").format(self.name)


class Contract(Message):
    entries: list[EntryName]  # the first that the file defines is called
    kernels: list[str]

    @property
    def call(self) -> str:
        return "your code" if self.entries[1:] else self.entries[0].call

    @property
    def subject(self) -> str:
        """The call, to start a sentence with."""
        return "Your code" if self.entries[1:] or self.has_only("launch") else self.call

    def has_only(self, *kinds: EntryKind) -> bool:
        return all(entry.kind in kinds for entry in self.entries)

    @property
    def required_kernels(self) -> list[str]:
        """Each must have a part in the result of some case."""
        return self.kernels or [OTHER_KERNELS]

    def counts_as(self, kernel: str) -> str:
        return kernel if kernel in self.kernels else OTHER_KERNELS

    def requires(self, kernel: str) -> bool:
        return self.counts_as(kernel) in self.required_kernels

    @property
    def kernel_in_words(self) -> str:
        return f"`{self.kernels[0]}`" if len(self.kernels) == 1 else "a Triton kernel"

    def for_the_reference(self) -> Self:
        """A reference may always be a `solve`."""
        solve = EntryName(kind="solve", name="solve")
        own = [entry for entry in self.entries if entry.kind not in ("run", "solve")]
        return self.model_copy(update={"entries": sorted([*own, solve], key=lambda e: _RANK.get(e.kind, 0))})


_RANK: dict[EntryKind, int] = {"solve": 1, "launch": 2}


class Roles(Message):
    """The tensors that are more than plain arguments and results, by name."""

    weights: dict[str, str] = {}  # inputs, each with its path in the module
    upstream: list[str] = []  # inputs: the gradients of the results, in order
    saved: list[str] = []  # outputs that the forward keeps for the backward
    gradients: dict[str, str] = {}  # outputs, each with its input


class PrescribedLaunch(Message):
    grid: tuple[int, int, int]
    arguments: list[str | Scalar]  # a string names a tensor
    constants: dict[str, Scalar]
