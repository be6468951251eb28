"""What a report is worth. Give each function the spec of the problem's version that was graded."""

import math
from dataclasses import dataclass
from typing import Literal

from warpgrade.problems.spec import CaseSpec, ProblemSpec
from warpgrade.report import CaseResult, Report, Verdict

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


def speed_vs(report: Report, name: Baseline) -> float | None:
    """The baseline's time over the submission's, at the largest timed shape. None if there is no fair time."""
    timing = report.timing
    if not report.passed or timing.simulated or timing.disturbed or not timing.kernels:
        return None
    if any(finding.code == "kernel-altered" for finding in report.findings):
        return None
    largest = max((kernel.shape for kernel in timing.kernels), key=lambda shape: math.prod(shape.values()))
    times = {kernel.name: kernel.us for kernel in timing.kernels if kernel.shape == largest}
    return times[name] / times["submission"] if times.get(name) and times.get("submission") else None
