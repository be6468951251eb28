"""From what the sandboxes said to findings, case results and a verdict."""

from collections.abc import Collection, Iterable, Iterator

from warpgrade.grading.catalogue import CATALOGUE, finding, from_remark
from warpgrade.grading.exchange import Outcome
from warpgrade.grading.pasting import explain_syntax_error
from warpgrade.problems.spec import ProblemSpec
from warpgrade.report import CaseResult, Finding, KernelTiming, Verdict
from warpgrade_sandbox.protocol import MAX_SCRATCH_FILES, Case, Ending, Limits, Remark, Task

# At an optional case these are only a note: there Triton turns arguments into constants.
_EXCUSED = {"kernel-compile-error", "no-launch", "exception"}
# When the entry function raised, its launches may be half done. These still stand.
_ABOUT_A_LAUNCH_ITSELF = {"out-of-bounds", "race", "wrong-values", "non-finite-output", "unwritten-output"}


def verdict_of(error: Finding) -> Verdict:
    # An error that the catalogue lacks is a breach of one of the problem's required rules.
    return (error.code in CATALOGUE and CATALOGUE[error.code].verdict) or Verdict.RULE_VIOLATION


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """One for each code: errors by their verdict's rank, then warnings, then notes."""
    distinct: dict[str, Finding] = {}
    for item in findings:
        distinct.setdefault(item.code, item)

    def rank(item: Finding) -> tuple[int, int]:
        severity = ("error", "warning", "note").index(item.severity)
        return severity, 0 if severity else list(Verdict).index(verdict_of(item))

    return sorted(distinct.values(), key=rank)


class Judgement:
    def __init__(self, spec: ProblemSpec, task: Task, source: str, outcome: Outcome) -> None:
        self._spec, self.task, self._source, self.outcome = spec, task, source, outcome
        by_name = {case.name: case for case in task.cases}
        self._in_problems_order = [by_name[case.name] for case in spec.cases if case.name in by_name]
        self.findings = [*self._stage_findings()]
        self.cases = []
        for case in self._in_problems_order:
            if case.name in outcome.claims:
                case_findings = list(self._case_findings(case))
                self.cases.append(self._case_result(case, case_findings))
                self.findings += case_findings
        self.findings += self._result_findings()
        self.findings += self._rule_findings()
        # Acceptance rests on replay's word for every case, whatever else was or was not said.
        if self.is_passing and (len(self.cases) < len(task.cases) or not all(c.passed for c in self.cases)):
            self.findings.append(_malformed())

    @property
    def is_passing(self) -> bool:
        return not any(item.severity == "error" for item in self.findings)

    def _stage_findings(self) -> Iterator[Finding]:
        outcome, task = self.outcome, self.task
        capture = outcome.capture_ending
        yield from map(from_remark, outcome.notes.values())
        if capture and capture.output_cut:
            yield finding("output-cut", f"The output was cut after its first {task.limits.output_kib} KiB.")
        if outcome.captured and outcome.captured.failure:
            failure = from_remark(outcome.captured.failure)
            yield explain_syntax_error(failure, self._source) if failure.code == "syntax-error" else failure
        if capture and capture.limit:
            yield _limit_finding(
                capture, self._subject("Your file", outcome.claims), task.limits.capture_seconds, task.limits
            )
        elif outcome.is_malformed:
            yield _malformed()
        elif capture and not outcome.captured and not outcome.replay_ending:
            yield _death_finding(capture.status, f"before {task.entry}() returned")
        if (replay := outcome.replay_ending) and replay.limit:
            yield _limit_finding(
                replay,
                self._subject("Checking your kernel", outcome.checked),
                task.limits.replay_seconds,
                task.limits,
            )
        elif replay:
            yield finding("kernel-crashed", "The compiler or the executor crashed on your kernel.")

    def _subject(self, who: str, finished: Collection[str]) -> str:
        """Names the case that was in hand, unless that may have been the import."""
        if 0 < len(finished) < len(self.task.cases):
            case = next(case for case in self.task.cases if case.name not in finished)
            return f"By {case.label}, {who.lower()}"
        return who

    def _case_findings(self, case: Case) -> Iterator[Finding]:
        claim, checked = self.outcome.claims[case.name], self.outcome.checked.get(case.name)
        failures: list[Remark] = [claim] if claim else []
        if checked and checked.failure and (not claim or checked.failure.code in _ABOUT_A_LAUNCH_ITSELF):
            failures.insert(0, checked.failure)
        if case.optional and failures and all(failure.code in _EXCUSED for failure in failures):
            yield finding(
                "case-skipped",
                f"The case {case.label} was skipped; Triton turns an argument equal to 1 into a constant. "
                + failures[0].message,
                failures[0].line,
            )
        else:
            yield from map(from_remark, failures)

    def _case_result(self, case: Case, findings: list[Finding]) -> CaseResult:
        checked = self.outcome.checked.get(case.name)
        return CaseResult(
            name=case.name,
            group=next(spec.group for spec in self._spec.cases if spec.name == case.name),
            shape=case.shape,
            passed=checked is not None and not any(item.severity == "error" for item in findings),
            skipped=any(item.code == "case-skipped" for item in findings),
            max_error=checked and checked.max_error,
            reference_error=checked and checked.reference_error,
        )

    def _result_findings(self) -> list[Finding]:
        returned = self.outcome.returned
        if self.task.entry != "run" or (returned and returned.is_true and returned.text == "True"):
            return []
        if returned is None:
            return [_malformed()] if self.is_passing else []
        message = f"run() returned {returned.text}, not True"
        if self.is_passing:
            return [
                finding(
                    "result-not-true",
                    f"{message}, though the kernel is right: check what run() passes, compares and returns.",
                )
            ]
        return [finding("result-not-true", f"{message}.")]

    def _rule_findings(self) -> list[Finding]:
        """A broken rule is a lead for a wrong kernel, and a note or a violation for a right one."""
        findings = []
        in_order = (self.outcome.checked.get(case.name) for case in self._in_problems_order)
        is_right = not any(checked.failure for checked in self.outcome.checked.values()) or self.is_passing
        for breach in (breach for checked in in_order if checked for breach in checked.breaches):
            rule = self._spec.rules[breach.code]
            findings.append(
                Finding(
                    code=breach.code,
                    severity=("error" if rule.level == "required" else "note") if is_right else "warning",
                    line=breach.line,
                    message=breach.message,
                    hint=rule.hint,
                )
            )
        return findings

    def kernel_timings(self) -> list[KernelTiming]:
        times = self.outcome.replayed.times if self.outcome.replayed and self.is_passing else []
        return [
            KernelTiming(
                shape=case.shape,
                name=time.name,
                us=round(time.microseconds, 2),
                gbps=round(case.minimum_bytes / time.microseconds / 1000, 1),
            )
            for case in self._in_problems_order
            for time in times
            if time.case == case.name
        ]


def _malformed() -> Finding:
    return finding("malformed-recording", "Your file disturbed the grader's record of its launches.")


def _death_finding(status: int, when: str) -> Finding:
    if status >= 0:
        return finding("exited-early", f"The process ended, with status {status}, {when}.")
    name = _LINUX_SIGNALS.get(-status, f"signal {-status}")
    return finding("crashed", f"The process was killed by {name} {when}.")


# The sandbox runs on Linux even where the service does not.
_LINUX_SIGNALS = {
    4: "SIGILL",
    6: "SIGABRT",
    7: "SIGBUS",
    8: "SIGFPE",
    9: "SIGKILL",
    11: "SIGSEGV (a segmentation fault)",
    14: "SIGALRM",
    15: "SIGTERM",
    31: "SIGSYS",
}


def _limit_finding(ending: Ending, who: str, seconds: float, limits: Limits) -> Finding:
    assert ending.limit
    code, what = {
        "time": ("time-limit", f"took longer than {seconds:g} s"),
        "memory": ("memory-limit", f"used more than {limits.memory_mib:,} MiB of memory"),
        "gpu-memory": ("gpu-memory-limit", f"used more than {limits.gpu_memory_mib:,} MiB of GPU memory"),
        "tasks": ("too-many-processes", f"started more than {limits.tasks} processes and threads"),
        "scratch": (
            "scratch-limit",
            f"filled its disk of {limits.scratch_mib:,} MiB and {MAX_SCRATCH_FILES:,} files",
        ),
        "recording": (
            "recording-too-large",
            f"made more than {limits.recording_mib} MiB of launches and kernels",
        ),
    }[ending.limit]
    return finding(code, f"{who} {what}.")
