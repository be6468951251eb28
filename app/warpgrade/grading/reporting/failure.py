"""The smallest case that fails as the headline says, with the lines that reproduce it at home."""

import re

from warpgrade.grading.reporting.apart import setting_apart
from warpgrade.grading.reporting.calls import call_lines, tensor_lines
from warpgrade.grading.reporting.judgement import Judgement
from warpgrade.problems.spec import ProblemSpec
from warpgrade.report import Failure
from warpgrade_sandbox.protocol.replay import FailingCase
from warpgrade_sandbox.protocol.task import Case


def describe_failure(judgement: Judgement) -> Failure | None:
    if not (case := judgement.failing_case):
        return None
    replayed = judgement.outcome.replayed
    found = replayed and replayed.smallest_failure
    failure = failure_at(judgement.spec, case, found if found and found.case == case.name else None)
    return failure.model_copy(update={"apart": setting_apart(judgement.task.cases, judgement.cases)})


def failure_at(spec: ProblemSpec, case: Case, found: FailingCase | None) -> Failure:
    if found:
        draw, details = found.draw, found.mismatch.model_dump() if found.mismatch else {}
    else:  # it failed before any input was tried
        draw, details = next(iter(spec.draws)), {}
    inputs, reproduce = spec.draws[draw].description, _reproduce(spec, case, draw)
    return Failure(case=case.name, shape=case.shape, inputs=inputs, reproduce=reproduce, **details)


def _reproduce(spec: ProblemSpec, case: Case, draw_name: str) -> str:
    draw = next(draw for draw in spec.replay_draws() if draw.name == draw_name)
    making = spec.draws[draw_name].code or f"# {draw.description}"
    limits = {name: draw.tolerance_of(name, case) for name in case.checked}
    scale = " times the right result's root mean square" if spec.atol_scales else ""
    texts = {name: f"rtol={one.rtol:g}, atol={one.atol:g}{scale}" for name, one in limits.items()}
    tolerance = next(iter(texts.values()))
    if len(set(texts.values())) > 1:
        tolerance = "; ".join(f"{text} for {name}" for name, text in texts.items())
    if spec.entry.function == "run":
        arguments = ", ".join(f"{name}={value}" for name, value in (case.shape | case.scalars).items())
        return f"# In run(), make the input like this, and compare with {tolerance}:\n{making}\n# Then:\nprint(run({arguments}))"
    entry = spec.entry.entries[0]
    used = {
        name: value for name, value in case.scalars.items() if re.search(rf"\b{name}\b", making + case.init)
    }
    given = [f"{name} = {value}" for name, value in (case.shape | used).items()]
    *lines, last = *tensor_lines(spec, case, entry, making), *call_lines(case, entry)
    return "\n".join([*given, making, *lines, f"{last}  # then compare with {tolerance}"])
