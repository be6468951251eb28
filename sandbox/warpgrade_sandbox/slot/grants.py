"""The files that a child may open: the system, Python and its packages, and its own scratch."""

import glob
import os
import sys
import sysconfig
import zoneinfo
from collections.abc import Iterator, Sequence
from pathlib import Path

from warpgrade_sandbox.slot.landlock import LIST, OWN, READ, READ_WRITE

_SYSTEM = """
    /usr/bin /usr/lib /usr/lib64 /usr/libexec /usr/local/lib /bin /lib /lib64
    /etc/ld.so.cache /etc/localtime /dev/urandom /dev/random
    /proc/cpuinfo /proc/meminfo /proc/self /sys/devices/system
"""
_GPU_SYSTEM = """
    /proc/devices /proc/driver/nvidia /proc/filesystems /proc/modules /proc/sys/vm
    /sys/bus/pci /sys/devices /sys/module
"""


def grants(hidden: Sequence[str], scratch: str, gpu: bool) -> Iterator[tuple[str, int]]:
    # Wherever the service is installed, the bundled problems are inside it.
    installed = [path for entry in sys.path if (path := Path(entry, "warpgrade")).exists()]
    secrets = [path.resolve() for path in (*map(Path, hidden), *installed)]
    readable = [*_SYSTEM.split(), *(_GPU_SYSTEM.split() if gpu else ()), *_python_paths()]
    readable += filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    for path in dict.fromkeys(Path(path).resolve() for path in readable):
        yield from _around(path, secrets)
    yield from ((device, READ_WRITE) for device in ("/dev/null", "/dev/zero"))
    if gpu:
        # CUDA names its threads through /proc.
        yield from (
            (path, READ_WRITE) for path in (*glob.glob("/dev/nvidia*"), "/dev/dxg", "/proc/self/task")
        )
    yield scratch, OWN


def _python_paths() -> Iterator[str]:
    yield from (
        sys.executable,
        f"{sys.prefix}/pyvenv.cfg",
        f"{sys.base_prefix}/lib",
        *zoneinfo.TZPATH,  # conda's Python has its own
        sysconfig.get_path("stdlib"),
    )
    # A folder on the path may be anything of the user's. One that holds distributions is Python's.
    yield from (entry for entry in sys.path if entry and next(Path(entry).glob("*.dist-info"), None))
    for name in ("warpgrade_sandbox", "numpy", "torch", "triton"):
        yield from sys.modules[name].__path__


def _around(path: Path, secrets: list[Path]) -> Iterator[tuple[str, int]]:
    """Landlock can only allow, so a folder that holds a secret is granted entry by entry."""
    if any(path.is_relative_to(secret) for secret in secrets):
        return
    if not any(secret.is_relative_to(path) for secret in secrets):
        yield str(path), READ
        return
    if str(path) in map(os.path.realpath, sys.path):
        yield str(path), LIST  # imports list it
    for entry in path.iterdir():
        if not entry.is_symlink():
            yield from _around(entry, secrets)
