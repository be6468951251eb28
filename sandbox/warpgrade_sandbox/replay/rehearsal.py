"""What replay does for a problem while it waits, so that no student pays for a first use."""

import contextlib
from collections.abc import Iterator

from warpgrade_sandbox.devices.cuda.stopwatch import FLUSH_BYTES
from warpgrade_sandbox.protocol.base import MIB
from warpgrade_sandbox.protocol.replay import Replayed
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.replay.authors_code import authors_code
from warpgrade_sandbox.replay.examiner import Examiner
from warpgrade_sandbox.replay.plan import Plan
from warpgrade_sandbox.replay.timing import Timer

# The timed buffers, their float64 twins and the baselines', as a multiple of the inputs and outputs.
_WORKING_SETS = 11
_LIGHT_BYTES = 16 * MIB


def rehearse(examiner: Examiner) -> Replayed:
    """Before a job has come, it also checks the reference at the example, as if that were a submission."""
    prepare(examiner)
    if reference := examiner.problem.reference:
        example = examiner.job.task.cases[0]
        with authors_code():
            plan = Plan(reference.trace(example), reference.kernels)
        examiner.examine(example, plan)
        reference.await_compilers()
    return Replayed()


def time_baselines(examiner: Examiner) -> Replayed:
    prepare(examiner)
    if reference := examiner.problem.reference:
        reference.await_compilers()
    with examiner.gpu("alone"):
        times = (timer := Timer(examiner)).time_baselines(examiner.job.task.cases[0])
    return Replayed(times=times, disturbed=timer.was_disturbed)


def prepare(examiner: Examiner) -> None:
    for _ in preparations(examiner) if examiner.device.runs_binaries else ():
        pass


def preparations(examiner: Examiner) -> Iterator[bool]:
    """In short steps: starts the reference's compiles, and makes torch load the kernels that the problem needs."""
    job, problem, device = examiner.job, examiner.problem, examiner.device
    cases = job.task.cases
    example, timed = cases[0], [case for case in cases if case.timed and job.times_baselines]
    wanted = FLUSH_BYTES + _WORKING_SETS * max(case.minimum_bytes for case in cases)
    device.reserve_memory(min(wanted, job.task.limits.gpu_memory_mib * MIB // 2))
    for case in (example, *timed) if problem.reference else ():
        assert problem.reference
        problem.reference.trace(case)
        yield True
    if not job.is_for_baselines:
        # Loading takes long, and the work at the example is too little to disturb a timing. So it takes no turn.
        for draw in job.draws:
            inputs = problem.stand_in_inputs(example, draw, device)
        problem.expected(example, inputs)
        yield True
    for case in timed:
        # torch may build a kernel for the shape first, which takes long, and others cannot wait for that.
        is_light = case.minimum_bytes <= _LIGHT_BYTES
        with contextlib.nullcontext() if is_light else examiner.gpu("shared"):
            _run_the_baselines(examiner, case)
        yield True


def _run_the_baselines(examiner: Examiner, case: Case) -> None:
    problem, draw, device = examiner.problem, examiner.job.draws[0], examiner.device
    problem.settle_precision(case, draw, device)
    for baseline in problem.baselines(case, problem.stand_in_inputs(case, draw, device)).values():
        baseline()
    device.finish()
