"""The case at which the debugger runs: a visible one of the problem's, or one that a student makes from it."""

import dataclasses
import math
from collections.abc import Collection, Mapping

from pydantic import ValidationError

from warpgrade.debug_run import MAX_OWN_ELEMENTS, DebugRequest, OwnTensor
from warpgrade.errors import UsageError
from warpgrade.problems.agreement import disagreements
from warpgrade.problems.folder import Problem
from warpgrade.problems.hidden import visible_part
from warpgrade.problems.spec import CaseSpec, ProblemSpec
from warpgrade_sandbox.protocol.base import MIB, Scalar
from warpgrade_sandbox.protocol.task import Case

MAX_OWN_BYTES = 16 * MIB
_OWN_LIMIT = f"a shape of your own may take {MAX_OWN_BYTES // MIB} MiB"


def _require(names: Collection[str], known: Collection[str], noun: str) -> None:
    if unknown := [name for name in names if name not in known]:
        has = f"It has {', '.join(known)}." if known else "It has none."
        raise UsageError(f"This problem has no {noun} {unknown[0]!r}. {has}")


def at_one_case(problem: Problem, request: DebugRequest, seed: int) -> tuple[Problem, Case]:
    """The problem with that case alone. Nothing here, not even a refusal, depends on a hidden case."""
    spec = visible_part(problem).spec
    cases = {case.name: case for case in spec.cases}
    _require([request.case] if request.case else [], cases, "case")
    _require([request.draw] if request.draw else [], spec.draws, "kind of input")
    _require(request.shape, spec.cases[0].shape, "dimension")
    _require(request.scalars, spec.scalars, "scalar")
    base = cases[request.case] if request.case else spec.cases[0]
    given = spec.case(base, seed)
    shape = given.shape | _dimensions_of(request.tensors, spec, base) | request.shape
    scalars = {name: _as(given.scalars[name], name, value) for name, value in request.scalars.items()}
    changes = {
        "shape": shape,
        "scalars": base.scalars | scalars,
        "timed": False,
        "optional": False,
        "speed_weight": None,
    }
    alone = spec.model_copy(update={"cases": [base.model_copy(update=changes)]})
    if faults := disagreements(alone):
        raise UsageError(
            f"That shape cannot be used: {faults[0].replace(f'the case {base.name!r}', 'it', 1)}."
        )
    try:
        case = alone.case(alone.cases[0], seed)
    except ValidationError:  # a size beyond any tensor's
        raise UsageError(f"At that shape the tensors are huge, and {_OWN_LIMIT}.") from None
    if (nbytes := _bytes_of(case)) > MAX_OWN_BYTES and shape != given.shape:
        raise UsageError(f"At that shape the tensors take {math.ceil(nbytes / MIB):,} MiB, and {_OWN_LIMIT}.")
    _check_tensors(request.tensors, case)
    own = {name: tensor.values for name, tensor in request.tensors.items()}
    return dataclasses.replace(problem, spec=alone), case.model_copy(update={"own_inputs": own})


def _bytes_of(case: Case) -> int:
    return sum(max(one.nbytes, one.end_bytes) for one in (case.inputs | case.outputs).values())


def _dimensions_of(tensors: Mapping[str, OwnTensor], spec: ProblemSpec, base: CaseSpec) -> dict[str, int]:
    """Those that are a tensor's size as they stand. Where two tensors disagree, the first counts."""
    found: dict[str, int] = {}
    for name, tensor in tensors.items():
        declared = base.shapes.get(name, spec.inputs[name].shape if name in spec.inputs else [])
        for size, given in (
            zip(declared, tensor.shape, strict=True) if len(declared) == len(tensor.shape) else ()
        ):
            if isinstance(size, str) and size in base.shape and given:
                found.setdefault(size, given)
    return found


def _as(default: Scalar, name: str, value: Scalar) -> Scalar:
    """In the type that the problem gives it, since that chooses the kernel's signature."""
    if isinstance(default, float) and not isinstance(value, bool):
        return float(value)
    if isinstance(default, bool) and value in (0, 1):
        return bool(value)
    if type(value) is not type(default):
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[type(default)]
        raise UsageError(f"{name} must be {wanted}.")
    return value


def _check_tensors(tensors: Mapping[str, OwnTensor], case: Case) -> None:
    _require(tensors, case.inputs, "input")
    if sum(len(tensor.values) for tensor in tensors.values()) > MAX_OWN_ELEMENTS:
        raise UsageError(f"Tensors of your own may have {MAX_OWN_ELEMENTS:,} elements in all.")
    for name, tensor in tensors.items():
        layout = case.inputs[name]
        if tuple(tensor.shape) != layout.shape or len(tensor.values) != layout.elements:
            sizes = ", ".join(f"{dimension}={size}" for dimension, size in case.shape.items())
            raise UsageError(
                f"At {sizes}, {name} must have the shape {list(layout.shape)}, and yours has {tensor.shape}."
            )
        if "float" not in layout.dtype and not all(value.is_integer() for value in tensor.values):
            raise UsageError(f"{name} is of {layout.dtype}, so its values must be whole numbers.")
