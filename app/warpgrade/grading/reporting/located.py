"""Adds what the search found to a report. The verdict and the cases stay as they are."""

import itertools

from warpgrade.grading.findings.codes import finding, from_remark
from warpgrade.grading.reading.host_lines import call_without, traced
from warpgrade.grading.reporting.apart import setting_apart
from warpgrade.grading.reporting.failure import failure_at
from warpgrade.grading.reporting.headline import headline
from warpgrade.grading.reporting.placing import placed
from warpgrade.problems.spec import ProblemSpec
from warpgrade.report import Finding, Report, Verdict
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.replay import NAMING_THEIR_CASE
from warpgrade_sandbox.protocol.search import Repair, Searched
from warpgrade_sandbox.protocol.sources import Sources
from warpgrade_sandbox.protocol.task import Case

_SYMPTOMS = ("out-of-bounds", "race", "unwritten-output", "non-finite-output", "wrong-values", "check-failed")
_IN_A_KERNEL = {
    "operation": "Changing one operator or function on this line",
    "operand": "Changing one value that this line uses",
    "operands": "Exchanging `{}` and `{}` in the kernel, from this line on",
    "variables": "Changing which variables this line uses",
    "addition": "Adding one term, factor or step to this line",
    "removal": "Leaving out one part of this line",
    "mask": "Changing which lanes this line keeps",
    "padding": "Changing what this load gives its masked lanes",
    "precision": "Leaving out this line's rounding to a narrower type",
}
_ON_THE_HOST = {
    "number": "Changing the number that this line gives the kernel as `{}`",
    "tensor": "Changing the tensor that this line gives the kernel as `{}`",
    "swap": "Changing the order of what this line gives the kernel",
    "grid": "Changing the grid that this line sets",
    "block": "Changing the block size that this line sets",
    "fill": "Changing what `{}` holds before the kernel starts",
    "results": "Changing which tensor is which result",
    "torch-step": "Changing what torch does on this line",
}
# The causes that the grade names itself, each with the changes that bear it out.
_BORNE_OUT_BY = {
    "grid-too-small": {"grid"},
    "block-too-small": {"block"},
    "wrong-stride": set(),
    "missing-mask": {"mask"},
    "load-without-other": {"padding"},
    "half-precision": {"precision"},
    "cancellation": set(),
    "tf32-dot": set(),
    "output-is-input": set(),
    "larger-input": set(),
    "unset-memory": {"fill"},
}


def symptom_of(report: Report) -> str | None:
    """How a kernel goes wrong at the report's failing case. None if there is nothing to search for."""
    if report.verdict not in (Verdict.WRONG_ANSWER, Verdict.OUT_OF_BOUNDS) or not report.failure:
        return None
    codes = [item.code for item in report.findings if item.severity == "error"]
    if {"kernel-empty", "value-from-data"}.intersection(codes):
        return None
    return next((code for code in codes if code in _SYMPTOMS), None)


def with_search(
    report: Report, searched: Searched, case: Case, spec: ProblemSpec, sources: Sources
) -> Report:
    assert report.failure
    assert searched.failure
    repairs, findings, failure = traced(searched.repairs, sources.text), report.findings, report.failure
    if repairs or findings[0].code not in NAMING_THEIR_CASE:
        findings = [_at_the_smallest(item, searched.failure, sources) for item in findings]
        cases = [spec.case(one, report.seed) for one in spec.cases]
        apart = setting_apart(cases, report.cases, case)
        failure = failure_at(spec, case, searched.smallest).model_copy(update={"apart": apart})
    if searched.config:
        apart = f"The autotuner's config `{searched.config}` fails here, and another is right."
        failure = failure.model_copy(update={"apart": apart})
    if repairs:
        causes = [item for item in findings if item.code in _BORNE_OUT_BY or item.code in spec.mistakes]
        located = _located(repairs, searched.trials, causes, spec, sources)
        findings = [located, *(item for item in findings if item not in causes)]
    elif ignored := _ignored_scalar(report, spec, sources):
        findings = [ignored, *(item for item in findings if item.code not in spec.mistakes)]
    _, summary = headline(findings, report.cases, spec)
    return report.model_copy(update={"findings": findings, "failure": failure, "summary": summary})


def _ignored_scalar(report: Report, spec: ProblemSpec, sources: Sources) -> Finding | None:
    """No edit can pass what the kernel takes as a constant. So it counts if the file is right at another value."""
    passed = {case.name for case in report.cases if case.passed}
    scalars = {case.name: spec.case(case, report.seed).scalars for case in spec.cases}
    assert report.failure
    for (name, value), function in itertools.product(scalars[report.failure.case].items(), spec.entry.names):
        right_at = {given[name] for case, given in scalars.items() if case in passed}
        if right_at and value not in right_at and (line := call_without(sources.text, function, name)):
            message = f"`{function}` never uses `{name}`, so this line cannot hand it on."
            return placed(finding("faulty-host-line", message, line), sources)
    return None


def _at_the_smallest(item: Finding, symptom: Remark, sources: Sources) -> Finding:
    if item.code != symptom.code:
        return item
    if not symptom.line:  # the grade may have found one
        return item.model_copy(update={"message": symptom.message})
    return placed(from_remark(symptom), sources)


def _located(
    repairs: list[Repair], trials: int, causes: list[Finding], spec: ProblemSpec, sources: Sources
) -> Finding:
    best = repairs[0]
    changing = (_IN_A_KERNEL | _ON_THE_HOST)[best.change].format(*best.parameters)
    cases = "the example" if trials == 1 else f"all {trials} cases that were tried"
    evidence = f"{changing}, and nothing else, makes the result right at {cases}."
    if others := sorted({repair.line for repair in repairs} - {best.line}):
        places = " or ".join(
            f"line {line}{path and f' of {path}'}" for path, line in map(sources.place, others)
        )
        evidence += f" So does a change on {places}."
    located = finding(
        "faulty-line" if best.change in _IN_A_KERNEL else "faulty-host-line", evidence, best.line
    )
    for cause in causes:
        if cause.code in spec.mistakes and best.change in _IN_A_KERNEL:
            located = cause.model_copy(update={"message": f"{cause.message} {evidence}", "line": best.line})
            break
        if best.change in _BORNE_OUT_BY.get(cause.code, ()):
            located = cause.model_copy(update={"message": evidence, "line": best.line})
            break
    return placed(located, sources)
