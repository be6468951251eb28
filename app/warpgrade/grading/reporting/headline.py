"""A report's verdict and summary."""

from warpgrade.grading.reporting.judgement import verdict_of
from warpgrade.problems.spec import ProblemSpec
from warpgrade.report import CaseResult, Finding, Verdict


def headline(findings: list[Finding], cases: list[CaseResult], spec: ProblemSpec) -> tuple[Verdict, str]:
    if findings and (first := findings[0]).severity == "error":
        text = first.message
        if first.line and not text.startswith("Line "):
            text = f"Line {first.line}: {text}"
        return verdict_of(first, spec), f"{first.file}, l{text[1:]}" if first.file else text
    count = sum(not case.skipped for case in cases)
    return (
        Verdict.ACCEPTED,
        f"The kernel is right on {'the example' if count == 1 else f'all {count} cases'}.",
    )
