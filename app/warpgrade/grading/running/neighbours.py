"""Whether a limit that a file hit was the doing of others on the machine."""

import time

from warpgrade.grading.reporting.outcome import Outcome
from warpgrade.isolation.gpus import Gpu
from warpgrade_sandbox.protocol.base import MIB
from warpgrade_sandbox.protocol.slots import Limits

_STARVED_SHARE = 0.25  # of the time limit, spent waiting for a core
_BUSY_PERCENT = 50
_SETTLE_SECONDS = (
    1.2  # until the driver has freed the file's memory, and its sample no longer covers the file
)


def took_the_gpu_memory(gpu: Gpu | None, limits: Limits) -> bool:
    """To be asked once the file's processes have been killed."""
    if gpu is None:
        return False
    time.sleep(_SETTLE_SECONDS)
    return gpu.free_bytes() < limits.gpu_memory_mib * MIB


def took_the_time(gpu: Gpu | None, limits: Limits, outcome: Outcome) -> bool:
    for ending, seconds in (
        (outcome.capture_ending, limits.capture_seconds),
        (outcome.replay_ending, limits.replay_seconds),
    ):
        if ending and ending.limit == "time" and ending.starved_seconds > _STARVED_SHARE * seconds:
            return True
    if gpu is None:
        return False
    time.sleep(_SETTLE_SECONDS)
    return gpu.busy_percent() > _BUSY_PERCENT
