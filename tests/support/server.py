"""The real command line and the real service, as subprocesses."""

import contextlib
import re
import subprocess
import sys

import httpx

COMMAND = [sys.executable, "-m", "warpgrade"]


def warpgrade(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


def add_user(data, name, role="student"):
    return {
        "Authorization": "Bearer "
        + warpgrade("user", "add", name, "--role", role, "--data", data).stdout.strip()
    }


@contextlib.contextmanager
def serving(data, *flags, command=COMMAND, **options):
    """Yields a client, the process, and what it printed before it listened."""
    command = [*command, "serve", "--data", str(data), "--port", "0", "--device", "sim", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            printed = ""
            while not (url := re.search(r"Listening on (\S+)", printed)):
                printed += (line := process.stdout.readline())
                assert line, f"the service exited after printing: {printed}"
            with httpx.Client(base_url=url[1], timeout=120, trust_env=False) as client:
                yield client, process, printed
        finally:
            process.terminate()
