"""Whether a limit that a file hit was the doing of others on its GPU."""

import time

from warpgrade.grading.running.run import Result
from warpgrade.isolation.stations import Station
from warpgrade_sandbox.protocol.base import MIB

_BUSY_PERCENT = 50
# Until the driver has freed the file's memory, and its sample no longer covers the file.
_SETTLE_SECONDS = 1.2


def are_to_blame(result: Result, station: Station, is_last_try: bool) -> bool:
    """To be asked once the file's processes have been killed, and its place on the station given up."""
    judgement, gpu = result.judgement, station.gpu
    codes = {item.code for item in judgement.findings}
    if gpu is None or not codes & {"gpu-memory-limit", "time-limit"}:
        return False
    if "gpu-memory-limit" in codes:
        time.sleep(_SETTLE_SECONDS)
        return gpu.free_bytes() < judgement.task.limits.gpu_memory_mib * MIB
    capture = judgement.outcome.capture_ending
    if not result.captured_on_gpu and capture and capture.limit == "time":  # it had no GPU to wait for
        return False
    had_company = station.busy > 0
    time.sleep(_SETTLE_SECONDS)
    # Two endless kernels could excuse each other for ever, so at the last try only a stranger's work counts.
    if is_last_try and (had_company or station.busy > 0):
        return False
    return gpu.busy_percent() > _BUSY_PERCENT
