"""The schema of problem.toml."""

import difflib
import math
import random
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from warpgrade.problems.sizes import Size
from warpgrade_sandbox.protocol.base import Scalar
from warpgrade_sandbox.protocol.slots import Limits
from warpgrade_sandbox.protocol.task import Case, Draw, DType, Layout, dense_strides
from warpgrade_sandbox.protocol.torch_operations import ALLOWABLE, CLASSES

Identifier = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=60)]
Label = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]*$", max_length=60)]
# A number, a dimension's name, or a product such as "2*M*N".
Extent = PositiveInt | Annotated[str, Field(pattern=r"^\w+( ?\* ?\w+)*$")]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


def _factors(extent: int | str) -> list[str]:
    return str(extent).replace(" ", "").split("*")


def _evaluate(extents: Iterable[int | str], sizes: dict[str, int]) -> tuple[int, ...]:
    return tuple(
        math.prod(int(sizes.get(factor, factor)) for factor in _factors(extent)) for extent in extents
    )


def _check_allowable(name: str) -> str:
    if name not in ALLOWABLE:
        close = difflib.get_close_matches(name[:60], ALLOWABLE, 1)
        guess = f"; did you mean {close[0]!r}?" if close else ""
        raise ValueError(
            f"{name[:60]!r} is neither a class ({', '.join(CLASSES)}) nor an operation that the grader can repeat{guess}"
        )
    return name


class EntrySpec(_Table):
    function: Literal["run", "solve"]
    kernel: Identifier
    adapter: str | None = None


class TensorSpec(_Table):
    shape: Annotated[list[Extent], Field(max_length=8)]
    dtype: DType = "float32"
    strides: list[Extent] | None = None

    @model_validator(mode="after")
    def _has_a_stride_per_dimension(self) -> Self:
        if self.strides is not None and len(self.strides) != len(self.shape):
            raise ValueError("shape and strides differ in length")
        return self

    def layout(self, sizes: dict[str, int], in_this_case: list[Extent] | None = None) -> Layout:
        shape, given = _evaluate(self.shape, sizes), in_this_case or self.strides
        strides = _evaluate(given, sizes) if given else dense_strides(shape)
        return Layout(dtype=self.dtype, shape=shape, strides=strides)


class Tolerance(_Table):
    rtol: PositiveFloat
    atol: PositiveFloat


class DrawSpec(_Table):
    description: str
    code: str | None = None
    rtol: PositiveFloat | None = None
    atol: PositiveFloat | None = None


class GroupSpec(_Table):
    weight: float = Field(1, ge=0)


class CaseSpec(_Table):
    name: Label
    group: Label
    shape: dict[Identifier, PositiveInt | tuple[PositiveInt, PositiveInt]]
    scalars: dict[Identifier, Scalar] = {}
    strides: dict[Identifier, list[Extent]] = {}
    timed: bool | Literal["only"] = False
    optional: bool = False
    hidden: bool = False
    speed_weight: PositiveFloat | None = None


class RuleSpec(_Table):
    level: Literal["required", "advice"]
    hint: str


class MistakeSpec(_Table):
    message: str
    hint: str
    beyond_example: bool = False


class ProfileSpec(_Table):
    shape: dict[Identifier, PositiveInt] = {}
    sweep: Annotated[dict[Identifier, list[PositiveInt]], Field(min_length=1, max_length=1)]
    reference: str = "the reference"
    alternatives: dict[Label, str] = {}


class ProblemSpec(_Table):
    format: Literal[1]
    title: str
    order: int = 1000  # lists show the lowest first
    entry: EntrySpec
    inputs: Annotated[dict[Identifier, TensorSpec], Field(min_length=1)]
    outputs: Annotated[dict[Identifier, TensorSpec], Field(min_length=1)]
    scalars: dict[Identifier, Scalar] = {}
    tolerance: Tolerance
    draws: Annotated[dict[Label, DrawSpec], Field(min_length=1)]
    groups: dict[Label, GroupSpec]
    cases: Annotated[list[CaseSpec], Field(min_length=1)]
    rules: dict[Label, RuleSpec] = {}
    mistakes: dict[Label, MistakeSpec] = {}
    profile: ProfileSpec | None = None
    limits: Limits = Limits()
    requires_gpu: bool = False
    flops: Size | None = None
    allow_torch: list[Annotated[str, AfterValidator(_check_allowable)]] = ["fill"]
    later_calls: Literal["advice", "required"] = "advice"

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        if faults := list(self._faults()):
            raise ValueError("; ".join(faults))
        return self

    def _faults(self) -> Iterable[str]:
        example = self.cases[0]
        if example.optional or example.timed == "only":
            yield "the first case is the example, which cannot be optional or only timed"
        names = Counter([*self.inputs, *self.outputs, *self.scalars, *example.shape])
        yield from (f"the name {name!r} is used twice" for name, count in names.items() if count > 1)
        cases = Counter(case.name for case in self.cases)
        yield from (f"two cases are named {name!r}" for name, count in cases.items() if count > 1)
        for name, tensor in (self.inputs | self.outputs).items():
            of_cases = (extent for case in self.cases for extent in case.strides.get(name, ()))
            extents = (*tensor.shape, *(tensor.strides or ()), *of_cases)
            for factor in (f for extent in extents for f in _factors(extent)):
                if factor not in example.shape and not (factor.isdecimal() and int(factor)):
                    yield f"the tensor {name!r} uses {factor!r}, which the cases do not give"
        yield from (f"{code!r} is both a rule and a mistake" for code in self.rules.keys() & self.mistakes)
        if self.profile and {*self.profile.shape, *self.profile.sweep} != example.shape.keys():
            yield "the profile has other dimensions than the example"
        for case in self.cases:
            if case.shape.keys() != example.shape.keys():
                yield f"the case {case.name!r} has other dimensions than the example"
            if any(isinstance(size, tuple) and size[0] > size[1] for size in case.shape.values()):
                yield f"the case {case.name!r} has an empty range"
            if case.group not in self.groups:
                yield f"the case {case.name!r} is in the unknown group {case.group!r}"
            yield from (
                f"the case {case.name!r} sets the unknown scalar {s!r}"
                for s in case.scalars.keys() - self.scalars
            )
            for name, strides in case.strides.items():
                if (strided := (self.inputs | self.outputs).get(name)) is None:
                    yield f"the case {case.name!r} gives strides to the unknown tensor {name!r}"
                elif len(strides) != len(strided.shape):
                    yield f"the case {case.name!r} must give {name!r} one stride for each dimension"

    def for_mode(self, mode: str) -> Self:
        """The problem with the cases of this mode."""
        cases = self.cases if mode == "full" else self.cases[:1]
        if mode == "profile" and self.profile:
            ((name, sizes),) = self.profile.sweep.items()
            shapes = {f"profile-{size}": {**self.profile.shape, name: size} for size in sizes}
            cases = cases + [
                CaseSpec.model_validate(
                    {"name": label, "group": cases[0].group, "shape": shape, "timed": "only"}
                )
                for label, shape in shapes.items()
            ]
        return self.model_copy(update={"cases": cases})

    def case(self, spec: CaseSpec, seed: int) -> Case:
        # Seeding with text hashes it, so a shape tells the student's code nothing of the inputs' seeds.
        rng = random.Random(f"{seed}/{spec.name}")
        ranges = {name: spec.shape[name] for name in self.cases[0].shape}
        sizes = {name: size if isinstance(size, int) else rng.randint(*size) for name, size in ranges.items()}
        return Case(
            name=spec.name,
            shape=sizes,
            scalars=self.scalars | spec.scalars,
            inputs={name: t.layout(sizes, spec.strides.get(name)) for name, t in self.inputs.items()},
            outputs={name: t.layout(sizes, spec.strides.get(name)) for name, t in self.outputs.items()},
            timed=bool(spec.timed),
            optional=spec.optional,
        )

    def replay_draws(self) -> list[Draw]:
        return [
            Draw(
                name=name,
                description=draw.description,
                rtol=draw.rtol or self.tolerance.rtol,
                atol=draw.atol or self.tolerance.atol,
            )
            for name, draw in self.draws.items()
        ]
