"""One replay: check each recording as it arrives, then time the kernel or find out what is wrong."""

from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.protocol.channel import Channel
from warpgrade_sandbox.protocol.replay import Finish, ProblemBroken, Replayed, ReplayJob
from warpgrade_sandbox.replay.checker import Checker, out_of_gpu_memory_as_fault
from warpgrade_sandbox.replay.diagnosis import diagnose
from warpgrade_sandbox.replay.inbox import Inbox
from warpgrade_sandbox.replay.problem import Problem, ProblemError
from warpgrade_sandbox.replay.profiling import Profiler, listing
from warpgrade_sandbox.replay.rehearsal import rehearse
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
            if self._problem is None or self._problem.files != job.files:
                self._problem = Problem(job.files, device.card(job.task.card))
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
    checker = Checker(job, problem, inbox.kernels, device)
    timer = Timer(checker) if job.alternatives is None else Profiler(checker)
    while not isinstance(message := inbox.take(), Finish):
        checked = checker.check(cases[message.case], message)
        if isinstance(timer, Profiler) and device.runs_binaries and not checked.failure:
            timer.prepare(checker.attempts[-1])
        channel.send(checked)
    times = []
    for attempt in checker.attempts if message.timed else ():
        try:
            with out_of_gpu_memory_as_fault():
                times += timer.time(attempt) if attempt.case.timed and attempt.gpu_variants else []
        except Fault as fault:
            attempt.fault = fault
            return Replayed(failed=attempt.result())
    smallest_failure, causes = diagnose(checker)
    examples = [a for a in checker.attempts if a.case is job.task.cases[0] and not a.fault]
    return Replayed(
        times=times,
        disturbed=timer.was_disturbed,
        resources=timer.resources,
        smallest_failure=smallest_failure,
        causes=causes,
        listing=listing(checker, examples[0]) if examples and isinstance(timer, Profiler) else [],
    )
