"""The smallest case that fails as the headline says, with the lines that reproduce it at home."""

import re

from warpgrade.grading.reporting.judgement import Judgement
from warpgrade.problems.spec import ProblemSpec
from warpgrade.report import Failure
from warpgrade_sandbox.protocol.task import Case, dense_strides


def describe_failure(judgement: Judgement) -> Failure | None:
    if not (case := judgement.failing_case):
        return None
    spec, replayed = judgement.spec, judgement.outcome.replayed
    if (found := replayed and replayed.smallest_failure) and found.case == case.name:
        draw, details = found.draw, found.mismatch.model_dump() if found.mismatch else {}
    else:  # it failed before any input was tried
        draw, details = next(iter(spec.draws)), {}
    inputs, reproduce = spec.draws[draw].description, _reproduce(spec, case, draw)
    return Failure(case=case.name, shape=case.shape, inputs=inputs, reproduce=reproduce, **details)


def _reproduce(spec: ProblemSpec, case: Case, draw_name: str) -> str:
    draw = next(draw for draw in spec.replay_draws() if draw.name == draw_name)
    making = spec.draws[draw_name].code or f"# {draw.description}"
    tolerance = f"rtol={draw.rtol:g}, atol={draw.atol:g}"
    if spec.entry.function == "run":
        arguments = ", ".join(f"{name}={value}" for name, value in (case.shape | case.scalars).items())
        return f"# In run(), make the input like this, and compare with {tolerance}:\n{making}\n# Then:\nprint(run({arguments}))"
    outputs = [
        f'{name} = torch.zeros({layout.shape}, dtype=torch.{layout.dtype}, device="cuda")'
        for name, layout in case.outputs.items()
    ]
    restrided = [
        f'{name} = torch.empty_strided({layout.shape}, {layout.strides}, dtype=torch.{layout.dtype}, device="cuda")'
        f".copy_({name})"
        for name, layout in (case.inputs | case.outputs).items()
        if layout.strides != dense_strides(layout.shape)
    ]
    arguments = ", ".join([*case.inputs, *case.outputs, *map(str, case.scalars.values())])
    used = {name: value for name, value in case.scalars.items() if re.search(rf"\b{name}\b", making)}
    given = [f"{name} = {value}" for name, value in (case.shape | used).items()]
    call = f"solve({arguments})  # then compare with {tolerance}"
    return "\n".join([*given, making, *outputs, *restrided, call])
