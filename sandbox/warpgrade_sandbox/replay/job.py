"""One replay: check each recording as it arrives, then time the kernel."""

from warpgrade_sandbox import cuda_driver
from warpgrade_sandbox.channel import Channel
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.protocol import TO_REPLAY, Card, Finish, Kernel, ProblemBroken, Replayed, ReplayJob
from warpgrade_sandbox.replay.checker import Checker
from warpgrade_sandbox.replay.kernels import Kernels
from warpgrade_sandbox.replay.problem import Problem, ProblemError
from warpgrade_sandbox.replay.timing import Timer


def serve(channel: Channel, real_card: Card | None) -> None:
    job = ReplayJob.model_validate_json(channel.receive())
    if real_card:
        cuda_driver.limit_allocator(real_card, job.task.limits.gpu_memory_mib)
    try:
        channel.send(_replay(job, channel, has_gpu=real_card is not None))
    except ProblemError as error:
        channel.send(ProblemBroken(detail=str(error)))


def _replay(job: ReplayJob, channel: Channel, has_gpu: bool) -> Replayed:
    cases = {case.name: case for case in job.task.cases}
    problem = Problem(job)
    kernels = Kernels(job.task.card, compiles=has_gpu)
    checker = Checker(job, problem, kernels, has_gpu)
    while not isinstance(message := TO_REPLAY.validate_json(channel.receive()), Finish):
        if isinstance(message, Kernel):
            kernels.add(message)
        else:
            channel.send(checker.check(cases[message.case], message))
    if not (message.timed and checker.to_time):
        return Replayed()
    timer, times = Timer(job, problem, checker), []
    for attempt in checker.to_time:
        try:
            times += timer.time(attempt)
        except Fault as fault:
            attempt.fault = fault
            return Replayed(failed=attempt.result())
    return Replayed(times=times)
