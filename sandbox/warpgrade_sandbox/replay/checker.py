"""Judges one case's recording: each of its calls, and of each call one reading."""

import contextlib

from warpgrade_sandbox.faults import Fault, Unfit, at_case, malformed
from warpgrade_sandbox.protocol.replay import Checked
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.protocol.trace import Launch, Pointer, Readings, Recording, TorchStep, Trace
from warpgrade_sandbox.replay import observing
from warpgrade_sandbox.replay.conformance import check_conformance
from warpgrade_sandbox.replay.examination import Examination, summary
from warpgrade_sandbox.replay.examiner import Examiner
from warpgrade_sandbox.replay.kernels import Kernels
from warpgrade_sandbox.replay.plan import Backward, Plan


class Checker:
    def __init__(self, examiner: Examiner, kernels: Kernels) -> None:
        self.examiner, self.kernels = examiner, kernels
        self._job, self._task = examiner.job, examiner.job.task
        self.passed: dict[str, list[Examination]] = {}  # by case, one for each of the autotuner's configs
        self.failed: list[Examination] = []
        self.failed_cases: list[Case] = []  # also those that failed before anything ran
        self._needed_kernels: list[str] = []
        self._refused_lines: set[int | None] = set()
        self._is_wrong_later = False

    def check(self, case: Case, recording: Recording) -> Checked:
        if recording.after is not None:
            return self._check_later_call(case, recording)
        try:
            if case.name in self._job.only_studied:
                plans = (self._plan(readings[0], case) for readings in recording.calls)
                self.passed[case.name] = [Examination(case, plan, is_small=False) for plan in plans]
                return Checked(case=case.name, was_run=False)
            examinations = self._examine_calls(case, recording)
        except Fault as fault:
            self.failed_cases.append(case)
            return Checked(case=case.name, failure=at_case(fault.remark, case))
        if examinations[-1].fault:
            self.failed_cases.append(case)
            self.failed.append(examinations[-1])
            return summary(examinations)
        self.passed[case.name], plan = examinations, examinations[0].plan
        for kernel in self._task.contract.required_kernels:
            if kernel not in self._needed_kernels and self.examiner.needs_kernel(examinations[0], kernel):
                self._needed_kernels.append(kernel)
        kernels = [launch.kernel for launch in observing.principal_launches(plan, self._task.contract)[-1:]]
        return summary(examinations).model_copy(
            update={"kernels": kernels, "needed_kernels": list(self._needed_kernels)}
        )

    def screen(self, case: Case, recording: Recording) -> None:
        """While its kernels compile. `check` finds again whatever is wrong here."""
        with contextlib.suppress(Fault):
            for plan in (self._plan(readings[0], case) for readings in recording.calls[:1]):
                for launch in plan.launches:
                    self.kernels.check_specialisation(launch)
                if not plan.refused:
                    self.examiner.screen(case, plan)

    def _check_later_call(self, case: Case, recording: Recording) -> Checked:
        """On the executor alone, since a file that fails here may still be timed. One failure is enough."""
        failure = None
        if case.name in self.passed and not self._is_wrong_later and recording.calls:
            try:
                plans = [self._plan(trace, case) for trace in recording.calls[0]]
                if not any(self.examiner.has_passed(case, plan) for plan in plans):
                    failure = self._examine_readings(case, plans, on_executor=True).failure()
            except Fault as fault:
                failure = at_case(fault.remark, case)
        self._is_wrong_later |= failure is not None
        return Checked(case=case.name, after=recording.after, failure=failure)

    def _examine_calls(self, case: Case, recording: Recording) -> list[Examination]:
        """As far as the first that fails."""
        examinations, unfit = [], None
        for readings in recording.calls:
            examination = self._examine_call(case, readings, recording)
            if isinstance(examination.fault, Unfit) and examination.plan.config:
                unfit = examination  # the real autotuner passes over it
                continue
            examinations.append(examination)
            if examination.fault:
                return examinations
        if not examinations:
            if unfit is None:
                raise malformed("it has no trace")
            return [unfit]
        spoiled = next(filter(None, (self._spoiled_by_trials(one) for one in examinations)), None)
        return [*examinations, spoiled] if spoiled else examinations

    def _plan(self, trace: Trace, case: Case) -> Plan:
        check_conformance(trace, case, self._task.contract)
        allowed = self._job.allow_torch_in_backward
        backward = None if allowed is None else Backward(case.roles.gradients, allowed)
        return Plan(trace, self.kernels, self._job.allow_torch, backward=backward)

    def _examine_call(self, case: Case, readings: Readings, recording: Recording) -> Examination:
        examination = self._examine_readings(case, [self._plan(trace, case) for trace in readings])
        plan = examination.plan
        if not examination.fault:
            examination.notes += observing.notes_on(plan, case)
        elif not plan.launches and (case.optional or not plan.refused):
            examination.fault = self._no_kernel(plan, recording)
        return examination

    def _examine_readings(self, case: Case, plans: list[Plan], on_executor: bool = False) -> Examination:
        """The first that is right without any step that is refused. Otherwise the one that explains most."""
        likeliest = None
        for plan in plans:
            refusal = plan.refusal()
            if refusal and refusal.remark.line in self._refused_lines:
                examination = Examination(case, plan, is_small=False, fault=refusal)
            else:  # the kernel may overwrite all that a refused step made
                is_doubtful = bool(refusal or likeliest)
                examination = self.examiner.examine(
                    case, plan, is_doubtful=is_doubtful, on_executor=on_executor
                )
            if not examination.fault:
                return examination
            if refusal:
                examination = Examination(case, plan, examination.is_small, fault=refusal)
            likeliest = likeliest or examination
        assert likeliest
        if not likeliest.plan.refused and likeliest.is_small:
            likeliest = next(filter(None, (self._right_with_torch(case, plan) for plan in plans)), likeliest)
        if likeliest.plan.refused and likeliest.fault and not (case.optional or on_executor):
            self._refused_lines.add(likeliest.fault.remark.line)
        return likeliest

    def _right_with_torch(self, case: Case, plan: Plan) -> Examination | None:
        """A reading that is right once torch may do its part shows what the file really does."""
        if not (refusal := plan.refusal()) or (lenient := Plan(plan.trace, self.kernels)).refused:
            return None
        is_right = not self.examiner.examine(case, lenient, on_executor=True).fault
        return Examination(case, plan, is_small=True, fault=refusal) if is_right else None

    def _no_kernel(self, plan: Plan, recording: Recording) -> Fault:
        contract = self._task.contract
        if not recording.launched:
            return Fault("no-launch", f"{contract.subject} never launched {contract.kernel_in_words}.")
        so = f"so {contract.kernel_in_words} has no" if len(contract.kernels) == 1 else "so no kernel has a"
        if last := next((step for step in reversed(plan.steps) if isinstance(step, TorchStep)), None):
            message = f"The output is what torch's `{last.name}` left there, {so} part in the result."
            return Fault("no-output", message, last.line)
        names = ", ".join(f"`{name}`" for name in plan.outputs)
        return Fault("no-output", f"No kernel writes {names}, {so} part in the result.")

    def _spoiled_by_trials(self, right: Examination) -> Examination | None:
        plan = right.plan.with_trials()
        if plan is None or self.examiner.has_passed(right.case, plan):
            return None
        examination = self.examiner.examine(right.case, plan, self._job.draws[:1])
        if examination.fault is None or isinstance(examination.fault, Unfit):
            return None
        launch, buffer = plan.first_spoiler() or (plan.launches[0], -1)
        name = self._parameter_for(launch, buffer)
        message = (
            f"The autotuner's trial launches spoil the result: it runs every config many times, and what they "
            f"leave in `{name}` is still there when the launch that counts begins."
        )
        examination.fault = Fault("autotune-trials", message, launch.line)
        return examination

    def _parameter_for(self, launch: Launch, buffer: int) -> str:
        names = self.kernels[launch].program.module.parameters.names
        passed = zip(names, launch.arguments, strict=True)
        return next(
            (name for name, one in passed if isinstance(one, Pointer) and one.buffer == buffer), "memory"
        )
