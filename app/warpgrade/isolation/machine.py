"""Which sandbox and device this machine will use, and why."""

import importlib.util
import os
import platform
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pynvml

from warpgrade.errors import SandboxError, UsageError
from warpgrade.isolation.containers import DockerLauncher
from warpgrade.isolation.launcher import Launcher
from warpgrade.isolation.local import LocalLauncher, slot_environment
from warpgrade.settings import Settings

_WAYS_FORWARD = """\
Ways forward:
  - Install and start Docker (Docker Desktop on macOS and Windows), then run `warpgrade build-image`.
  - Run warpgrade on Linux 5.13 or later; on Windows, WSL 2 is that.
  - Send the file to a warpgrade server, such as your course's."""
_WITHOUT_A_SANDBOX = "\n  - For a file that you trust, pass `--sandbox none`."


@dataclass(frozen=True)
class Gpu:
    uuid: str
    name: str
    memory_bytes: int


@dataclass(frozen=True)
class Machine:
    launcher: Launcher
    sandbox_reason: str
    gpus: tuple[Gpu, ...]  # empty on `sim`
    device_reason: str


def examine(settings: Settings) -> Machine:
    launcher, sandbox_reason = _choose_sandbox(settings)
    if settings.device == "sim":
        return Machine(launcher, sandbox_reason, (), "it was asked for")
    gpus, obstacle = _find_gpus()
    obstacle = obstacle or _gpu_obstacle(launcher)
    if obstacle is None:
        return Machine(launcher, sandbox_reason, gpus, f"this machine has an {gpus[0].name}")
    if settings.device == "cuda":
        raise UsageError(
            f"The device cuda cannot be used: {obstacle}. Pass `--device sim` to grade without it."
        )
    return Machine(launcher, sandbox_reason, (), obstacle)


def _choose_sandbox(settings: Settings) -> tuple[Launcher, str]:
    obstacles = []
    if settings.sandbox != "docker":
        confined = settings.sandbox != "none"
        if (obstacle := _python_obstacle() or (_confinement_obstacle() if confined else None)) is None:
            reason = (
                "this host has Landlock and seccomp" if settings.sandbox == "auto" else "it was asked for"
            )
            return LocalLauncher(confined), reason
        obstacles.append(f"local: {obstacle}")
    if settings.sandbox in ("auto", "docker"):
        try:
            return DockerLauncher(settings), "; ".join(obstacles) or "it was asked for"
        except SandboxError as error:
            obstacles.append(f"docker: {error}")
    listed = "".join(f"  {obstacle}\n" for obstacle in obstacles)
    unconfined = "" if _python_obstacle() else _WITHOUT_A_SANDBOX
    raise SandboxError(f"No sandbox can run here.\n{listed}{_WAYS_FORWARD}{unconfined}")


def _python_obstacle() -> str | None:
    if sys.platform != "linux":
        return f"Triton runs only on Linux, and this is {platform.system().replace('Darwin', 'macOS')}"
    missing = [name for name in ("numpy", "torch", "triton") if importlib.util.find_spec(name) is None]
    return f"{' and '.join(missing)} must be installed" if missing else None


def _confinement_obstacle() -> str | None:
    probe = [sys.executable, "-P", "-m", "warpgrade_sandbox.slot.host"]
    return (
        subprocess.run(
            probe, env=slot_environment(), capture_output=True, text=True, check=False
        ).stdout.strip()
        or None
    )


def _find_gpus() -> tuple[tuple[Gpu, ...], str | None]:
    try:
        pynvml.nvmlInit()
        handles = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
        gpus = [
            Gpu(
                pynvml.nvmlDeviceGetUUID(h),
                pynvml.nvmlDeviceGetName(h),
                pynvml.nvmlDeviceGetMemoryInfo(h).total,
            )
            for h in handles
        ]
    except pynvml.NVMLError:
        return (), "no NVIDIA driver answers on this machine"
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = [name.strip() for name in visible.split(",") if name.strip()]
        gpus = [
            gpu for i, gpu in enumerate(gpus) if any(n == str(i) or gpu.uuid.startswith(n) for n in names)
        ]
    return tuple(gpus), None if gpus else "no NVIDIA GPU is visible"


def _gpu_obstacle(launcher: Launcher) -> str | None:
    if isinstance(launcher, DockerLauncher):
        return (
            None
            if launcher.can_pass_gpu()
            else "Docker has no NVIDIA container toolkit, and docker_devices is empty"
        )
    spec = importlib.util.find_spec("torch")
    has_cuda = spec and spec.origin and (Path(spec.origin).parent / "lib" / "libtorch_cuda.so").exists()
    return None if has_cuda else "the installed torch is a CPU build"
