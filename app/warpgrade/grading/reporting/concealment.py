"""Adds the grade of the hidden cases to that of the visible ones. No text or size crosses from the former."""

from collections.abc import Iterator

from warpgrade.grading.findings.codes import CODES, finding
from warpgrade.grading.reporting.headline import headline
from warpgrade.problems.hidden import as_reported, reported_names
from warpgrade.problems.spec import ProblemSpec
from warpgrade.report import CaseResult, Finding, KernelTiming, Report, Verdict

_HOW_IT_FAILED = {
    Verdict.OUT_OF_BOUNDS: "a kernel leaves its buffers",
    Verdict.COMPILE_ERROR: "a kernel does not compile",
    Verdict.RULE_VIOLATION: "the file breaks one of the problem's rules",
    Verdict.MEMORY_LIMIT: "the file uses too much memory",
    Verdict.TIME_LIMIT: "the file takes too long",
    Verdict.RUNTIME_ERROR: "the file stops with an error",
    Verdict.WRONG_ANSWER: "the result is wrong",
}
# Of the file as a whole, which the visible cases have settled.
_SETTLED = ("kernel-not-launched", "kernel-unused")
_SCORED_TIMES = ("submission", "reference", "torch")
_IDENTITY = {"problem", "problem_version", "mode", "seed", "sandbox", "versions"}


def reached_its_end(shown: Report, spec: ProblemSpec) -> bool:
    """If not, the hidden cases are among those that never ran."""
    expected = {case.name for case in spec.cases if not case.hidden and case.timed != "only"}
    return shown.verdict is not Verdict.INVALID_SUBMISSION and expected <= {case.name for case in shown.cases}


def with_hidden_cases(shown: Report, unseen: Report, spec: ProblemSpec) -> Report:
    # In whole seconds, since a file can sleep for as long as a size says.
    timing = shown.timing.model_copy(
        update={"wall_ms": shown.timing.wall_ms + round(unseen.timing.wall_ms, -3)}
    )
    if unseen.verdict is Verdict.GRADER_ERROR:
        failed = {"verdict", "summary", "findings"}
        return Report(
            **shown.model_dump(include=_IDENTITY), **unseen.model_dump(include=failed), timing=timing
        )

    names, order = reported_names(spec), [case.name for case in as_reported(spec).cases]
    hidden = [
        CaseResult(
            name=names[case.name],
            group=case.group,
            shape={},
            passed=case.passed,
            skipped=case.skipped,
            hidden=True,
        )
        for case in unseen.cases
        if case.name in names
    ]
    cases = sorted([*shown.cases, *hidden], key=lambda case: order.index(case.name))
    # An invalid submission costs no attempt, and this one has been valid.
    how = unseen.verdict if unseen.verdict in _HOW_IT_FAILED else Verdict.RUNTIME_ERROR
    errors = [item for item in shown.findings if item.severity == "error"]
    if not (unseen.passed or (errors and all(case.passed for case in hidden))):
        message = (
            "The file fails at a hidden case too." if errors else f"At a hidden case, {_HOW_IT_FAILED[how]}."
        )
        errors.append(finding("hidden-case", message))
    known = {item.code for item in shown.findings}
    costly = [item for item in _costly(unseen, spec) if item.code not in known]
    others = [item for item in shown.findings if item.severity != "error"]
    findings = [*errors, *costly, *others]

    verdict, summary = headline(findings, cases, spec)
    changes: dict[str, object] = {
        "verdict": verdict,
        "summary": summary,
        "cases": cases,
        "findings": findings,
    }
    if verdict is Verdict.ACCEPTED:
        kernels = [*timing.kernels, *_times(unseen, names)]
        timing = timing.model_copy(
            update={"kernels": kernels, "disturbed": timing.disturbed or unseen.timing.disturbed}
        )
    elif shown.passed:
        changes |= {"verdict": how, "performance": [], "launches": []}
        timing = timing.model_copy(update={"kernels": [], "disturbed": False})
    return shown.model_copy(update=changes | {"timing": timing})


def _costly(unseen: Report, spec: ProblemSpec) -> Iterator[Finding]:
    """What costs partial credit or points for speed, wherever it happens. Of each kind, the first."""
    for item in unseen.findings:
        if _forfeits_credit(item.code, spec):
            hint = spec.rules[item.code].hint if item.code in spec.rules else CODES[item.code].hint
            message = f"At a hidden case, the file breaks the rule `{item.code}`."
            yield Finding(code=item.code, severity="warning", message=message, hint=hint)
            break
    codes = {item.code for item in unseen.findings}
    if unseen.passed and "kernel-altered" in codes:
        yield finding(
            "kernel-altered", "At a hidden case, the grader compiles the kernel without a part of it."
        )
    if "timing-disturbed" in codes:
        yield finding("timing-disturbed", "Other work ran on the GPU while a hidden case was timed.")


def _forfeits_credit(code: str, spec: ProblemSpec) -> bool:
    if code in spec.rules:
        return spec.rules[code].level == "required"
    is_a_rule = code in CODES and CODES[code].verdict is Verdict.RULE_VIOLATION and code not in _SETTLED
    return is_a_rule or code == "malformed-recording"


def _times(unseen: Report, names: dict[str, str]) -> list[KernelTiming]:
    """Without the rates, which would give the size away."""
    return [
        KernelTiming(shape={}, case=names[timing.case], name=timing.name, us=timing.us, gbps=0)
        for timing in unseen.timing.kernels
        if timing.case in names and timing.name in _SCORED_TIMES
    ]
