"""Scratch folders go with their grader, however it ends."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile

import pytest

from support.deployment import wait_until
from support.hardship import slots_under
from warpgrade import Grader, Settings
from warpgrade.isolation.scratch import Scratch, sweep

ON_SIM = {"device": "sim", "sandbox": "local", "slots": 1}


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_the_next_grader_removes_a_killed_ones_folders_and_no_others(tmp_path):
    program = f"from warpgrade import *\nGrader(Settings(**{ON_SIM})).warm_up()\ninput()"
    living = Scratch()
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as worker:
        wait_until(lambda: len(slots_under(worker.pid)) == 2)
        slots = slots_under(worker.pid)
        Grader(Settings(**ON_SIM)).close()
        assert all(one.scratch.exists() for one in slots)
        worker.kill()
        for one in slots:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(one.supervisor, signal.SIGKILL)
    (slots[0].scratch / "left/closed").mkdir(0, parents=True)
    Grader(Settings(**ON_SIM)).close()
    assert list(map(str, tmp_path.iterdir())) == [living.path]
    living.remove()
    assert not any(tmp_path.iterdir())


def test_a_sweep_follows_no_link(tmp_path):
    (tmp_path / "precious/notes").mkdir(parents=True)
    mode = (tmp_path / "precious/notes").stat().st_mode
    (link := tmp_path / "warpgrade-scratch-link").symlink_to("precious")
    sweep()
    assert (link / "notes").stat().st_mode == mode


@pytest.mark.root
def test_a_sweep_leaves_another_users_folder(tmp_path):
    (theirs := tmp_path / "warpgrade-scratch-theirs").mkdir()
    os.chown(theirs, 65534, 65534)
    sweep()
    assert theirs.exists()
