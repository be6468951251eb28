"""What replay does for a problem while it waits, so that no student pays for a first use.

It checks the reference at the example as if it were a submission and, on a GPU, makes torch load the
kernels that the other cases need.
"""

from warpgrade_sandbox.devices.cuda.stopwatch import FLUSH_BYTES, Stopwatch
from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.protocol.base import MIB
from warpgrade_sandbox.protocol.replay import ReplayJob
from warpgrade_sandbox.replay.authors_code import authors_code
from warpgrade_sandbox.replay.examiner import Examiner
from warpgrade_sandbox.replay.plan import Plan
from warpgrade_sandbox.replay.problem import Problem

# The timed buffers, their float64 twins and the baselines', as a multiple of the inputs and outputs.
_WORKING_SETS = 11


def rehearse(job: ReplayJob, problem: Problem, device: Device) -> None:
    task, reference = job.task, problem.reference
    wanted = FLUSH_BYTES + _WORKING_SETS * max(case.minimum_bytes for case in task.cases)
    device.reserve_memory(min(wanted, task.limits.gpu_memory_mib * MIB // 2))
    if reference:
        with authors_code():
            plan = Plan(reference.trace(task.cases[0]), reference.kernels)
        Examiner(job, problem, device).examine(task.cases[0], plan)
    if not device.runs_binaries:
        return
    for case in task.cases:
        inputs = problem.fresh_inputs(case, job.draws[-1], device)()
        problem.expected(case, inputs)
        if case.timed:
            problem.settle_precision(case, job.draws[0], device)
            if reference:
                reference.outputs(case, inputs, device, task.limits)
            for baseline in problem.baselines(case, inputs).values():
                baseline()
    Stopwatch()
