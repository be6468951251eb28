"""One replay: check each recording as it arrives, and time the kernel or find out what is wrong."""

import dataclasses
import functools
import time
from collections.abc import Iterator

from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.devices.opening import SIMULATOR
from warpgrade_sandbox.faults import DeviceFault, Fault
from warpgrade_sandbox.kernels.compilation import Lookup
from warpgrade_sandbox.protocol.binaries import Whose
from warpgrade_sandbox.protocol.replay import Checked, Finish, KernelTime, ProblemBroken, Replayed, ReplayJob
from warpgrade_sandbox.replay.authors_code import ProblemError
from warpgrade_sandbox.replay.checker import Checker
from warpgrade_sandbox.replay.diagnosis import diagnose
from warpgrade_sandbox.replay.examination import summary
from warpgrade_sandbox.replay.examiner import Examiner, out_of_gpu_memory_as_fault
from warpgrade_sandbox.replay.inbox import Inbox
from warpgrade_sandbox.replay.problem import Problem
from warpgrade_sandbox.replay.profiling import Profiler, listing
from warpgrade_sandbox.replay.rehearsal import preparations, rehearse, time_baselines
from warpgrade_sandbox.replay.studying import studies_of
from warpgrade_sandbox.replay.switchboard import Switchboard
from warpgrade_sandbox.replay.timing import Timer

# A timing that comes early is on the checks' clock, so it is only for a kernel whose checks were quick.
_QUICK_CHECK_SECONDS = 0.25


class Replayer:
    """Keeps the problem that it has rehearsed for the job that follows."""

    def __init__(self, switchboard: Switchboard, device: Device) -> None:
        self._switchboard, self._device = switchboard, device
        self._problem: Problem | None = None

    def serve(self, job: ReplayJob) -> bool:
        """Returns whether another job is to follow."""
        device, switchboard, known = self._device, self._switchboard, self._problem
        device.limit_memory(job.task.limits.gpu_memory_mib)
        if device.runs_binaries:
            switchboard.open()
        try:
            if known is None or (known.files, known.contract) != (job.files, job.task.contract):
                card, lookup = device.card(job.task.card), _lookup(job, switchboard, "problem")
                self._problem = Problem(job.files, job.task.contract, device, card, lookup)
            assert self._problem
            self._problem.begin(job.seed)
            examiner = Examiner(job, self._problem, device, switchboard.gpu)
            if job.seed is None:
                answer = (time_baselines if job.is_for_baselines else rehearse)(examiner)
                switchboard.leave_gpu()
                switchboard.send(answer)
                return True
            switchboard.send(_Replay(examiner, switchboard).run())
        except ProblemError as error:
            switchboard.send(ProblemBroken(detail=str(error)))
        return False


def _lookup(job: ReplayJob, switchboard: Switchboard, whose: Whose) -> Lookup | None:
    return functools.partial(switchboard.look_up, whose) if whose in job.cached else None


class _Replay:
    def __init__(self, examiner: Examiner, switchboard: Switchboard) -> None:
        self._job = job = examiner.job
        self._examiner, self._switchboard = examiner, switchboard
        self._cases = {case.name: case for case in job.task.cases}
        self._has_gpu = examiner.device.runs_binaries
        self._timed = [case.name for case in job.task.cases if case.timed and self._has_gpu]
        lookup = _lookup(job, switchboard, "submission")
        self._inbox = Inbox(switchboard.receive, job.task.card, self._timed, self._has_gpu, lookup)
        self._checker = Checker(examiner, self._inbox.kernels)
        self._timer = Timer(examiner) if job.alternatives is None else Profiler(examiner)
        self._preparations: Iterator[bool] = preparations(examiner) if self._has_gpu else iter(())
        self._screened: set[str] = set()
        self._quick: set[str] = set()
        self._times: list[KernelTime] | Checked | None = None  # or the case whose timed run went wrong

    def run(self) -> Replayed:
        checker, timer = self._checker, self._timer
        while not isinstance(message := self._inbox.take(self._work_ahead), Finish):
            start = time.monotonic()
            checked = checker.check(self._cases[message.case], message)
            if time.monotonic() - start < _QUICK_CHECK_SECONDS:
                self._quick.add(message.case)
            if isinstance(timer, Profiler) and self._has_gpu and not (checked.failure or checked.after):
                timer.prepare(checker.passed[message.case][0])
            self._switchboard.send(checked)
        if message.timed and self._times is None:
            self._time()
        self._switchboard.leave_gpu()
        if message.timed and isinstance(self._times, Checked):
            return Replayed(failed=self._times)
        timer = timer if message.timed else Timer(self._examiner)
        smallest_failure, causes = diagnose(checker)
        examples = checker.passed.get(self._job.task.cases[0].name)
        is_profile = self._job.alternatives is not None
        return Replayed(
            times=self._times if message.timed and isinstance(self._times, list) else [],
            disturbed=timer.was_disturbed,
            resources=timer.resources,
            torch_shares=timer.torch_shares,
            studies=studies_of(checker.passed, timer.fastest, self._job),
            smallest_failure=smallest_failure,
            causes=causes,
            listing=listing(examples[0].plan, self._job.task) if examples and is_profile else [],
        )

    def _work_ahead(self) -> bool:
        """One piece of what need not wait for the compiler, or for the last case."""
        if not (self._has_gpu and self._examiner.device.runs_binaries):
            return False
        if not self._checker.failed_cases and self._prepare():
            return True
        for recording in self._inbox.waiting:
            if not recording.after and recording.case not in self._screened:
                self._screened.add(recording.case)
                self._checker.screen(self._cases[recording.case], recording)
                return True
        is_due = self._timed and self._quick.issuperset(self._timed) and not self._checker.failed_cases
        if is_due and self._times is None and self._job.may_time_early:
            self._time()
            return True
        return False

    def _prepare(self) -> bool:
        try:
            return next(self._preparations, False)
        except Exception:  # it will come again where it counts, and be reported there
            return False

    def _time(self) -> None:
        self._times, timer = [], self._timer
        passed = [self._checker.passed[name] for name in self._timed if name in self._checker.passed]
        if not (passed and self._examiner.device.runs_binaries):
            return
        while self._prepare():
            pass
        if reference := self._examiner.problem.reference:
            reference.await_compilers()
        with self._examiner.gpu("alone"):
            for configs in passed:
                try:
                    with out_of_gpu_memory_as_fault():
                        self._times += timer.time(configs)
                except Fault as fault:
                    failed = timer.in_hand or configs[0]
                    self._times = summary([dataclasses.replace(failed, fault=fault)])
                    if isinstance(fault, DeviceFault):
                        self._examiner.device = SIMULATOR
                    return
