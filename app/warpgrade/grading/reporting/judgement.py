"""From what the sandboxes said to findings, case results and a verdict."""

from collections.abc import Collection, Iterable, Iterator

from warpgrade.grading.findings.codes import CODES, finding, from_remark
from warpgrade.grading.findings.endings import death_finding, limit_finding
from warpgrade.grading.reading.hints import on_the_hints_line
from warpgrade.grading.reporting.outcome import Outcome
from warpgrade.problems.sizes import evaluate
from warpgrade.problems.spec import ProblemSpec
from warpgrade.report import CaseResult, Finding, KernelTiming, Verdict
from warpgrade_sandbox.protocol.base import Remark, Severity
from warpgrade_sandbox.protocol.task import Case, Task

# At an optional case these are only a note: there Triton turns arguments into constants.
_EXCUSED = {"kernel-compile-error", "no-launch", "exception"}
_MOSTLY = 0.75  # the next power of two never wastes half
# When the entry function raised, its launches may be half done. These still stand.
_ABOUT_A_LAUNCH_ITSELF = {
    *("out-of-bounds", "race", "deadlock", "false-promise", "forbidden-operation"),
    *("wrong-values", "non-finite-output", "unwritten-output", "check-failed"),
}
# Capture saw these in a launch on which the result may not depend.
_STRAY = {"out-of-bounds", "false-promise"}


def verdict_of(error: Finding, spec: ProblemSpec) -> Verdict:
    if error.code in spec.rules:
        return Verdict.RULE_VIOLATION
    return (
        Verdict.WRONG_ANSWER
        if error.code in spec.mistakes
        else CODES[error.code].verdict or Verdict.GRADER_ERROR
    )


def ranked(findings: Iterable[Finding], spec: ProblemSpec) -> list[Finding]:
    """One for each code: errors by their verdict's rank, then warnings, then notes."""
    distinct: dict[str, Finding] = {}
    for item in findings:
        distinct.setdefault(item.code, item)

    def rank(item: Finding) -> tuple[int, int]:
        severity = ("error", "warning", "note").index(item.severity)
        return severity, 0 if severity else list(Verdict).index(verdict_of(item, spec))

    return sorted(distinct.values(), key=rank)


class Judgement:
    def __init__(
        self, spec: ProblemSpec, task: Task, source: str, outcome: Outcome, has_every_case: bool
    ) -> None:
        self.spec, self.task, self.source, self.outcome = spec, task, source, outcome
        by_name = {case.name: case for case in task.cases}
        self.in_problems_order = [by_name[case.name] for case in spec.cases if case.name in by_name]
        self.findings = [*self._stage_findings()]
        by_case = {
            c.name: list(self._case_findings(c)) for c in self.in_problems_order if c.name in outcome.claims
        }
        self.cases = [self._case_result(by_name[name], found) for name, found in by_case.items()]
        self.findings += self._caveats()
        self.findings += self._causes()
        # Of findings with one code the first is kept. So errors come by their case's size, after those
        # of the case that replay chose to show.
        chosen = outcome.replayed and outcome.replayed.smallest_failure
        failed = sorted(
            (by_name[result.name] for result in self.cases if not result.passed),
            key=lambda case: (not (chosen and chosen.case == case.name), case.optional, case.minimum_bytes),
        )
        errors = {c.name: [one for one in by_case[c.name] if one.severity == "error"] for c in failed}
        self.findings += (item for found in (*errors.values(), *by_case.values()) for item in found)
        self.failing_case = self._case_of_the_headline(failed, errors)
        if unused := self._unused_kernel(has_every_case):
            self.findings.append(unused)
            if unused.code == "kernel-not-launched":  # the cases only echo it
                self.findings = [
                    item for item in self.findings if item.code not in ("no-launch", "case-skipped")
                ]
        self.findings += self._time_in_torch()
        self.findings += self._result_findings()
        self.findings += self._rule_findings()
        self.findings = [on_the_hints_line(self._at_its_origin(item), source) for item in self.findings]
        # Acceptance rests on replay's word for every case, whatever else was or was not said.
        if self.is_passing and (len(self.cases) < len(task.cases) or not all(c.passed for c in self.cases)):
            self.findings.append(_malformed())

    def _at_its_origin(self, item: Finding) -> Finding:
        if item.code != "non-finite-output":
            return item
        origins = (one.line for one in self.findings if one.code == "first-non-finite")
        return item.model_copy(update={"line": next(origins, None)})

    def _case_of_the_headline(self, failed: list[Case], errors: dict[str, list[Finding]]) -> Case | None:
        headline = ranked(self.findings, self.spec)[:1]
        return next((case for case in failed if headline and headline[0] in errors[case.name]), None) or next(
            iter(failed), None
        )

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
            yield from_remark(outcome.captured.failure)
        if capture and capture.limit:
            yield limit_finding(
                capture, self._subject("Your file", outcome.claims), task.limits.capture_seconds, task.limits
            )
        elif outcome.is_malformed:
            yield _malformed()
        elif capture and not outcome.captured and not outcome.replay_ending:
            yield death_finding(capture.status, f"before {task.contract.call} returned")
        if (replay := outcome.replay_ending) and replay.limit:
            yield limit_finding(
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
            yield from map(from_remark, [*failures, *(checked.notes if checked else ())])
            for stray in (one for one in self.outcome.caveats[case.name] if one.code in _STRAY):
                yield from_remark(stray) if failures else finding("faulty-demo", stray.message, stray.line)
            if checked and not failures and (later := self._after_an_earlier_call(case)):
                yield later
        if checked and checked.traffic and (share := checked.traffic.padding_share) >= _MOSTLY:
            yield finding(
                "mostly-padding",
                f"At {case.label}, most of the lanes that load the input, {share:.0%}, are padding.",
            )

    def _after_an_earlier_call(self, case: Case) -> Finding | None:
        outcome = self.outcome
        for recording, checked in zip(outcome.later_calls, outcome.checked_later, strict=False):
            if recording.case == case.name and (failure := checked.failure or recording.failure):
                if case.optional and failure.code in _EXCUSED:
                    continue
                first = next(one for one in self.task.cases if one.name == recording.after)
                message = (
                    f"The file is right at a first call, and wrong after an earlier call, at {first.label}. "
                    + failure.message
                )
                found = finding("wrong-after-earlier-call", message, failure.line)
                is_required = self.spec.later_calls == "required"
                return found if is_required else found.model_copy(update={"severity": "warning"})
        return None

    def _caveats(self) -> list[Finding]:
        """What replay could not repeat, and so may be why it got a wrong result."""
        failures = (one.failure for one in self.outcome.checked.values() if one.failure)
        if not any(failure.code in _ABOUT_A_LAUNCH_ITSELF for failure in failures):
            return []
        found = [one for ones in self.outcome.caveats.values() for one in ones if one.code not in _STRAY]
        return [
            from_remark(one) for one in ([one for one in found if one.code == "value-from-data"] or found)
        ]

    def _unused_kernel(self, has_every_case: bool) -> Finding | None:
        """Each of the problem's kernels must have a part in the result of some case."""
        outcome, task = self.outcome, self.task
        is_finished = outcome.captured is not None and len(outcome.checked) == len(task.cases)
        has_raised = any(
            claim and claim.code not in ("no-launch", "no-output") for claim in outcome.claims.values()
        )
        if not is_finished or (has_raised and self._a_case_failed):
            return None
        answers = [one.needed_kernels for one in outcome.checked.values() if one.needed_kernels is not None]
        contract = task.contract
        unlaunched = [name for name in contract.required_kernels if name not in outcome.launched]
        unused = [name for name in contract.required_kernels if not any(name in one for one in answers)]
        if not outcome.launched:
            return finding(
                "kernel-not-launched", f"{contract.subject} never launched {contract.kernel_in_words}."
            )
        if unlaunched:
            message = f"{contract.subject} launched other kernels, and never `{unlaunched[0]}`."
            found = finding("kernel-not-launched", message)
        elif answers and unused and not self._a_case_failed:  # it may serve one that did
            subject = f"`{unused[0]}` has no" if contract.kernels else "No Triton kernel has a"
            found = finding("kernel-unused", f"{subject} part in the result of any case.")
        else:
            return None
        # It may serve the cases that were not tried.
        return found if has_every_case else found.model_copy(update={"severity": "warning"})

    def _time_in_torch(self) -> Iterator[Finding]:
        shares = self.outcome.replayed.torch_shares if self.outcome.replayed else {}
        timed = [case for case in self.task.cases if case.name in shares]
        if case := max(timed, key=lambda case: case.minimum_bytes, default=None):
            yield finding(
                "torch-time", f"At {case.label}, torch's steps take {shares[case.name]:.0%} of the time."
            )

    def _causes(self) -> Iterator[Finding]:
        for cause in self.outcome.replayed.causes if self.outcome.replayed and self._a_case_failed else ():
            if mistake := self.spec.mistakes.get(cause.code):
                yield Finding(
                    code=cause.code,
                    severity="error",
                    line=cause.line,
                    message=mistake.message,
                    hint=mistake.hint,
                )
            else:
                yield from_remark(cause)

    @property
    def _a_case_failed(self) -> bool:
        return not all(case.passed for case in self.cases)

    def _case_result(self, case: Case, findings: list[Finding]) -> CaseResult:
        checked = self.outcome.checked.get(case.name)
        return CaseResult(
            name=case.name,
            group=next(spec.group for spec in self.spec.cases if spec.name == case.name),
            shape=case.shape,
            passed=checked is not None and not any(item.severity == "error" for item in findings),
            skipped=any(item.code == "case-skipped" for item in findings)
            or bool(checked and not checked.was_run),
            max_error=checked and checked.max_error,
            reference_error=checked and checked.reference_error,
        )

    def _result_findings(self) -> list[Finding]:
        returned = self.outcome.returned
        if not self.task.contract.has_only("run") or (returned and not returned.is_known):
            return []
        if returned and returned.is_true and returned.text == "True":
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
        """A required rule fails a kernel that is otherwise right. For a wrong one, it is a warning."""
        findings = []
        blamed = {item.line for item in self.findings if item.severity == "error"} - {None}
        in_order = (self.outcome.checked.get(case.name) for case in self.in_problems_order)
        # Cases that a limit cut short do not count: what the rule forbids may be what took the time.
        is_wrong = any(not case.passed and case.name in self.outcome.checked for case in self.cases)
        for breach in (breach for checked in in_order if checked for breach in checked.breaches):
            rule = self.spec.rules[breach.code]
            if rule.level == "required" or breach.line not in blamed:
                severity: Severity = "note" if rule.level == "advice" else "warning" if is_wrong else "error"
                findings.append(
                    Finding(
                        code=breach.code,
                        severity=severity,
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
                tflops=round(evaluate(flops, case.shape) / time.microseconds / 1e6, 3)
                if (flops := self.spec.flops) and time.name != "copy"
                else None,
                case=case.name,
            )
            for case in self.in_problems_order
            for time in times
            if time.case == case.name
        ]


def _malformed() -> Finding:
    return finding("malformed-recording", "Your file disturbed the grader's record of its launches.")
