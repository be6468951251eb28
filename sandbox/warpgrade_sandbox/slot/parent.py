"""The warm parent: it has imported torch and Triton, and forks one child for each job.

No job's data passes through it, so a child finds nothing of earlier submissions in its memory.
"""

import contextlib
import fcntl
import gc
import os
import resource
import signal
import socket
import tempfile
import traceback
from typing import NoReturn

import torch

from warpgrade_sandbox.devices.opening import SIMULATOR, open_device
from warpgrade_sandbox.kernels.compiler import VERSION
from warpgrade_sandbox.protocol.channel import Channel
from warpgrade_sandbox.protocol.slots import IN_A_HURRY, Ready, SlotConfig
from warpgrade_sandbox.slot import group, landlock, linux, roles, seccomp, signals
from warpgrade_sandbox.slot.grants import grants
from warpgrade_sandbox.slot.warm_up import import_what_comes_late, warm_up

_INCOMING, _OUTGOING = 3, 4
_MAX_OPEN_FILES = 1024


def serve(config: SlotConfig, control: socket.socket) -> None:
    """Answers each folder and three pipes with a child's pid; when asked, with its status; and once it has gone."""
    roles.load(config)
    torch.set_num_threads(1)
    tempfile.tempdir = config.scratch
    if not config.once:
        import_what_comes_late()
        warm_up(SIMULATOR)
    if config.role == "capture" and not config.once:
        torch.testing.assert_close(0, 0)  # at its first use it imports a second's worth of modules
    gc.collect()
    gc.freeze()
    gc.enable()
    linux.adopt_orphans()
    while True:
        order, pipes, _, _ = socket.recv_fds(control, 4096, 3)
        if not order:
            return
        if (child := os.fork()) == 0:
            control.close()
            is_warm = not (config.once or order.startswith(IN_A_HURRY))
            _live_as_child(config, os.fsdecode(order.removeprefix(IN_A_HURRY)), pipes, is_warm)
        os.setpgid(child, child)
        for pipe in pipes:
            os.close(pipe)
        with contextlib.suppress(OSError):  # the supervisor may be gone; the child must go too
            control.send(str(child).encode())
            control.recv(1)
            control.send(str(_cause_of_death(child)).encode())
        _kill_and_reap(child)
        control.send(b".")


def _cause_of_death(child: int) -> int:
    """The child's status, unless an orphan of its was killed from outside."""
    statuses = map(signals.peek_status, group.members(child))
    return next(filter(signals.is_from_outside, statuses), None) or signals.peek_status(child) or 0


def _kill_and_reap(child: int) -> None:
    os.killpg(child, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


def _live_as_child(config: SlotConfig, folder: str, pipes: list[int], is_warm: bool) -> NoReturn:
    try:
        os.setpgid(0, 0)
        linux.die_with_parent()
        signals.leave_kills_in_sight()
        _keep_only(*pipes)
        _move_into(folder)
        is_confined = config.confinement != "none"
        _limit_resources(config)
        # Landlock binds one thread and its offspring, so it comes before CUDA starts any.
        # seccomp can bind them all, and comes after: CUDA needs a socket to start.
        if is_confined:
            linux.drop_privileges()
            if landlock.abi_version():
                landlock.restrict(grants(config.hidden, folder, config.gpu))
        device = open_device(config.gpu)
        if is_confined:
            seccomp.restrict(config.gpu)
        channel = Channel(_INCOMING, _OUTGOING)
        serve_a_job = roles.load(config)(channel, device, is_warm)
        channel.send(
            Ready(triton=VERSION, torch=str(torch.__version__), card=device.real_card, is_warm=is_warm)
        )
        serve_a_job()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _keep_only(incoming: int, outgoing: int, output: int) -> None:
    os.dup2(output, 1)
    os.dup2(output, 2)
    # Either end may sit where the other belongs, so both move out of the way first.
    moved = [fcntl.fcntl(pipe, fcntl.F_DUPFD, _OUTGOING + 1) for pipe in (incoming, outgoing)]
    for pipe, place in zip(moved, (_INCOMING, _OUTGOING), strict=True):
        os.dup2(pipe, place, inheritable=False)
    os.closerange(_OUTGOING + 1, _MAX_OPEN_FILES)


def _move_into(folder: str) -> None:
    os.chdir(folder)
    os.environ.update(HOME=folder, TMPDIR=folder)
    tempfile.tempdir = folder


def _limit_resources(config: SlotConfig) -> None:
    linux.set_dumpable(True)  # the supervisor reads its /proc entries
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")  # at a container's hard limit, the child dies and not the slot
    for kind, wanted in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_NOFILE, _MAX_OPEN_FILES),
        (resource.RLIMIT_FSIZE, config.scratch_bytes),
    ):
        _, hard = resource.getrlimit(kind)
        limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(kind, (limit, limit))
