"""One replay: check each recording as it arrives, then time the kernel or find out what is wrong."""

from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.protocol.channel import Channel
from warpgrade_sandbox.protocol.replay import Finish, ProblemBroken, Replayed, ReplayJob
from warpgrade_sandbox.replay.authors_code import ProblemError
from warpgrade_sandbox.replay.checker import Checker
from warpgrade_sandbox.replay.diagnosis import diagnose
from warpgrade_sandbox.replay.examination import summary
from warpgrade_sandbox.replay.examiner import Examiner, out_of_gpu_memory_as_fault
from warpgrade_sandbox.replay.inbox import Inbox
from warpgrade_sandbox.replay.problem import Problem
from warpgrade_sandbox.replay.profiling import Profiler, listing
from warpgrade_sandbox.replay.rehearsal import rehearse
from warpgrade_sandbox.replay.studying import studies_of
from warpgrade_sandbox.replay.timing import Timer


class Replayer:
    """Keeps the problem that it has rehearsed for the job that follows."""

    def __init__(self, channel: Channel, device: Device) -> None:
        self._channel, self._device = channel, device
        self._problem: Problem | None = None

    def serve(self, job: ReplayJob) -> bool:
        """Returns whether another job is to follow."""
        device = self._device
        device.limit_memory(job.task.limits.gpu_memory_mib)
        try:
            if self._problem is None or (self._problem.files, self._problem.contract) != (
                job.files,
                job.task.contract,
            ):
                self._problem = Problem(job.files, job.task.contract, device, device.card(job.task.card))
            self._problem.begin(job.seed)
            if job.seed is None:
                rehearse(job, self._problem, device)
                self._channel.send(Replayed())
                return True
            self._channel.send(_replay(job, self._problem, self._channel, device))
        except ProblemError as error:
            self._channel.send(ProblemBroken(detail=str(error)))
        return False


def _replay(job: ReplayJob, problem: Problem, channel: Channel, device: Device) -> Replayed:
    cases = {case.name: case for case in job.task.cases}
    inbox = Inbox(channel, job.task.card, compiles=device.runs_binaries)
    examiner = Examiner(job, problem, device)
    checker = Checker(examiner, inbox.kernels)
    timer = Timer(examiner) if job.alternatives is None else Profiler(examiner)
    while not isinstance(message := inbox.take(), Finish):
        checked = checker.check(cases[message.case], message)
        if isinstance(timer, Profiler) and device.runs_binaries and not (checked.failure or checked.after):
            timer.prepare(checker.passed[message.case][0])
        channel.send(checked)
    times = []
    for name, configs in checker.passed.items() if message.timed and examiner.device.runs_binaries else ():
        try:
            with out_of_gpu_memory_as_fault():
                times += timer.time(configs) if cases[name].timed else []
        except Fault as fault:
            failed = timer.in_hand or configs[0]
            failed.fault = fault
            return Replayed(failed=summary([failed]))
    smallest_failure, causes = diagnose(checker)
    examples = checker.passed.get(job.task.cases[0].name)
    return Replayed(
        times=times,
        disturbed=timer.was_disturbed,
        resources=timer.resources,
        torch_shares=timer.torch_shares,
        studies=studies_of(checker.passed, timer.fastest, job),
        smallest_failure=smallest_failure,
        causes=causes,
        listing=listing(examples[0].plan, job.task) if examples and isinstance(timer, Profiler) else [],
    )
