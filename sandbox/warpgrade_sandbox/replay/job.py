"""One replay: check each recording as it arrives, then time the kernel or find out what is wrong."""

from warpgrade_sandbox.devices.cuda import api
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.problem_check.job import check_authors_code
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.protocol.channel import Channel
from warpgrade_sandbox.protocol.problem_check import FIRST_TO_REPLAY, ProblemCheckJob
from warpgrade_sandbox.protocol.replay import Finish, ProblemBroken, Replayed, ReplayJob
from warpgrade_sandbox.replay.checker import Checker, out_of_gpu_memory_as_fault
from warpgrade_sandbox.replay.diagnosis import diagnose
from warpgrade_sandbox.replay.inbox import Inbox
from warpgrade_sandbox.replay.problem import Problem, ProblemError
from warpgrade_sandbox.replay.profiling import Profiler, listing
from warpgrade_sandbox.replay.rehearsal import rehearse
from warpgrade_sandbox.replay.timing import Timer


def serve(channel: Channel, real_card: Card | None) -> None:
    problem = None
    try:
        while True:
            job = FIRST_TO_REPLAY.validate_json(channel.receive())
            if isinstance(job, ProblemCheckJob):
                check_authors_code(job, channel, real_card)
                return
            if real_card:
                api.limit_allocator(real_card, job.task.limits.gpu_memory_mib)
            if problem is None or problem.files != job.files:
                problem = Problem(job.files, real_card or job.task.card)
            problem.begin(job.seed)
            if job.seed is not None:
                channel.send(_replay(job, problem, channel, has_gpu=real_card is not None))
                return
            rehearse(job, problem, has_gpu=real_card is not None)
            channel.send(Replayed())
    except ProblemError as error:
        channel.send(ProblemBroken(detail=str(error)))


def _replay(job: ReplayJob, problem: Problem, channel: Channel, has_gpu: bool) -> Replayed:
    cases = {case.name: case for case in job.task.cases}
    inbox = Inbox(channel, job.task.card, compiles=has_gpu)
    checker = Checker(job, problem, inbox.kernels, has_gpu)
    timer = Timer(checker) if job.alternatives is None else Profiler(checker)
    while not isinstance(message := inbox.take(), Finish):
        checked = checker.check(cases[message.case], message)
        if isinstance(timer, Profiler) and has_gpu and not checked.failure:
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
