"""This machine's NVIDIA GPUs, as their driver describes them. Opens no CUDA context."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pynvml

from warpgrade.errors import UsageError
from warpgrade_sandbox.protocol.base import KIB

_DEVICES = Path("/dev")
_SHARED_DEVICE_FILES = ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "dxg")  # the last is WSL 2's


@dataclass(frozen=True)
class Gpu:
    """A whole card, or one MIG instance of a card."""

    index: int  # the card's
    uuid: str
    name: str
    memory_bytes: int
    capability: int | None = None
    mig_names: tuple[str, ...] = ()  # of an instance: its card's UUID, and CARD:INSTANCE

    def is_named(self, name: str) -> bool:
        if name.startswith(("GPU-", "MIG-")):
            return any(whole.startswith(name) for whole in (self.uuid, *self.mig_names))
        return name in (str(self.index), *self.mig_names)

    def free_bytes(self) -> int:
        return _free_and_total_bytes(pynvml.nvmlDeviceGetHandleByUUID(self.uuid))[0]

    def answers(self) -> bool:
        try:
            self.free_bytes()
        except pynvml.NVMLError:
            return False
        return True

    def busy_percent(self) -> int:
        """Over the driver's last sample, of up to a second. 0 where it takes none, as under MIG."""
        if self.mig_names:
            return 0
        try:
            return int(pynvml.nvmlDeviceGetUtilizationRates(pynvml.nvmlDeviceGetHandleByUUID(self.uuid)).gpu)
        except pynvml.NVMLError_NotSupported:
            return 0


@dataclass(frozen=True)
class Inventory:
    gpus: tuple[Gpu, ...] = ()
    faults: tuple[str, ...] = ()  # why the driver, or a card that is there, cannot be used
    driver: str | None = None  # its version, if it answers


def take_inventory() -> Inventory:
    try:
        pynvml.nvmlInit()
        driver, count = pynvml.nvmlSystemGetDriverVersion(), pynvml.nvmlDeviceGetCount()
    except (pynvml.NVMLError_LibraryNotFound, pynvml.NVMLError_DriverNotLoaded):
        return Inventory()
    except pynvml.NVMLError_LibRmVersionMismatch:
        return Inventory(faults=("the NVIDIA driver was upgraded while it was loaded; restart the machine",))
    except pynvml.NVMLError as error:
        return Inventory(faults=(f"the NVIDIA driver refuses to answer: {error}",))
    gpus, faults = [], []
    for index in range(count):
        try:
            gpus += (found := list(_gpus_of_card(index)))
            if not found:
                faults.append(f"GPU {index} has MIG on, and no instance; make one with `nvidia-smi mig`")
        except pynvml.NVMLError as error:
            faults.append(f"GPU {index} does not answer: {error}")
    return Inventory(tuple(gpus), tuple(faults), driver)


def _gpus_of_card(index: int) -> Iterator[Gpu]:
    card = pynvml.nvmlDeviceGetHandleByIndex(index)
    major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(card)

    def described(handle: Any, *mig_names: str) -> Gpu:
        uuid, name = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle)
        return Gpu(index, uuid, name, _free_and_total_bytes(handle)[1], 10 * major + minor, mig_names)

    if not _has_mig_on(card):
        yield described(card)
        return
    for place in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
        with contextlib.suppress(pynvml.NVMLError_NotFound, pynvml.NVMLError_NoPermission):  # or another's
            instance = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, place)
            yield described(instance, pynvml.nvmlDeviceGetUUID(card), f"{index}:{place}")


def _has_mig_on(card: Any) -> bool:
    try:
        return bool(pynvml.nvmlDeviceGetMigMode(card)[0] == pynvml.NVML_DEVICE_MIG_ENABLE)
    except (pynvml.NVMLError_NotSupported, pynvml.NVMLError_FunctionNotFound):
        return False


def _free_and_total_bytes(handle: Any) -> tuple[int, int]:
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
    except pynvml.NVMLError_NotSupported:  # unified memory: the GPU's is the machine's
        kib = dict(re.findall(r"(\w+): +(\d+)", Path("/proc/meminfo").read_text()))
        return int(kib["MemAvailable"]) * KIB, int(kib["MemTotal"]) * KIB
    return memory.free, memory.total


def device_files(uuid: str) -> list[str]:
    """Those through which a process reaches this GPU, as far as they can be found."""
    names = list(_SHARED_DEVICE_FILES)
    with contextlib.suppress(pynvml.NVMLError):  # under WSL 2 a card has no file of its own
        card = pynvml.nvmlDeviceGetHandleByUUID(uuid)
        if uuid.startswith("MIG-"):
            card = pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(card)
        names.append(f"nvidia{pynvml.nvmlDeviceGetMinorNumber(card)}")
    return [str(_DEVICES / name) for name in names if (_DEVICES / name).exists()]


def select(installed: Sequence[Gpu], names: Sequence[str]) -> tuple[Gpu, ...]:
    """Those that the setting names; or else those that CUDA_VISIBLE_DEVICES does; or else all."""
    if unknown := [name for name in names if not any(gpu.is_named(name) for gpu in installed)]:
        known = ", ".join(f"{gpu.index} ({gpu.uuid})" for gpu in installed) or "none"
        raise UsageError(f"WARPGRADE_GPUS names {', '.join(unknown)}, and this machine's GPUs are: {known}.")
    if not names and (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return tuple(installed)
    wanted = names or [name.strip() for name in (visible or "").split(",")]
    return tuple(gpu for gpu in installed if any(map(gpu.is_named, wanted)))
