"""What this host can do for a slot. Run as a program, it prints that as JSON, without importing torch."""

import ctypes
import errno
import importlib.util
import json
import os
import runpy
from pathlib import Path

from warpgrade_sandbox.slot import landlock, seccomp


def obstacle(needs_landlock: bool = True) -> str | None:
    """What keeps this host from confining a child."""
    try:
        seccomp.library()
    except OSError:
        return "libseccomp is missing; install the package libseccomp2, or libseccomp on RHEL and Fedora"
    if needs_landlock and (error := landlock.refusal()):
        return f"this host has no Landlock: {why_no_landlock(error, os.uname().release)}"
    return None


def why_no_landlock(error: int, release: str) -> str:
    version, _, build = release.partition("-")
    if error == errno.EOPNOTSUPP:
        return "its kernel has it turned off; add `landlock` to the kernel's `lsm=` list, and restart"
    if release.endswith("-Microsoft"):
        return "this is WSL 1; convert it with `wsl --set-version DISTRIBUTION 2`"
    if error != errno.ENOSYS:
        return "the container or service that this runs in forbids its system calls"
    if "microsoft" in build:
        return "this kernel of WSL 2 lacks it; run `wsl --update` in Windows"
    if ".el9" in build:
        return "RHEL 9 and its rebuilds have it only from 9.6 on; upgrade to that"
    return f"Linux {version} lacks it here; it takes 5.13 or later, built with it, and a container that allows it"


def _cuda_of_torch() -> int | None:
    """The major version that torch was built for. A driver runs every minor version of its own."""
    spec = importlib.util.find_spec("torch")
    version = (
        spec and spec.origin and runpy.run_path(str(Path(spec.origin).with_name("version.py"))).get("cuda")
    )
    return int(version.partition(".")[0]) if version else None


def _cuda_of_driver() -> int | None:
    """Asked of the library that torch will load, which NVIDIA's compatibility package may have replaced."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return None
    return version.value // 1000 or None


if __name__ == "__main__":
    print(
        json.dumps({"obstacle": obstacle(), "torch_cuda": _cuda_of_torch(), "driver_cuda": _cuda_of_driver()})
    )
