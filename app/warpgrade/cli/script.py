"""`warpgrade run`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from warpgrade.cli.options import SimGpu, settings_from
from warpgrade.errors import UsageError

app = typer.Typer()


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    script: Annotated[Path, typer.Argument(help="A Python file that launches Triton kernels.")],
    args: Annotated[list[str] | None, typer.Argument(help="The script's own arguments.")] = None,
    sim_gpu: SimGpu = None,
) -> None:
    """Run any Triton script on the virtual GPU, and check its accesses and races. Exits with 1 at a fault.

    As with `python SCRIPT`, it runs with your rights, and in no sandbox.
    """
    if sys.platform != "linux":
        raise UsageError("`warpgrade run` needs Triton, which is built only for Linux and WSL 2.")
    if not script.is_file() or not os.access(script, os.R_OK):
        raise UsageError(f"{script} is not a file that can be read.")
    if script.suffix == ".ipynb":
        raise UsageError(f"{script} is a notebook. Export it as a Python script first.")
    card = settings_from(sim_gpu=sim_gpu).sim_gpu
    # The script takes over this process, and so its terminal and its signals.
    command = [sys.executable, "-P", "-m", "warpgrade_sandbox.script", card, str(script), *(args or ())]
    os.execve(sys.executable, command, os.environ | {"CUDA_VISIBLE_DEVICES": ""})
