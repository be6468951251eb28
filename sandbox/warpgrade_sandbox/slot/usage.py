"""Sums what a child and its descendants use."""

import contextlib
import os
import re
from pathlib import Path

import pynvml

from warpgrade_sandbox.protocol.base import KIB, MIB
from warpgrade_sandbox.protocol.slots import MAX_SCRATCH_FILES, Limit, Limits
from warpgrade_sandbox.slot import group

_RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap|VmPTE):\s*(\d+)", re.MULTILINE)
_PROPORTIONAL = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s*(\d+)", re.MULTILINE)
_THREADS = re.compile(rb"^Threads:\s*(\d+)", re.MULTILINE)


class Meter:
    def __init__(self, scratch: str, scratch_is_mount: bool, gpu: bool) -> None:
        self._scratch, self._scratch_is_mount = scratch, scratch_is_mount
        self._gpus = []
        if gpu:
            pynvml.nvmlInit()
            self._gpus = [
                pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())
            ]

    def broken_limit(self, members: list[int], limits: Limits) -> Limit | None:
        statuses = [_read(pid, "status") for pid in members]
        if sum(_total(_THREADS, status) for status in statuses) > limits.tasks:
            return "tasks"
        resident = [_total(_RESIDENT, status) for status in statuses]
        if sum(resident) * KIB > limits.memory_mib * MIB:
            # Forks share pages. The exact sum is slow, so it is taken only when it matters.
            shares = (_total(_PROPORTIONAL, _read(pid, "smaps_rollup")) for pid in members)
            exact = sum(share or whole for share, whole in zip(shares, resident, strict=True))
            if max(exact, *resident) * KIB > limits.memory_mib * MIB:
                return "memory"
        used_bytes, files = self._scratch_use(members)
        if used_bytes > limits.scratch_mib * MIB or files > MAX_SCRATCH_FILES:
            return "scratch"
        if self._gpu_bytes(members) > limits.gpu_memory_mib * MIB:
            return "gpu-memory"
        return None

    def resident_bytes(self, members: list[int]) -> int:
        return sum(_total(_RESIDENT, _read(pid, "status")) for pid in members) * KIB

    def _scratch_use(self, members: list[int]) -> tuple[int, int]:
        if self._scratch_is_mount:
            disk = os.statvfs(self._scratch)
            return (disk.f_blocks - disk.f_bfree) * disk.f_frsize, disk.f_files - disk.f_ffree
        sizes: dict[int, int] = {}
        folders = [self._scratch]
        while folders and len(sizes) <= MAX_SCRATCH_FILES:
            try:
                for entry in os.scandir(folders.pop()):
                    sizes[entry.inode()] = 512 * entry.stat(follow_symlinks=False).st_blocks
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:  # a folder that hides from the count
                return 0, MAX_SCRATCH_FILES + 1
        for pid in members:  # deleted files that are still open
            with contextlib.suppress(OSError):
                for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                    if (status := descriptor.stat()).st_nlink == 0:
                        sizes[status.st_ino] = 512 * status.st_blocks
        return sum(sizes.values()), len(sizes)

    def _gpu_bytes(self, members: list[int]) -> int:
        with contextlib.suppress(pynvml.NVMLError):
            users = [user for gpu in self._gpus for user in pynvml.nvmlDeviceGetComputeRunningProcesses(gpu)]
            return sum(user.usedGpuMemory or 0 for user in users if user.pid in members)
        return 0


def _read(pid: int, name: str) -> bytes:
    """Once a process's first thread has exited, only its other threads report its memory."""
    texts = (group.read(f"{thread}/{name}") for thread in group.threads(pid))
    return next((text for text in texts if b"Anon" in text), b"Threads: 1")


def _total(pattern: re.Pattern[bytes], text: bytes) -> int:
    return sum(map(int, pattern.findall(text)))
