"""Whether the tables of problem.toml agree with each other. Each fault is a sentence that quotes its subject."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from warpgrade.problems.sizes import evaluate, evaluate_all, names_in
from warpgrade.problems.tensors import INDEX, MAX_LIST, TensorSpec

if TYPE_CHECKING:
    from warpgrade.problems.spec import CaseSpec, ProblemSpec

_MOST_SIZES = 200_000
_MOST_PROGRAMS = (2**31 - 1, 65_535, 65_535)


def disagreements(spec: "ProblemSpec") -> list[str]:
    if _sizes_to_evaluate(spec) > _MOST_SIZES:
        return [f"the cases and tensors together have more than {_MOST_SIZES:,} sizes, which is the limit"]
    faults = [*_of_names(spec), *_of_roles(spec), *_of_launch(spec)]
    faults += (fault for case in spec.cases for fault in _of_case(spec, case))
    return faults or list(dict.fromkeys(fault for case in spec.cases for fault in _of_values(spec, case)))


def _sizes_to_evaluate(spec: "ProblemSpec") -> int:
    """At most, counting each end of each range."""
    of_tensors = sum((MAX_LIST if one.count else 1) * max(1, len(one.shape)) for one in spec.tensors.values())
    launch = spec.entry.launch
    of_launch = len(launch.arguments) + len(launch.constants) if launch else 0
    return sum(
        (1 + 2 * sum(isinstance(size, tuple) for size in case.shape.values()))
        * (of_tensors + of_launch + len(case.shape) + len(spec.scalars))
        for case in spec.cases
    )


def _unknown(sizes: Iterable[object], known: Container[str]) -> list[str]:
    used = dict.fromkeys(name for size in sizes if isinstance(size, str) for name in names_in(size))
    return [name for name in used if name not in known]


def _of_names(spec: "ProblemSpec") -> Iterator[str]:
    example = spec.cases[0]
    if example.optional or example.timed == "only" or example.hidden:
        yield "the first case is the example, which cannot be optional or only timed, nor hidden"
    names = Counter([*spec.tensors, *spec.scalars, *example.shape])
    yield from (f"the name {name!r} is used twice" for name, count in names.items() if count > 1)
    cases = Counter(case.name for case in spec.cases)
    yield from (f"two cases are named {name!r}" for name, count in cases.items() if count > 1)
    for name, tensor in spec.tensors.items():
        of_cases = [size for c in spec.cases for size in (*c.strides.get(name, ()), *c.shapes.get(name, ()))]
        known = example.shape if tensor.count is None else {*example.shape, INDEX}
        unknown = _unknown([*tensor.shape, *(tensor.strides or ()), *of_cases], known)
        for word in unknown + _unknown([tensor.count], example.shape):
            yield f"the tensor {name!r} uses {word!r}, which the cases do not give"
    for word in _unknown([spec.flops], example.shape):
        yield f"flops uses {word}, which the cases do not give"
    yield from (f"{code!r} is both a rule and a mistake" for code in spec.rules.keys() & spec.mistakes)
    if spec.profile and {*spec.profile.shape, *spec.profile.sweep} != example.shape.keys():
        yield "the profile has other dimensions than the example"
    for name, group in spec.groups.items():
        for output in (output for output in group.outputs or () if output not in spec.outputs):
            yield f"the group {name!r} checks the unknown output {output!r}"


def _of_roles(spec: "ProblemSpec") -> Iterator[str]:
    entry = spec.entry
    for name in spec.inputs.keys() & spec.outputs.keys():
        given, wanted = spec.inputs[name], spec.outputs[name]
        if any(getattr(given, key) != getattr(wanted, key) for key in TensorSpec.model_fields):
            yield f"the tensor {name!r} is changed in place, so its input and output must be declared alike"
        if given.upstream or wanted.saved or wanted.gradient_of:
            yield f"the tensor {name!r} is changed in place, so it can be neither a gradient nor saved"
    for name, given in spec.inputs.items():
        if given.weight and not entry.module:
            yield f"the tensor {name!r} is a weight, and the entry has no `module`"
        if given.weight and (given.upstream or given.count or given.strides):
            yield f"the tensor {name!r} is a weight, so it cannot have `upstream`, `count` or `strides`"
    for name, wanted in spec.outputs.items():
        if wanted.saved and (not entry.autograd or entry.returns or entry.module or wanted.gradient_of):
            yield f"the tensor {name!r} is saved, which only an `autograd` entry's forward can do"
        if wanted.gradient_of is None:
            continue
        source = spec.inputs.get(wanted.gradient_of)
        if source is None or source.upstream or "float" not in source.dtype:
            yield f"the tensor {name!r} is the gradient of {wanted.gradient_of!r}, which is no input of floats"
        elif (source.shape, source.dtype, source.count) != (wanted.shape, wanted.dtype, wanted.count):
            yield f"the tensor {name!r} must have the shape and dtype of {wanted.gradient_of!r}"
    has_gradients = any(wanted.gradient_of for wanted in spec.outputs.values())
    if has_gradients != any(given.upstream for given in spec.inputs.values()):
        yield "outputs with `gradient_of` and an input with `upstream = true` need each other"
    if spec.allow_torch_in_backward is not None and not has_gradients:
        yield "allow_torch_in_backward needs an output with `gradient_of`"
    if entry.function == "run" or entry.launch:
        kind = "`run`" if entry.function == "run" else "`launch`"
        yield from (
            f"the tensor {n!r} is a list, which {kind} cannot take"
            for n, t in spec.tensors.items()
            if t.count
        )


def _of_launch(spec: "ProblemSpec") -> Iterator[str]:
    if not (launch := spec.entry.launch):
        return
    dimensions = spec.cases[0].shape
    sizes = [one for one in launch.arguments if one not in spec.tensors and one not in spec.scalars]
    constants = [one for one in launch.constants.values() if one not in spec.scalars]
    for word in _unknown([*launch.grid, *sizes], [*dimensions, *launch.constants]) + _unknown(
        constants, dimensions
    ):
        yield f"the entry launches with {word}, which is no tensor, scalar, dimension or constant"
    yield from (f"the entry launches without {name}" for name in spec.tensors if name not in launch.arguments)


def _of_case(spec: "ProblemSpec", case: "CaseSpec") -> Iterator[str]:
    subject = f"the case {case.name!r}"
    if case.shape.keys() != spec.cases[0].shape.keys():
        yield f"{subject} has other dimensions than the example"
    if any(isinstance(size, tuple) and size[0] > size[1] for size in case.shape.values()):
        yield f"{subject} has an empty range"
    if case.group not in spec.groups:
        yield f"{subject} is in the unknown group {case.group!r}"
    yield from (f"{subject} sets the unknown scalar {name!r}" for name in case.scalars.keys() - spec.scalars)
    for what, names in (("strides", case.strides), ("a shape", case.shapes), ("a dtype", case.dtypes)):
        yield from (
            f"{subject} gives {what} to the unknown tensor {n!r}" for n in names if n not in spec.tensors
        )
    for name, tensor in spec.tensors.items():
        strides = case.strides.get(name, tensor.strides)
        if strides is not None and len(strides) != len(case.shapes.get(name, tensor.shape)):
            yield f"{subject} must give {name!r} one stride for each dimension"
    if (case.dtype or case.dtypes) and spec.entry.function == "run":
        yield f"{subject} sets a dtype, which `run` is never told"
    if case.init is not None and not spec.entry.module:
        yield f"{subject} has `init`, and the entry has no `module`"
    if case.upstream and not any(given.upstream for given in spec.inputs.values()):
        yield f"{subject} has `upstream`, and no input is an upstream gradient"
    if case.speed_weight and not case.timed:
        yield f"{subject} has `speed_weight`, and is not timed"


def _corners(case: "CaseSpec") -> list[dict[str, int]]:
    """All dimensions at one end of their ranges, and each alone at its other end."""
    ends = {name: (size, size) if isinstance(size, int) else size for name, size in case.shape.items()}
    low, high = ({name: pair[end] for name, pair in ends.items()} for end in (0, 1))
    ranged = [name for name in ends if low[name] != high[name]]
    return [low, *(one | {n: other[n]} for one, other in ((low, high), (high, low)) for n in ranged)] + [
        high
    ] * bool(ranged)


def _of_values(spec: "ProblemSpec", case: "CaseSpec") -> Iterator[str]:
    for dimensions in _corners(case):
        for name, tensor in spec.tensors.items():
            if tensor.count and not 1 <= evaluate(tensor.count, dimensions) <= MAX_LIST:
                yield f"the case {case.name!r} has dimensions at which the list {name!r} has not 1 to {MAX_LIST} tensors"
            sizes = (*case.shapes.get(name, tensor.shape), *(case.strides.get(name, tensor.strides) or ()))
            if any(_is_empty(sizes, known) for known in tensor.elements(name, dimensions).values()):
                yield f"the case {case.name!r} has dimensions at which a size or stride of {name!r} is below 1"
        if launch := spec.entry.launch:
            grid = launch.prescribed(dimensions, spec.scalars | case.scalars, spec.tensors).grid
            if not all(1 <= size <= most for size, most in zip(grid, _MOST_PROGRAMS, strict=True)):
                yield f"the case {case.name!r} has dimensions at which the launch's grid is empty or too large"


def _is_empty(sizes: Iterable[int | str], dimensions: Mapping[str, int]) -> bool:
    return min(evaluate_all(sizes, dimensions), default=1) < 1
