"""The files of a surveyed task's problem."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from warpgrade_sandbox.protocol.slots import Limits
from warpgrade_sandbox.protocol.survey import Survey, SurveyedCase
from warpgrade_sandbox.protocol.torch_operations import CLASSES

ANSWER = "ModelNew"
_EXACT = {"rtol": 1e-18, "atol": 1e-18}  # a tolerance cannot be 0
_SECONDS = 120  # an answer may be a plain loop, or have many configs to compile


def problem_files(title: str, task: str, survey: Survey, memory_mib: int) -> dict[str, str]:
    starter = re.sub(r"\bModel\b(?=\s*[(,:])", ANSWER, task)
    return {
        "problem.toml": "\n".join(_toml(title, survey, memory_mib)) + "\n",
        "problem.py": survey.code,
        "statement.md": _statement(task, survey),
        "starter.py": f"import triton\nimport triton.language as tl\n{starter.rstrip()}\n"
        if "__future__" not in task
        else starter,
    }


def _value(value: object) -> str:
    """As TOML writes it."""
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {_value(one)}" for key, one in value.items()) + " }"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def _toml(title: str, survey: Survey, memory_mib: int) -> Iterator[str]:
    example, tensors = survey.cases[0], survey.inputs | survey.outputs
    shapes = {name: _shape_of(name, survey.cases) for name in tensors}
    yield "format = 1"
    yield f"title = {_value(title)}"
    yield f"entry = {_value({'module': ANSWER, 'init': example.init})}"
    yield f"allow_torch = {_value(CLASSES)}"
    yield f"tolerance = {_value({'rtol': survey.tolerance, 'atol': survey.tolerance})}"
    yield "atol_scales = true"
    for table, declared in (("inputs", survey.inputs), ("outputs", survey.outputs)):
        yield f"\n[{table}]"
        for name, tensor in declared.items():
            keys = {"shape": shapes[name] or example.shapes[name], **tensor.model_dump(exclude_none=True)}
            is_exact = name in survey.outputs and "float" not in tensor.dtype
            yield f"{name} = {_value(keys | ({'tolerance': _EXACT} if is_exact else {}))}"
    if example.scalars:
        yield "\n[scalars]"
        yield from (f"{name} = {_value(value)}" for name, value in example.scalars.items())
    yield "\n[draws]"
    for draw, deviation in survey.draws.items():
        yield f"{draw}.description = {_value(_described(deviation))}"
    yield "\n[groups]"
    yield from (f"{group} = {{}}" for group in dict.fromkeys(map(_group_of, survey.cases)))
    yield "\n[limits]"
    yield from (f"{stage}_seconds = {_SECONDS}" for stage in ("capture", "replay"))
    # The same for every task, since problems with other limits cannot share warm sandboxes.
    if memory_mib > Limits().gpu_memory_mib:
        yield from (f"{key} = {memory_mib}" for key in ("memory_mib", "gpu_memory_mib"))
    for case in survey.cases:
        of_case = {
            "name": case.name,
            "group": _group_of(case),
            "shape": case.sizes,
            "shapes": {n: case.shapes[n] for n in tensors if shapes[n] is None and case is not example}
            or None,
            "scalars": case.scalars if case.scalars != example.scalars else None,
            "init": case.init if case.init != example.init else None,
            "timed": "only" if case.for_gpu else None,
        }
        yield "\n[[cases]]"
        yield from (f"{key} = {_value(value)}" for key, value in of_case.items() if value is not None)


def _shape_of(tensor: str, cases: Sequence[SurveyedCase]) -> list[int | str] | None:
    """In the dimensions, if each size is one of them or a number."""
    if len({len(case.shapes[tensor]) for case in cases}) > 1:
        return None
    known: dict[tuple[int, ...], int | str] = {
        tuple(case.sizes[name] for case in cases): name for name in cases[0].sizes
    }
    axes = list(zip(*(case.shapes[tensor] for case in cases), strict=True))
    known |= {sizes: sizes[0] for sizes in axes if len(set(sizes)) == 1}
    return [known[sizes] for sizes in axes] if known.keys() >= set(axes) else None


def _group_of(case: SurveyedCase) -> str:
    return "odd" if case.name == "odd" else "round"


def _described(deviation: float | None) -> str:
    if deviation is None:
        return "the task's own inputs"
    if deviation < 0:
        return "negative values"
    return "standard normal values" if deviation == 1 else f"normal values with a deviation of {deviation:g}"


def _statement(task: str, survey: Survey) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", task))])
    draws = "; ".join(map(_described, survey.draws.values()))
    cases = "".join(
        f"| `{case.name}`{', timed on a GPU' if case.for_gpu else ''} | "
        f"{', '.join(f'`{name}={size}`' for name, size in case.sizes.items())} |\n"
        for case in survey.cases
    )
    return (
        f"Write a module `{ANSWER}` that computes what this `Model` does, from the same arguments. It may use "
        "torch's layers, but a Triton kernel must have a part in the result.\n\n"
        f"{fence}python\n{task.rstrip()}\n{fence}\n\n"
        "The grader puts its own values into the weights that `Model` draws at random. It finds them by their "
        "names, or else by their shapes and order.\n\n"
        f"| Case | Sizes |\n|---|---|\n{cases}\n"
        f"Each case is tried on these inputs: {draws}. The tolerance is `rtol={survey.tolerance:g}`, and "
        f"`atol={survey.tolerance:g}` times the root mean square of the right result. Integers must be exact.\n"
    )
