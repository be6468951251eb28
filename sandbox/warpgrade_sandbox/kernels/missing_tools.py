"""Stands in for what would need nvidia-smi or a profiler, which the sandbox does not have."""

import contextlib
from collections.abc import Iterable, Iterator

import torch
import triton
import triton.testing

from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.protocol.base import MIB


def install() -> None:
    vars(triton.testing).update(nvsmi=_query, set_gpu_clock=_leave_the_clocks)
    for name in vars(triton.testing).keys() & {"do_bench_proton", "do_bench_cudagraph_proton"}:
        vars(triton.testing)[name] = lambda *args, **kwargs: triton.testing.do_bench(*args, **kwargs)
    vars(torch.cuda)["clock_rate"] = lambda device=None: _query(["clocks.sm"])[0]


def _query(attrs: Iterable[str]) -> list[int]:
    """In MHz and MiB."""
    card = triton.runtime.driver.active.utils.get_device_properties(0)
    cores, memory = card["sm_clock_rate"] // 1000, card["mem_clock_rate"] // 1000
    clocks = {"sm": cores, "gr": cores, "graphics": cores, "mem": memory, "memory": memory}
    answers = {
        f"clocks.{kind}{part}": rate
        for kind in ("", "current.", "max.", "applications.", "default_applications.")
        for part, rate in clocks.items()
    }
    total = torch.cuda.get_device_properties(0).total_memory // MIB
    answers |= {"memory.total": total, "memory.free": total, "memory.used": 0, "count": 1, "index": 0}
    try:
        return [answers[name] for name in attrs]
    except KeyError as missing:
        raise Fault("unsupported-call", f"The grader lacks nvidia-smi, and cannot tell {missing}.") from None


@contextlib.contextmanager
def _leave_the_clocks(ref_sm_clock: int = 1350, ref_mem_clock: int = 1215) -> Iterator[tuple[float, float]]:
    tflops = triton.testing.get_max_tensorcore_tflops(torch.float16, 1000 * _query(["clocks.sm"])[0])
    yield tflops, triton.testing.get_dram_gbps()
