"""Drivers, cards and kernels that this machine does not have."""

import errno
import os
import platform
import shutil
import sqlite3
import subprocess
import sys

import pynvml
import pytest

from support.nvml import GIB, Card, plug_in, refuse
from support.terminal import Terminal
from warpgrade import Settings, UsageError
from warpgrade.isolation import gpus
from warpgrade.isolation.containers import DockerLauncher
from warpgrade.isolation.launcher import SlotPlan
from warpgrade.isolation.machine import examine
from warpgrade_sandbox.protocol.slots import Limits
from warpgrade_sandbox.slot.host import why_no_landlock


@pytest.fixture(autouse=True)
def every_gpu_is_visible(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def with_cuda(tmp_path, monkeypatch):
    """Gives the settings of a sandbox that finds these versions in torch's folder and the driver's library."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")

    def install(torch, driver, sandbox="local", **others):
        (folder := tmp_path / "cuda/torch").mkdir(parents=True)
        (folder / "__init__.py").write_text("raise SystemExit('torch is too slow to import for this')")
        (folder / "version.py").write_text(f"cuda = {torch!r}")
        library = f"int cuDriverGetVersion(int *version) {{ *version = {driver}; return 0; }}"
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder.parent / "libcuda.so.1"]
        subprocess.run(command, input=library, text=True, check=True)
        paths = ("PYTHONPATH", "LD_LIBRARY_PATH")
        if sandbox == "docker":
            others["docker_env"] = [f"{name}=/cuda:/opt/warpgrade" for name in paths]
            others |= {"docker_mounts": [f"{folder.parent}:/cuda"], "docker_devices": ["/dev/null"]}
        else:
            for name in paths:
                monkeypatch.setenv(name, str(folder.parent), prepend=os.pathsep)
        return Settings(**{"device": "auto", "sandbox": sandbox, **others})

    return install


def test_on_a_driver_too_old_for_torch_auto_warns_and_cuda_refuses(monkeypatch, with_cuda, sandbox, caplog):
    plug_in(monkeypatch, Card("GPU-a"), driver="550.54")
    settings = with_cuda("13.0", 12040, sandbox)
    machine = examine(settings)
    remedy = {"local": "pip install", "docker": "build-image --torch-index"}[sandbox]
    said = ("550.54 runs CUDA 12", "needs CUDA 13", "driver 580 or later", remedy, "names for CUDA 12")
    assert [words for words in said if words not in machine.device_reason] == []
    assert machine.gpus == ()
    assert [(one.levelname, machine.device_reason in one.message) for one in caplog.records] == [
        ("WARNING", True)
    ]
    with pytest.raises(UsageError, match="driver 580 or later"):
        examine(settings.model_copy(update={"device": "cuda"}))


@pytest.mark.parametrize(("torch", "driver"), [("13.2", 13000), ("12.6", 12020), ("12.6", 13010)])
def test_a_driver_runs_any_torch_up_to_its_major_version(monkeypatch, with_cuda, caplog, torch, driver):
    plug_in(monkeypatch, Card("GPU-a"))
    assert [gpu.uuid for gpu in examine(with_cuda(torch, driver)).gpus] == ["GPU-a"]
    assert not caplog.records


@pytest.mark.parametrize(
    ("card", "torch", "driver", "reason"),
    [
        (Card("GPU-a"), None, 13000, "is a CPU build"),
        (Card("GPU-a"), "13.0", 0, "cannot load the NVIDIA driver's library"),
        (Card("GPU-a", "Tesla V100", (7, 0)), "13.0", 13000, "CUDA 13 has dropped the Tesla V100"),
        (Card("GPU-a", instances={}), "13.0", 13000, "GPU 0 has MIG on, and no instance"),
        (Card("GPU-a", is_lost=True), "13.0", 13000, "GPU 0 does not answer: GPU is lost"),
    ],
    ids=["cpu build", "no library", "old card", "no instance", "lost"],
)
def test_a_gpu_that_cannot_be_used_says_why(monkeypatch, with_cuda, caplog, card, torch, driver, reason):
    plug_in(monkeypatch, card)
    machine = examine(with_cuda(torch, driver))
    assert machine.gpus == ()
    assert reason in machine.device_reason
    assert reason in caplog.text


def test_the_cards_that_work_are_used_beside_those_that_do_not(monkeypatch, with_cuda, caplog):
    plug_in(monkeypatch, Card("GPU-a", is_lost=True), Card("GPU-b", "P100", (6, 0)), Card("GPU-c"))
    assert [(gpu.index, gpu.uuid) for gpu in examine(with_cuda("13.0", 13000)).gpus] == [(2, "GPU-c")]
    assert len(caplog.records) == 2


@pytest.mark.parametrize(
    ("error", "release", "reason", "warns"),
    [
        ("LIBRARY_NOT_FOUND", "6.8.0-45-generic", "no NVIDIA driver answers on this machine", False),
        ("DRIVER_NOT_LOADED", "6.6.87.2-microsoft-standard-WSL2", "WSL 2 takes it from Windows", False),
        ("LIB_RM_VERSION_MISMATCH", "6.8.0-45-generic", "restart the machine", True),
        ("NO_PERMISSION", "6.8.0-45-generic", "Insufficient Permissions", True),
    ],
)
def test_a_driver_that_does_not_start_says_why(monkeypatch, caplog, error, release, reason, warns):
    monkeypatch.setattr(pynvml, "nvmlInit", lambda: refuse(error))
    monkeypatch.setattr(platform, "release", lambda: release)
    assert reason in examine(Settings(device="auto", sandbox="none")).device_reason
    assert bool(caplog.records) == warns


def divided_card():
    return Card("GPU-b", minor=3, instances={0: Card("MIG-x", gib=10), 2: Card("MIG-y", gib=40)})


@pytest.mark.parametrize(
    ("visible", "chosen"),
    [("MIG-y", ["MIG-y"]), ("1:2", ["MIG-y"]), ("1", ["MIG-x", "MIG-y"]), ("GPU-b", ["MIG-x", "MIG-y"])],
)
def test_mig_instances_are_gpus_of_their_own(monkeypatch, visible, chosen):
    plug_in(monkeypatch, Card("GPU-a"), divided_card())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    found = gpus.select(gpus.take_inventory().gpus, [])
    assert [gpu.uuid for gpu in found] == chosen
    assert (found[-1].memory_bytes, found[-1].free_bytes(), found[-1].busy_percent()) == (40 * GIB, GIB, 0)


def test_a_gpu_with_unified_memory_has_the_machines_and_answers_until_it_is_lost(monkeypatch):
    plug_in(monkeypatch, card := Card("GPU-a", gib=None), Card("GPU-b"))
    unified, ordinary = gpus.take_inventory().gpus
    assert 0 < unified.free_bytes() < unified.memory_bytes
    assert unified.memory_bytes == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert (unified.answers(), unified.busy_percent(), ordinary.busy_percent()) == (True, 0, 70)
    card.is_lost = True
    assert not unified.answers()


@pytest.mark.docker
@pytest.mark.parametrize(
    ("uuid", "present", "passed"),
    [
        ("GPU-a", "nvidia0 nvidia3 nvidiactl nvidia-uvm", "nvidiactl nvidia-uvm nvidia0"),
        ("MIG-y", "nvidia0 nvidia3 nvidiactl", "nvidiactl nvidia3"),
        ("GPU-wsl", "dxg", "dxg"),
    ],
)
def test_a_container_gets_its_gpus_device_files_beside_the_request(
    monkeypatch, tmp_path, uuid, present, passed
):
    plug_in(monkeypatch, Card("GPU-a"), divided_card(), Card("GPU-wsl", minor=None))
    monkeypatch.setattr(gpus, "_DEVICES", tmp_path)
    for name in present.split():
        (tmp_path / name).touch()
    options = DockerLauncher(Settings(docker_devices=[])).options(SlotPlan("replay", uuid, Limits(), ()))
    assert options["devices"] == [str(tmp_path / name) for name in passed.split()]
    assert [request.device_ids for request in options["device_requests"]] == [[uuid]]


@pytest.mark.docker
def test_the_image_takes_torch_from_the_index_that_it_is_given(tmp_path):
    terminal = Terminal(tmp_path, WARPGRADE_DOCKER_IMAGE="warpgrade-never-built")
    base, index = Settings().docker_image, "file:///an/empty/index"
    ran = terminal("build-image", "--base-image", base, "--torch-index", index, status=3)
    assert f"Looking in indexes: {index}" in ran.out
    assert "--index-url" in ran.err  # that step fails, though the base has a torch already


@pytest.mark.parametrize(("gpu", "expected"), [(True, errno.ENOTTY), (False, errno.EPERM)])
def test_only_a_child_with_a_gpu_may_make_the_requests_of_wsl(gpu, expected):
    submit_command = 0xC138470F  # LX_DXSUBMITCOMMAND: type 0x47, number 0x0f
    program = f"""
import ctypes, os
from warpgrade_sandbox.slot import linux, seccomp
linux.drop_privileges()
seccomp.restrict({gpu})
ctypes.CDLL(None, use_errno=True).ioctl(os.pipe()[0], ctypes.c_ulong({submit_command}), None)
os._exit(ctypes.get_errno())
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == expected


@pytest.mark.parametrize(
    ("error", "release", "remedy"),
    [
        (errno.ENOSYS, "5.14.0-427.13.1.el9_4.x86_64", "from 9.6 on"),
        (errno.EOPNOTSUPP, "5.14.0-570.12.1.el9_6.x86_64", "`lsm=` list"),
        (errno.ENOSYS, "4.4.0-19041-Microsoft", "WSL 1"),
        (errno.ENOSYS, "5.10.16.3-microsoft-standard-WSL2", "wsl --update"),
        (errno.EPERM, "6.8.0-45-generic", "forbids its system calls"),
        (errno.ENOSYS, "5.4.0-150-generic", "Linux 5.4.0 lacks it"),
    ],
)
def test_a_host_without_landlock_is_told_its_own_remedy(error, release, remedy):
    assert remedy in why_no_landlock(error, release)


@pytest.mark.slow
def test_doctor_names_an_old_sqlite_and_an_unusable_gpu_and_still_grades(monkeypatch, tmp_path):
    plug_in(monkeypatch, Card("GPU-a", instances={}))
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    printed = Terminal(tmp_path)("doctor", "--device", "auto").out
    said = ("Device:  sim", "MIG on", "SQLite 3.34.1", "was accepted")
    assert [words for words in said if words not in printed] == []
