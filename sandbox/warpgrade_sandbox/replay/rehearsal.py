"""What replay can do for a problem while it waits: compile the reference, and load torch's kernels."""

import torch

from warpgrade_sandbox.protocol import MIB, ReplayJob
from warpgrade_sandbox.replay import comparison
from warpgrade_sandbox.replay.problem import Problem
from warpgrade_sandbox.replay.timing import FLUSH_BYTES

# The inputs, the outputs, their float64 twins and the baselines', as a multiple of the first two.
_WORKING_SETS = 9


def rehearse(job: ReplayJob, problem: Problem, has_gpu: bool) -> None:
    device = "cuda" if has_gpu else "cpu"
    cases = job.task.cases if has_gpu else job.task.cases[:1]
    if has_gpu:
        # Asking the driver for memory waits on every neighbour's start and exit. torch keeps this block.
        wanted = FLUSH_BYTES + _WORKING_SETS * max(case.minimum_bytes for case in cases)
        torch.empty(min(wanted, job.task.limits.gpu_memory_mib * MIB // 2), dtype=torch.uint8, device=device)
    for position, case in enumerate(cases):
        for draw in job.draws if position == 0 or case.timed else job.draws[-1:]:
            inputs = problem.fresh_inputs(case, draw, device)()
        for name, expected in problem.expected(case, inputs).items():
            comparison.largest_error(expected.to(getattr(torch, case.outputs[name].dtype)), expected, draw)
        if position == 0 or case.timed:
            problem.reference(case, inputs, device)[0]()
            for baseline in problem.baselines(case, inputs).values():
                baseline()
    if has_gpu:
        torch.cuda.synchronize()
