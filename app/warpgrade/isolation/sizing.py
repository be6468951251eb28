"""How many grades a machine takes at once, from its cores and its GPUs' memory."""

import os
from dataclasses import dataclass

from warpgrade.errors import UsageError
from warpgrade.isolation.gpus import Gpu
from warpgrade.settings import Settings
from warpgrade_sandbox.protocol.base import MIB
from warpgrade_sandbox.protocol.slots import Limits

_MOST_SLOTS = 8  # past this, one GPU times no more kernels
_MOST_ASSISTANTS = 4
_DEFAULT_CAP = 0.8
_LEAST_SHARE_MIB = 2304  # a CUDA context, and the check of a large case


@dataclass(frozen=True)
class Size:
    slots: int
    gpu_share_mib: int | None  # the most that one process may take, so that all stay within the cap
    contexts: int = 0  # the processes that may have one

    @property
    def captures_on_gpu(self) -> int:
        """Most captures need no context, so most contexts go to replay, whose children take longest to renew."""
        return max(1, self.slots // 3) if self.contexts > self.slots else 0

    @property
    def replays(self) -> int:
        return max(self.slots, self.contexts - self.captures_on_gpu)


def assistants_for(cores: int) -> int:
    return min(_MOST_ASSISTANTS, cores // 2)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def size_for(settings: Settings, gpu: Gpu | None, cores: int) -> Size:
    """`cores` are this device's part of the machine's."""
    by_cores = min(_MOST_SLOTS, max(2, cores // 2))  # a grade keeps about two busy
    if gpu is None:
        return Size(settings.slots or by_cores, None)
    total_mib = gpu.memory_bytes // MIB
    cap_mib = min(settings.gpu_memory_mib or int(_DEFAULT_CAP * total_mib), total_mib)
    contexts = 1 if settings.hardened else 2
    slots = settings.slots or max(1, min(by_cores, cap_mib // (contexts * Limits().gpu_memory_mib)))
    if (share_mib := cap_mib // (slots * contexts)) < _LEAST_SHARE_MIB:
        raise UsageError(
            f"{cap_mib:,} MiB of the {gpu.name} is too little for {slots * contexts} processes of "
            f"{_LEAST_SHARE_MIB:,} MiB. Raise WARPGRADE_GPU_MEMORY_MIB, lower WARPGRADE_SLOTS, "
            "set WARPGRADE_HARDENED=1, or pass `--device sim`."
        )
    return Size(slots, share_mib, slots * contexts)
