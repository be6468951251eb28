"""The system calls that Python's standard library lacks."""

import ctypes
import os
import signal
import time
from pathlib import Path

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long

_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 4, 36, 38
_CAPABILITY_VERSION_3 = 0x20080522
_CLONE_NEWNS, _CLONE_NEWIPC, _CLONE_NEWUSER, _CLONE_NEWNET = 0x20000, 0x8000000, 0x10000000, 0x40000000
_MS_NOSUID, _MS_NODEV, _MS_REC, _MS_SLAVE = 2, 4, 1 << 14, 1 << 19
_PIDFD_OPEN = 434  # the same on every architecture


def call(function: str, *arguments: object) -> int:
    widened = (ctypes.c_long(value) if isinstance(value, int) else value for value in arguments)
    result: int = getattr(_libc, function)(*widened)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


def watch_exit(pid: int) -> int:
    """A descriptor that can be read once the process has ended. conda's Python has no `os.pidfd_open`."""
    return call("syscall", _PIDFD_OPEN, pid, 0)


def give_way(nice: int) -> None:
    """Many kernels weigh a session as a whole, so its autogroup is made nicer too."""
    os.nice(nice)
    for _ in range(40):
        try:
            Path("/proc/self/autogroup").write_text(str(nice))
        except BlockingIOError:  # the whole host may do this ten times a second
            time.sleep(0.05)
        except OSError:  # there are no autogroups here
            return
        else:
            return


def set_dumpable(dumpable: bool) -> None:
    """Other processes of this user cannot read the memory of one that is not dumpable."""
    call("prctl", _PR_SET_DUMPABLE, int(dumpable), 0, 0, 0)


def die_with_parent() -> None:
    call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def adopt_orphans() -> None:
    call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def drop_privileges() -> None:
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call("capset", (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)())


def enter_namespaces(scratch: str, scratch_bytes: int, scratch_files: int) -> bool:
    """Leaves the host's network and IPC, and puts a tmpfs on scratch. False if the host forbids it."""
    # Some hosts allow the first step and refuse the rest, which cannot be undone: try in a fork first.
    if (trial := os.fork()) == 0:
        try:
            _enter_namespaces(scratch, scratch_bytes, scratch_files)
            os._exit(0)
        finally:
            os._exit(1)
    if allowed := os.waitpid(trial, 0)[1] == 0:
        _enter_namespaces(scratch, scratch_bytes, scratch_files)
    return allowed


def _enter_namespaces(scratch: str, scratch_bytes: int, scratch_files: int) -> None:
    user, group = os.geteuid(), os.getegid()
    call("unshare", _CLONE_NEWNS | _CLONE_NEWIPC | _CLONE_NEWNET | (_CLONE_NEWUSER if user else 0))
    if user:
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"{user} {user} 1"),
            ("gid_map", f"{group} {group} 1"),
        ):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    call("mount", None, b"/", None, _MS_REC | _MS_SLAVE, None)
    options = f"size={scratch_bytes},nr_inodes={scratch_files},mode=0700"
    call("mount", b"tmpfs", os.fsencode(scratch), b"tmpfs", _MS_NOSUID | _MS_NODEV, options.encode())
