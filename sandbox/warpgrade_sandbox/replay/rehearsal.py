"""What replay does for a problem while it waits, so that no student pays for a first use.

It checks the reference kernel at the example as if it were a submission and, on a GPU, makes torch
load the kernels that the other cases need.
"""

from warpgrade_sandbox.devices.cuda.stopwatch import FLUSH_BYTES, Stopwatch
from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.protocol.base import MIB
from warpgrade_sandbox.protocol.replay import ReplayJob
from warpgrade_sandbox.replay.checker import Checker
from warpgrade_sandbox.replay.kernels import Kernels
from warpgrade_sandbox.replay.problem import Problem
from warpgrade_sandbox.tracing.recorder import Recorder

# The timed buffers, their float64 twins and the baselines', as a multiple of the inputs and outputs.
_WORKING_SETS = 11


def rehearse(job: ReplayJob, problem: Problem, device: Device) -> None:
    task = job.task
    wanted = FLUSH_BYTES + _WORKING_SETS * max(case.minimum_bytes for case in task.cases)
    device.reserve_memory(min(wanted, task.limits.gpu_memory_mib * MIB // 2))
    if problem.has_reference:
        _check_the_reference(job, problem, device)
    if not device.runs_binaries:
        return
    for case in task.cases:
        inputs = problem.fresh_inputs(case, job.draws[-1], "cuda")()
        problem.expected(case, inputs)
        if case.timed:
            if problem.has_reference:
                problem.reference(case, inputs, device)[0]()
            for baseline in problem.baselines(case, inputs).values():
                baseline()
    Stopwatch()


def _check_the_reference(job: ReplayJob, problem: Problem, device: Device) -> None:
    example, kernels = job.task.cases[0], Kernels(job.task.card, compiles=device.runs_binaries)
    tensors, calls = problem.reference_calls(example, "cpu")
    recorder = Recorder(job.task.kernel, calls[-1].function if calls else None, kernels.add)
    for name, tensor in tensors.items():
        recorder.name_argument(name, tensor)
    for call in calls:
        recorder.add([call])
    as_solve = job.model_copy(update={"task": job.task.model_copy(update={"entry": "solve"})})
    Checker(as_solve, problem, kernels, device).check(example, recorder.finish(example.name, None))
