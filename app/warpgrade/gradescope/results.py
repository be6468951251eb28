"""The contents of results.json."""

from typing import Any

from warpgrade.gradescope.config import Config
from warpgrade.problems.spec import ProblemSpec
from warpgrade.report import Report
from warpgrade.scoring import GroupResult, forfeit, group_results, share

Results = dict[str, Any]


def _with_output(text: str) -> Results:
    # The default format would read a student's text as HTML.
    formats = dict.fromkeys(("output_format", "test_output_format", "test_name_format"), "text")
    return {"output": text, **formats, "visibility": "visible", "stdout_visibility": "hidden"}


def unscored(cause: str) -> Results:
    """With no score, Gradescope shows a failure of the autograder, and not a grade."""
    return _with_output(
        f"The grader failed, which is no fault of your file, so there is no score. {cause} "
        "Submit again, and tell your instructor if this repeats."
    )


def refused(message: str) -> Results:
    return _with_output(message) | {"score": 0}


def scored(report: Report, text: str, spec: ProblemSpec, config: Config) -> Results:
    earned = share(report, spec, config.credit)
    if config.credit != "all" and (reason := forfeit(report, spec)):
        text = f"No partial credit: {reason}\n\n{text}"
    elif config.credit == "example":
        text = f"Only the example counts for the score.\n\n{text}"
    return _with_output(text) | {
        "score": round(config.points * earned, 4),
        "execution_time": round(report.timing.wall_ms / 1000),
        "tests": [
            _test(group, config) for group in group_results(report, spec) if group.weight or group.failed
        ],
        "extra_data": report.model_dump(
            mode="json", include={"verdict", "problem_version", "seed", "sandbox"}
        ),
    }


def _test(group: GroupResult, config: Config) -> Results:
    faults = {"Failed": group.failed, "Not run": group.not_run}
    lines = [f"{label}: {', '.join(cases)}." for label, cases in faults.items() if cases]
    test: Results = {"name": group.name, "status": "passed" if group.passed else "failed"}
    if config.credit == "groups":
        test["score"] = round(config.points * group.earned, 4)
        test["max_score"] = round(config.points * group.weight, 4)
        if group.passed and group.earned < group.weight:
            lines.append("These cases passed, but the fault above costs their points.")
    return test | {"output": "\n".join(lines)}
