"""Findings for a sandbox that was killed or died."""

from warpgrade.grading.findings.codes import finding
from warpgrade.report import Finding
from warpgrade_sandbox.protocol.slots import MAX_SCRATCH_FILES, Ending, Limits


def death_finding(status: int, when: str) -> Finding:
    if status >= 0:
        return finding("exited-early", f"The process ended, with status {status}, {when}.")
    name = _LINUX_SIGNALS.get(-status, f"signal {-status}")
    return finding("crashed", f"The process was killed by {name} {when}.")


# The sandbox runs on Linux even where the service does not.
_LINUX_SIGNALS = {
    4: "SIGILL",
    6: "SIGABRT",
    7: "SIGBUS",
    8: "SIGFPE",
    9: "SIGKILL",
    11: "SIGSEGV (a segmentation fault)",
    14: "SIGALRM",
    15: "SIGTERM",
    31: "SIGSYS",
}


def limit_finding(ending: Ending, who: str, seconds: float, limits: Limits) -> Finding:
    assert ending.limit
    code, what = {
        "time": ("time-limit", f"took longer than {seconds:g} s"),
        "memory": ("memory-limit", f"used more than {limits.memory_mib:,} MiB of memory"),
        "gpu-memory": ("gpu-memory-limit", f"used more than {limits.gpu_memory_mib:,} MiB of GPU memory"),
        "tasks": ("too-many-processes", f"started more than {limits.tasks} processes and threads"),
        "scratch": (
            "scratch-limit",
            f"filled its disk of {limits.scratch_mib:,} MiB and {MAX_SCRATCH_FILES:,} files",
        ),
        "recording": (
            "recording-too-large",
            f"made more than {limits.recording_mib} MiB of launches and kernels",
        ),
    }[ending.limit]
    return finding(code, f"{who} {what}.")
