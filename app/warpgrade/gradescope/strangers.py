"""For a container with no Landlock: capture and replay each run as a user who owns nothing else.

A submission then cannot read the problem, write the results, or reach into replay or the grader.
It keeps what any user of the container has, such as the network.
"""

import os
import subprocess
import sys
import tempfile

from warpgrade.grading.grader import Grader
from warpgrade.isolation.launcher import SLOT_MODULE, Connection, SlotPlan
from warpgrade.isolation.local import _Process, slot_environment
from warpgrade.isolation.machine import Machine
from warpgrade.isolation.stations import Stations
from warpgrade.settings import Settings

_USERS = {"capture": 64_901, "replay": 64_902}


class StrangersGrader(Grader):
    """For one grade on `sim`, by root."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.machine = Machine(_Launcher(), "this host has no Landlock", (), "it was asked for")
        self._stations = Stations(settings, self.machine, once=True)


class _Launcher:
    name = "separate-users"

    def launch(self, plan: SlotPlan) -> Connection:
        return _StrangersProcess(plan)


class _StrangersProcess(_Process):
    def __init__(self, plan: SlotPlan) -> None:
        user = _USERS[plan.role]
        self._scratch = tempfile.mkdtemp(prefix="warpgrade-")
        os.chown(self._scratch, user, user)
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, *SLOT_MODULE, plan.argument("none", self._scratch)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=slot_environment() | {"CUDA_VISIBLE_DEVICES": "", "PYTHONNOUSERSITE": "1"},
            cwd="/",
            start_new_session=True,
            user=user,
            group=user,
            extra_groups=[],
            umask=0o077,
        )
        assert self._process.stdin and self._process.stdout
        self._stdin, self._stdout = self._process.stdin, self._process.stdout
