"""Slots as processes of this machine."""

import contextlib
import os
import signal
import site
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from typing import Any

from warpgrade.isolation.launcher import ENVIRONMENT, SLOT_MODULE, Connection, SlotPlan
from warpgrade.isolation.scratch import Scratch, sweep
from warpgrade_sandbox.protocol.slots import PACKAGE_FOLDER, Role

_INHERITED = ("PATH", "LD_LIBRARY_PATH")
_DIAGNOSTIC_BYTES = 4000


class LocalLauncher:
    def __init__(self, confined: bool) -> None:
        self._confined = confined
        self.name = "local" if confined else "none"
        sweep()

    def launch(self, plan: SlotPlan) -> Connection:
        return _Process(plan, self._confined)


class SeparateUsersLauncher:
    """For root. Nothing confines a slot but the rights of the user that its role runs as."""

    name = "separate-users"

    def __init__(self, users: Mapping[Role, int]) -> None:
        self._users = users

    def launch(self, plan: SlotPlan) -> Connection:
        return _Process(plan, confined=False, user=self._users[plan.role])


def slot_environment() -> dict[str, str]:
    paths = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    home = str(PACKAGE_FOLDER.parent)
    if home not in site.getsitepackages():
        paths.append(home)
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        **ENVIRONMENT,
        "PYTHONPATH": os.pathsep.join(paths),
        "PYTHONUSERBASE": site.getuserbase(),
    }


class _Process:
    def __init__(self, plan: SlotPlan, confined: bool, user: int | None = None) -> None:
        self._scratch = Scratch()
        environment = slot_environment() | {"CUDA_VISIBLE_DEVICES": plan.gpu or ""}
        identity: dict[str, Any] = {}
        if user is not None:
            os.chown(self._scratch.path, user, user)
            environment["PYTHONNOUSERSITE"] = "1"
            identity = {"user": user, "group": user, "extra_groups": [], "umask": 0o077}
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [
                sys.executable,
                *SLOT_MODULE,
                plan.argument("local" if confined else "none", self._scratch.path),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=environment,
            cwd="/",
            start_new_session=True,
            **identity,
        )
        assert self._process.stdin and self._process.stdout
        self._stdin, self._stdout = self._process.stdin, self._process.stdout

    def read(self) -> bytes:
        return os.read(self._stdout.fileno(), 1 << 16)

    def write(self, data: bytes) -> None:
        self._stdin.write(data)
        self._stdin.flush()

    def diagnostics(self) -> str:
        size = os.fstat(self._errors.fileno()).st_size
        tail = os.pread(self._errors.fileno(), _DIAGNOSTIC_BYTES, max(0, size - _DIAGNOSTIC_BYTES))
        return tail.decode(errors="replace")

    def hang_up(self) -> None:
        # Without its supervisor, the warm parent kills its child and exits.
        with contextlib.suppress(ProcessLookupError):
            self._process.send_signal(signal.SIGKILL)

    def close(self) -> None:
        self.hang_up()
        self._process.wait()
        for file in (self._stdin, self._stdout, self._errors):
            with contextlib.suppress(OSError):
                file.close()
        self._scratch.remove()
