"""Which sandbox and device this machine will use, and why."""

import importlib.util
import logging
import platform
import sys
from dataclasses import dataclass

from warpgrade.errors import SandboxError, UsageError
from warpgrade.isolation.containers import DockerLauncher
from warpgrade.isolation.gpus import Gpu, Inventory, select, take_inventory
from warpgrade.isolation.launcher import Launcher
from warpgrade.isolation.local import LocalLauncher
from warpgrade.isolation.probe import probe_image, probe_locally
from warpgrade.settings import Settings

log = logging.getLogger(__name__)

_WAYS_FORWARD = """\
Ways forward:
  - Install and start Docker (Docker Desktop on macOS and Windows), then run `warpgrade build-image`.
  - Run warpgrade on a Linux with Landlock, such as Ubuntu 22.04, Debian 12, RHEL 9.6, or WSL 2 on Windows.
  - Send the file to a warpgrade server, such as your course's."""
_WITHOUT_A_SANDBOX = "\n  - For a file that you trust, pass `--sandbox none`."
_REPLACE_INSTALLED_TORCH = (
    "run `pip install --force-reinstall torch --index-url URL`, with the index that PyTorch names for {}"
)
_REPLACE_IMAGES_TORCH = (
    "run `warpgrade build-image --torch-index URL`, with the index that PyTorch names for {}"
)
_FIRST_DRIVERS = {12: 525, 13: 580}  # by each major version of CUDA that torch is built for
_OLDEST_CAPABILITY_OF_CUDA_13 = 75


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
    inventory = take_inventory()
    gpus, faults = select(inventory.gpus, settings.gpus), list(inventory.faults)
    if gpus:
        obstacles = _gpu_obstacles(launcher, gpus, inventory)
        gpus = tuple(gpu for gpu in gpus if gpu not in obstacles)
        faults += dict.fromkeys(obstacles.values())
    if gpus:
        for fault in faults:
            log.warning("A GPU is left out: %s.", fault)
        return Machine(
            launcher, sandbox_reason, gpus, "this machine has " + ", ".join(gpu.name for gpu in gpus)
        )
    reason = "; ".join(faults) or _why_no_gpu(inventory)
    if settings.device == "cuda":
        raise UsageError(
            f"The device cuda cannot be used: {reason}. Pass `--device sim` to grade without it."
        )
    if faults:
        log.warning("Grading on the simulator, which gives no times, because %s.", reason)
    return Machine(launcher, sandbox_reason, (), reason)


def _choose_sandbox(settings: Settings) -> tuple[Launcher, str]:
    obstacles = []
    if settings.sandbox != "docker":
        confined = settings.sandbox != "none"
        if (obstacle := _python_obstacle() or (probe_locally().obstacle if confined else None)) is None:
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


def _why_no_gpu(inventory: Inventory) -> str:
    if inventory.gpus:
        return "CUDA_VISIBLE_DEVICES names none of this machine's NVIDIA GPUs"
    if inventory.driver:
        return "no NVIDIA GPU is visible"
    if _is_wsl():
        return "no NVIDIA driver answers; WSL 2 takes it from Windows, so install it there, and none in Linux"
    return "no NVIDIA driver answers on this machine"


def _is_wsl() -> bool:
    return "microsoft" in platform.release().lower()


def _gpu_obstacles(launcher: Launcher, gpus: tuple[Gpu, ...], inventory: Inventory) -> dict[Gpu, str]:
    """For each GPU that the sandbox cannot use, why."""
    if not isinstance(launcher, DockerLauncher):
        host, replace_torch = probe_locally(), _REPLACE_INSTALLED_TORCH
    elif not launcher.can_pass_gpu():
        return dict.fromkeys(gpus, "Docker has no NVIDIA container toolkit, and docker_devices is empty")
    else:
        try:
            host, replace_torch = probe_image(launcher, gpus[0].uuid), _REPLACE_IMAGES_TORCH
        except SandboxError as error:
            return dict.fromkeys(gpus, str(error))
    if host.torch_cuda is None:
        return dict.fromkeys(gpus, "the sandbox's torch is a CPU build; " + replace_torch.format("CUDA"))
    if host.driver_cuda is None:
        return dict.fromkeys(gpus, "the sandbox cannot load the NVIDIA driver's library, libcuda.so.1")
    if host.driver_cuda < host.torch_cuda:
        wanted = _FIRST_DRIVERS.get(host.torch_cuda)
        return dict.fromkeys(
            gpus,
            f"the NVIDIA driver {inventory.driver} runs CUDA {host.driver_cuda}, and the sandbox's torch needs "
            f"CUDA {host.torch_cuda}; install {f'driver {wanted} or later' if wanted else 'a newer driver'}"
            + (" in Windows" if _is_wsl() else "")
            + (
                f", or {replace_torch.format(f'CUDA {host.driver_cuda}')}"
                if host.driver_cuda in _FIRST_DRIVERS
                else ""
            ),
        )
    return {
        gpu: f"CUDA {host.torch_cuda} has dropped the {gpu.name}; " + replace_torch.format("CUDA 12.6")
        for gpu in gpus
        if host.torch_cuda >= 13 and gpu.capability and gpu.capability < _OLDEST_CAPABILITY_OF_CUDA_13
    }
