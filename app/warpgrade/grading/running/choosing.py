"""Chooses where a file is captured. The virtual driver is quicker, and a real GPU has the last word on a failure."""

from warpgrade.grading.reporting.judgement import Judgement, verdict_of
from warpgrade.isolation.pool import Pool
from warpgrade.isolation.stations import Pools
from warpgrade.problems.folder import Problem
from warpgrade.report import Verdict
from warpgrade_sandbox.protocol.base import MIB
from warpgrade_sandbox.protocol.torch_operations import CLASS_OF, plain_name

# Of launches and torch's steps on the processor, after which a capture moves to the GPU.
DATA_SECONDS = 1.0
_LIGHT_CLASSES = {"fill", "move", "pointwise", "reduce"}
_LIGHT = _LIGHT_CLASSES | {plain_name(name) for name, kind in CLASS_OF.items() if kind in _LIGHT_CLASSES}
_MOST_BYTES = 512 * MIB
_DOUBTED = (Verdict.RUNTIME_ERROR, Verdict.RULE_VIOLATION, Verdict.MEMORY_LIMIT)


def is_heavy(problem: Problem) -> bool:
    spec = problem.spec
    allowed = [*spec.allow_torch, *(spec.allow_torch_in_backward or ())]
    return (
        spec.requires_gpu
        or not _LIGHT.issuperset(allowed)
        or any(spec.case(case, 0).minimum_bytes > _MOST_BYTES for case in spec.cases if case.timed)
    )


def virtual_pool_for(problem: Problem, pools: Pools) -> Pool | None:
    """None if the problem goes straight to a GPU."""
    return None if pools.capture_on_gpu and is_heavy(problem) else pools.capture


def needs_a_careful_try(judgement: Judgement, pools: Pools, has_assistants: bool) -> bool:
    ending = judgement.outcome.capture_ending
    # Processes that work side by side also fill the limits side by side.
    if has_assistants and judgement.task.cases[1:] and ending and ending.limit not in (None, "time"):
        return True
    errors = [one for one in judgement.findings if one.severity == "error"]
    return pools.capture_on_gpu is not None and any(
        (one.code == "result-not-true" and len(errors) == 1) or verdict_of(one, judgement.spec) in _DOUBTED
        for one in errors
    )
