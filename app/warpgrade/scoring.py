"""What a report is worth. Give each function the spec of the problem's version that was graded."""

import math
import statistics
from dataclasses import dataclass
from typing import Literal

from warpgrade.problems.folder import Problem
from warpgrade.problems.spec import CaseSpec, ProblemSpec
from warpgrade.report import CaseResult, KernelTiming, Report, Verdict

Credit = Literal["all", "groups", "example"]
Baseline = Literal["reference", "torch"]

_NEVER_SCORED = {Verdict.INVALID_SUBMISSION, Verdict.RULE_VIOLATION, Verdict.GRADER_ERROR}
# Looked for among the findings, since a verdict of higher rank can hide them.
_FORFEITS = {
    "kernel-not-launched",
    "kernel-unused",
    "torch-step",
    "forbidden-operation",
    "result-not-true",
    "malformed-recording",
}


@dataclass(frozen=True)
class GroupResult:
    name: str
    weight: float  # its part of the whole; the groups' weights add up to 1
    passed: bool
    earned: float  # the weight or nothing; a group that passed can still earn nothing
    failed: tuple[str, ...]  # names of cases
    not_run: tuple[str, ...]


def share(report: Report, spec: ProblemSpec, credit: Credit) -> float:
    """From 0 to 1. A `grader_error` gives 0 but is no grade: never record it as one."""
    if report.passed and report.mode == "full":
        return 1.0
    if credit == "all" or forfeit(report, spec):
        return 0.0
    if credit == "example":
        return float(any(case.name == spec.cases[0].name and case.passed for case in report.cases))
    return math.fsum(group.earned for group in group_results(report, spec))


def forfeit(report: Report, spec: ProblemSpec) -> str | None:
    """Why the file earns nothing whatever its cases say, if that is so."""
    if report.verdict in _NEVER_SCORED:
        return report.summary
    # Beside a failed case a required rule is only a warning, but failing a case must not excuse it.
    required = {code for code, rule in spec.rules.items() if rule.level == "required"}
    for finding in report.findings:
        if finding.code in _FORFEITS or finding.code in required:
            return finding.message
    if spec.entry.function == "run" and report.run_result != "True":
        return "run() did not return True."
    return None


def group_results(report: Report, spec: ProblemSpec) -> list[GroupResult]:
    """The groups that hold a case, in the problem's order."""
    results = {case.name: case for case in report.cases}
    groups = {name: [case for case in spec.cases if case.group == name] for name in spec.groups}
    groups = {name: cases for name, cases in groups.items() if cases}
    weights = _weights(spec, groups)
    faults = {name: _faults(cases, results) for name, cases in groups.items()}
    is_accepted = report.passed and report.mode == "full"
    passed = {
        name
        for name, cases in groups.items()
        if is_accepted or (not any(faults[name]) and any(_is_right(results.get(c.name)) for c in cases))
    }
    paid = [] if forfeit(report, spec) else [name for name in groups if name in passed and weights[name]]
    if not is_accepted and len(paid) == sum(map(bool, weights.values())):
        # It failed outside every group that has weight, as with a limit reached after the last case.
        paid.remove(min(reversed(paid), key=weights.__getitem__))
    return [
        GroupResult(name, weights[name], name in passed, weights[name] * (name in paid), *faults[name])
        for name in groups
    ]


def _weights(spec: ProblemSpec, groups: dict[str, list[CaseSpec]]) -> dict[str, float]:
    # Cases that are only timed never run on `sim`, and a file is worth the same on both devices.
    counted = [name for name, cases in groups.items() if any(case.timed != "only" for case in cases)]
    total = math.fsum(spec.groups[name].weight for name in counted)
    parts = {name: spec.groups[name].weight / total if total else 1 / len(counted) for name in counted}
    return {name: parts.get(name, 0.0) for name in groups}


def _faults(cases: list[CaseSpec], results: dict[str, CaseResult]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    ran = (results[case.name] for case in cases if case.name in results)
    return (
        tuple(result.name for result in ran if not (result.passed or result.skipped)),
        tuple(case.name for case in cases if case.name not in results and case.timed != "only"),
    )


def _is_right(result: CaseResult | None) -> bool:
    return result is not None and result.passed and not result.skipped


def baseline_of(problem: Problem) -> Baseline:
    """What points for speed and the leaderboard compare with."""
    return "reference" if "reference.py" in problem.files else "torch"


def speed_weights(spec: ProblemSpec) -> dict[str, float]:
    """By case. Where there are none, the largest timed shape alone counts."""
    return {case.name: case.speed_weight for case in spec.cases if case.speed_weight and case.timed}


def speed_vs(report: Report, name: Baseline, spec: ProblemSpec | None = None) -> float | None:
    """The baseline's time over the submission's: the weighted geometric mean over the cases that have a
    `speed_weight`, or else at the largest timed shape. None if there is no fair time at one of those."""
    timing = report.timing
    if not report.passed or timing.simulated or timing.disturbed or not timing.kernels:
        return None
    if any(finding.code == "kernel-altered" for finding in report.findings):
        return None
    if not (spec and (weights := speed_weights(spec))):
        return _ratio(_at_the_largest_shape(timing.kernels, spec), name)
    heaviest = max(weights.values())  # their own sum could overflow
    logarithms = []
    for case in weights:
        if (ratio := _ratio(_at_the_case(report, case), name)) is None:
            return None
        logarithms.append(math.log(ratio))
    return math.exp(statistics.fmean(logarithms, [weight / heaviest for weight in weights.values()]))


def _ratio(kernels: list[KernelTiming], name: Baseline) -> float | None:
    times = {kernel.name: kernel.us for kernel in kernels}
    return times[name] / times["submission"] if times.get(name) and times.get("submission") else None


def _at_the_case(report: Report, name: str) -> list[KernelTiming]:
    """Older reports give a time's shape, and not its case."""
    shape = next((case.shape for case in report.cases if case.name == name), None)
    return [one for one in report.timing.kernels if (one.case == name if one.case else one.shape == shape)]


def _at_the_largest_shape(kernels: list[KernelTiming], spec: ProblemSpec | None) -> list[KernelTiming]:
    """Of several cases with that shape, the last."""
    stated = {case.name: case.shape for case in spec.cases} if spec else {}

    def shape_of(kernel: KernelTiming) -> dict[str, int]:
        sizes = kernel.shape or stated.get(kernel.case or "", {})  # a report blanks a hidden case's
        return {name: size if isinstance(size, int) else size[1] for name, size in sizes.items()}

    largest = max(map(shape_of, kernels), key=lambda shape: math.prod(shape.values()))
    found = [kernel for kernel in kernels if shape_of(kernel) == largest]
    return [kernel for kernel in found if kernel.case == found[-1].case]
