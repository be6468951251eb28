"""Which sandbox and device this machine will use, and why."""

import importlib.util
import platform
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from warpgrade.errors import SandboxError, UsageError
from warpgrade.isolation.containers import DockerLauncher
from warpgrade.isolation.gpus import Gpu, installed_gpus, select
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
class Machine:
    launcher: Launcher
    sandbox_reason: str
    gpus: tuple[Gpu, ...]  # empty on `sim`
    device_reason: str


def examine(settings: Settings) -> Machine:
    launcher, sandbox_reason = _choose_sandbox(settings)
    if settings.device == "sim":
        return Machine(launcher, sandbox_reason, (), "it was asked for")
    installed = installed_gpus()
    gpus = select(installed or [], settings.gpus)
    if gpus:
        obstacle = _gpu_obstacle(launcher)
    else:
        obstacle = (
            "no NVIDIA driver answers on this machine" if installed is None else "no NVIDIA GPU is visible"
        )
    if obstacle is None:
        return Machine(
            launcher, sandbox_reason, gpus, "this machine has " + ", ".join(gpu.name for gpu in gpus)
        )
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
