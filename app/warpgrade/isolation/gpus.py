"""This machine's NVIDIA GPUs, as their driver describes them. Opens no CUDA context."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import pynvml

from warpgrade.errors import UsageError


@dataclass(frozen=True)
class Gpu:
    index: int
    uuid: str
    name: str
    memory_bytes: int

    def is_named(self, name: str) -> bool:
        return name == str(self.index) or (name.startswith("GPU-") and self.uuid.startswith(name))

    def free_bytes(self) -> int:
        return int(pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(self.index)).free)

    def answers(self) -> bool:
        try:
            self.free_bytes()
        except pynvml.NVMLError:
            return False
        return True

    def busy_percent(self) -> int:
        """Over the driver's last sample, of up to a second."""
        return int(pynvml.nvmlDeviceGetUtilizationRates(pynvml.nvmlDeviceGetHandleByIndex(self.index)).gpu)


def installed_gpus() -> list[Gpu] | None:
    """None where no driver answers."""
    try:
        pynvml.nvmlInit()
        handles = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
        return [
            Gpu(
                i,
                pynvml.nvmlDeviceGetUUID(h),
                pynvml.nvmlDeviceGetName(h),
                pynvml.nvmlDeviceGetMemoryInfo(h).total,
            )
            for i, h in enumerate(handles)
        ]
    except pynvml.NVMLError:
        return None


def select(installed: Sequence[Gpu], names: Sequence[str]) -> tuple[Gpu, ...]:
    """Those that the setting names; or else those that CUDA_VISIBLE_DEVICES does; or else all."""
    if unknown := [name for name in names if not any(gpu.is_named(name) for gpu in installed)]:
        known = ", ".join(f"{gpu.index} ({gpu.uuid})" for gpu in installed) or "none"
        raise UsageError(f"WARPGRADE_GPUS names {', '.join(unknown)}, and this machine's GPUs are: {known}.")
    if not names and (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return tuple(installed)
    wanted = names or [name.strip() for name in (visible or "").split(",")]
    return tuple(gpu for gpu in installed if any(map(gpu.is_named, wanted)))
