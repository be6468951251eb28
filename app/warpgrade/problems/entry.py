"""The `entry` table of problem.toml: how a student's code is called."""

from collections.abc import Collection, Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, StrictFloat, StrictInt, model_validator

from warpgrade.problems.sizes import Size, evaluate, evaluate_all
from warpgrade.problems.tables import Identifier, Table
from warpgrade_sandbox.protocol.base import Scalar
from warpgrade_sandbox.protocol.contract import Contract, EntryKind, EntryName, PrescribedLaunch

Arguments = Annotated[str, Field(max_length=2000)]  # as Python writes them
_Value = StrictBool | StrictInt | StrictFloat | Size


class LaunchSpec(Table):
    grid: Annotated[list[Size], Field(min_length=1, max_length=3)]
    arguments: Annotated[list[_Value], Field(min_length=1, max_length=64)]
    constants: dict[Identifier, _Value] = {}

    def prescribed(
        self, dimensions: Mapping[str, int], scalars: Mapping[str, Scalar], tensors: Collection[str]
    ) -> PrescribedLaunch:
        def value_of(one: Scalar | str, known: Mapping[str, int]) -> Scalar:
            if not isinstance(one, str):
                return one
            return scalars[one] if one in scalars else evaluate(one, known)

        constants = {name: value_of(one, dimensions) for name, one in self.constants.items()}
        known = {**{name: int(value) for name, value in constants.items()}, **dimensions}
        x, y, z, *_ = *evaluate_all(self.grid, known), 1, 1
        arguments = [one if one in tensors else value_of(one, known) for one in self.arguments]
        return PrescribedLaunch(grid=(x, y, z), arguments=arguments, constants=constants)


class EntrySpec(Table):
    function: Literal["run", "solve"] | None = None
    returns: Identifier | None = None
    autograd: Identifier | None = None
    module: Identifier | None = None
    init: Arguments = ""
    launch: LaunchSpec | None = None
    kernel: Identifier | Annotated[list[Identifier], Field(max_length=16)] = []
    adapter: str | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.launch and len(self.kernels) != 1:
            raise ValueError("`launch` needs one `kernel`")
        if not self.entries:
            raise ValueError("needs one of the keys function, returns, autograd, module and launch")
        if self.function == "run" and self.entries[1:]:
            raise ValueError("`run` makes its own tensors, so it cannot stand beside another entry")
        if self.init and not self.module:
            raise ValueError("`init` needs a `module`")
        return self

    @property
    def kernels(self) -> list[str]:
        return [self.kernel] if isinstance(self.kernel, str) else list(dict.fromkeys(self.kernel))

    @property
    def entries(self) -> list[EntryName]:
        names: dict[EntryKind, str | None] = {
            "returns": self.returns,
            "autograd": self.autograd,
            "module": self.module,
            self.function or "solve": self.function,
            "launch": self.kernels[0] if self.launch else None,
        }
        return [EntryName(kind=kind, name=name) for kind, name in names.items() if name]

    @property
    def names(self) -> list[str]:
        """A file must define one of these at its top level."""
        return [entry.name for entry in self.entries]

    @property
    def contract(self) -> Contract:
        return Contract(entries=self.entries, kernels=self.kernels)
