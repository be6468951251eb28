"""The schema of problem.toml."""

import difflib
import random
from collections.abc import Mapping
from typing import Annotated, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from warpgrade.problems.agreement import disagreements
from warpgrade.problems.entry import Arguments, EntrySpec
from warpgrade.problems.sizes import Size, evaluate_all
from warpgrade.problems.tables import Identifier, Label, Table, ToleranceSpec
from warpgrade.problems.tensors import Arrangement, InputSpec, OutputSpec, Shape, TensorSpec, arranged_strides
from warpgrade_sandbox.protocol.base import Scalar
from warpgrade_sandbox.protocol.contract import Roles
from warpgrade_sandbox.protocol.lists import declared_name
from warpgrade_sandbox.protocol.slots import Limits
from warpgrade_sandbox.protocol.task import Case, Draw, DType, Layout, Tolerance
from warpgrade_sandbox.protocol.torch_operations import ALLOWABLE, CLASSES


def _check_allowable(name: str) -> str:
    if name not in ALLOWABLE:
        close = difflib.get_close_matches(name[:60], ALLOWABLE, 1)
        guess = f"; did you mean {close[0]!r}?" if close else ""
        raise ValueError(
            f"{name[:60]!r} is neither a class ({', '.join(CLASSES)}) nor an operation that the grader can repeat{guess}"
        )
    return name


Allowed = list[Annotated[str, AfterValidator(_check_allowable)]]


class DrawSpec(Table):
    description: str
    code: str | None = None
    rtol: PositiveFloat | None = None
    atol: PositiveFloat | None = None


class GroupSpec(Table):
    weight: float = Field(1, ge=0)
    outputs: Annotated[list[Identifier], Field(min_length=1)] | None = None


class CaseSpec(Table):
    name: Label
    group: Label
    shape: dict[Identifier, PositiveInt | tuple[PositiveInt, PositiveInt]]
    scalars: dict[Identifier, Scalar] = {}
    strides: dict[Identifier, list[Size]] = {}
    shapes: dict[Identifier, Shape] = {}
    dtype: DType | None = None
    dtypes: dict[Identifier, DType] = {}
    tolerance: ToleranceSpec | None = None
    upstream: Arrangement | None = None
    init: Arguments | None = None
    timed: bool | Literal["only"] = False
    optional: bool = False
    hidden: bool = False
    speed_weight: PositiveFloat | None = None


class RuleSpec(Table):
    level: Literal["required", "advice"]
    hint: str


class MistakeSpec(Table):
    message: str
    hint: str
    beyond_example: bool = False


class ProfileSpec(Table):
    shape: dict[Identifier, PositiveInt] = {}
    sweep: Annotated[dict[Identifier, list[PositiveInt]], Field(min_length=1, max_length=1)]
    reference: str = "the reference"
    alternatives: dict[Label, str] = {}


class ProblemSpec(Table):
    format: Literal[1]
    title: str
    order: int = 1000  # lists show the lowest first
    entry: EntrySpec
    inputs: Annotated[dict[Identifier, InputSpec], Field(min_length=1)]
    outputs: Annotated[dict[Identifier, OutputSpec], Field(min_length=1)]
    scalars: dict[Identifier, Scalar] = {}
    tolerance: ToleranceSpec
    atol_scales: bool = False
    draws: Annotated[dict[Label, DrawSpec], Field(min_length=1)]
    groups: dict[Label, GroupSpec]
    cases: Annotated[list[CaseSpec], Field(min_length=1)]
    rules: dict[Label, RuleSpec] = {}
    mistakes: dict[Label, MistakeSpec] = {}
    profile: ProfileSpec | None = None
    limits: Limits = Limits()
    requires_gpu: bool = False
    flops: Size | None = None
    allow_torch: Allowed = ["fill"]
    allow_torch_in_backward: Allowed | None = None
    later_calls: Literal["advice", "required"] = "advice"

    @field_validator("cases")
    @classmethod
    def _with_other_upstreams(cls, cases: list[CaseSpec], info: ValidationInfo) -> list[CaseSpec]:
        """Unless the author has chosen, a backward also meets the gradients that real models hand it."""
        upstream = {name for name, given in info.data.get("inputs", {}).items() if given.upstream}
        if not upstream or any(case.upstream or upstream & case.strides.keys() for case in cases):
            return cases
        groups, outputs = info.data.get("groups", {}), info.data.get("outputs", {})
        gradients = {name for name, wanted in outputs.items() if wanted.gradient_of}
        first_of_each: dict[frozenset[str], CaseSpec] = {}
        for case in cases:
            checked = frozenset(
                gradients.intersection(getattr(groups.get(case.group), "outputs", None) or outputs)
            )
            if checked and case.timed != "only" and not (case.optional or case.hidden):
                first_of_each.setdefault(checked, case)
        return cases + [
            case.model_copy(
                update={"name": f"{case.name}-{how}", "upstream": how, "timed": False, "speed_weight": None}
            )
            for case in first_of_each.values()
            for how in get_args(Arrangement)[1:]
        ]

    @model_validator(mode="after")
    def _tables_agree(self) -> Self:
        if faults := disagreements(self):
            raise ValueError("; ".join(faults))
        return self

    @property
    def tensors(self) -> dict[str, TensorSpec]:
        return {**self.inputs, **self.outputs}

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
        scalars, launch = self.scalars | spec.scalars, self.entry.launch
        inputs, outputs = self._layouts(self.inputs, spec, sizes), self._layouts(self.outputs, spec, sizes)
        checked = self.groups[spec.group].outputs or self.outputs
        own = {
            name: self._loosest(self.outputs[declared_name(name)].tolerance, spec.tolerance)
            for name in outputs
        }
        traits = [*filter(None, [spec.dtype]), *(f"{name} in {dtype}" for name, dtype in spec.dtypes.items())]
        passed = (
            name for name, given in self.inputs.items() if not (given.weight or given.upstream or given.count)
        )
        traits += (f"{name} of the shape {inputs[name].shape}" for name in passed if name in spec.shapes)
        if spec.upstream not in (None, "contiguous"):
            traits.append(f"with a {spec.upstream} upstream gradient")
        return Case(
            name=spec.name,
            shape=sizes,
            scalars=scalars,
            inputs=inputs,
            outputs=outputs,
            timed=bool(spec.timed),
            optional=spec.optional,
            unchecked=[name for name in outputs if declared_name(name) not in checked],
            tolerances={name: tolerance for name, tolerance in own.items() if tolerance},
            roles=self._roles(list(inputs), list(outputs)),
            init=self.entry.init if spec.init is None else spec.init,
            launch=launch.prescribed(sizes, scalars, self.tensors) if launch else None,
            traits=traits,
        )

    def _layouts(
        self, tensors: Mapping[str, TensorSpec], case: CaseSpec, dimensions: dict[str, int]
    ) -> dict[str, Layout]:
        layouts = {}
        for name, tensor in tensors.items():
            source = getattr(tensor, "gradient_of", None) or name
            dtype = (
                case.dtypes.get(source) or (case.dtype if "float" in tensor.dtype else None) or tensor.dtype
            )
            arrangement = (case.upstream if getattr(tensor, "upstream", False) else None) or "contiguous"
            given = case.strides.get(name) or tensor.strides
            for element, known in tensor.elements(name, dimensions).items():
                shape = evaluate_all(case.shapes.get(source, tensor.shape), known)
                strides = evaluate_all(given, known) if given else arranged_strides(shape, arrangement)
                layouts[element] = Layout(dtype=dtype, shape=shape, strides=strides)
        return layouts

    def _roles(self, input_elements: list[str], output_elements: list[str]) -> Roles:
        inputs = {name: self.inputs[declared_name(name)] for name in input_elements}
        outputs = {name: self.outputs[declared_name(name)] for name in output_elements}
        return Roles(
            weights={name: given.weight for name, given in inputs.items() if given.weight},
            upstream=[name for name, given in inputs.items() if given.upstream],
            saved=[name for name, wanted in outputs.items() if wanted.saved],
            gradients={
                name: wanted.gradient_of + name.removeprefix(declared_name(name))
                for name, wanted in outputs.items()
                if wanted.gradient_of
            },
        )

    def replay_draws(self) -> list[Draw]:
        return [
            Draw(
                name=name,
                description=draw.description,
                rtol=draw.rtol or self.tolerance.rtol,
                atol=draw.atol or self.tolerance.atol,
                is_scaled=self.atol_scales,
                has_own_tolerance=bool(draw.rtol or draw.atol),
            )
            for name, draw in self.draws.items()
        ]

    def _loosest(self, *tolerances: ToleranceSpec | None) -> Tolerance | None:
        if given := list(filter(None, tolerances)):
            rtol, atol = max(one.rtol for one in given), max(one.atol for one in given)
            return Tolerance(rtol=rtol, atol=atol, is_scaled=self.atol_scales)
        return None
