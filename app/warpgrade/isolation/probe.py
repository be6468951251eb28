"""Asks the place where slots will run what it has. The service's own Python may have no torch at all."""

import subprocess
import sys

from pydantic import BaseModel, ValidationError

from warpgrade.errors import SandboxError
from warpgrade.isolation.containers import DockerLauncher
from warpgrade.isolation.local import slot_environment

_PROGRAM = ("-P", "-m", "warpgrade_sandbox.slot.host")


class Host(BaseModel):
    obstacle: str | None  # to confining a child
    # Major versions. None where torch has no CUDA, or the driver's library cannot be loaded.
    torch_cuda: int | None
    driver_cuda: int | None


def probe_locally() -> Host:
    ran = subprocess.run(
        [sys.executable, *_PROGRAM], env=slot_environment(), capture_output=True, text=True, check=False
    )
    try:
        return Host.model_validate_json(ran.stdout)
    except ValidationError:
        cause = ran.stderr.strip().rpartition("\n")[2]
        raise SandboxError(f"This Python cannot run a sandbox's code. {cause}") from None


def probe_image(launcher: DockerLauncher, gpu: str | None) -> Host:
    try:
        return Host.model_validate_json(launcher.output_of_python(_PROGRAM, gpu))
    except ValidationError:
        raise SandboxError(
            "the image holds another version of warpgrade; run `warpgrade build-image`"
        ) from None
