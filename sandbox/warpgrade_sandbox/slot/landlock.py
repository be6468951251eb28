"""Landlock: which files a process and its descendants may open."""

import contextlib
import os
import stat
import struct
from collections.abc import Iterable

from warpgrade_sandbox.slot import linux

EXECUTE, WRITE_FILE, READ_FILE, LIST = 1, 2, 4, 8
_REMOVE, _MAKE_FOLDER, _MAKE_FILE, _MAKE_FIFO, _MAKE_LINK = 48, 1 << 7, 1 << 8, 1 << 10, 1 << 12
_MOVE, _TRUNCATE, _DEVICE_IOCTL = 1 << 13, 1 << 14, 1 << 15

READ = EXECUTE | READ_FILE | LIST
READ_WRITE = READ_FILE | LIST | WRITE_FILE | _TRUNCATE | _DEVICE_IOCTL
OWN = READ | READ_WRITE | _REMOVE | _MAKE_FOLDER | _MAKE_FILE | _MAKE_FIFO | _MAKE_LINK | _MOVE
_FOR_FILES = EXECUTE | WRITE_FILE | READ_FILE | _TRUNCATE | _DEVICE_IOCTL

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every architecture
_PATH_BENEATH = 1


def _ask_version() -> int:
    return linux.call("syscall", _CREATE_RULESET, None, 0, 1)


def refusal() -> int | None:
    """The error's number, where there is no Landlock to be had."""
    try:
        _ask_version()
    except OSError as error:
        return error.errno
    return None


def abi_version() -> int:
    """0 where the kernel has no Landlock."""
    return 0 if refusal() else _ask_version()


def restrict(grants: Iterable[tuple[str, int]]) -> None:
    """Allows only these rights beneath these paths, to the calling thread and its offspring."""
    abi = abi_version()
    handled = (1 << {1: 13, 2: 14, 3: 15, 4: 15}.get(abi, 16)) - 1
    tcp = 0b11 if abi >= 4 else 0
    signals_and_abstract_sockets = 0b11 if abi >= 6 else 0
    attributes = struct.pack("QQQ", handled, tcp, signals_and_abstract_sockets)
    ruleset = linux.call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path, rights in grants:
        with contextlib.suppress(FileNotFoundError, PermissionError, NotADirectoryError):
            target = os.open(path, os.O_PATH)
            applicable = handled if stat.S_ISDIR(os.fstat(target).st_mode) else handled & _FOR_FILES
            if rights & applicable:
                rule = struct.pack("=Qi", rights & applicable, target)
                linux.call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
            # An entry of /proc that nobody holds open may come back as a new inode, without its rule.
            if not path.startswith("/proc/"):
                os.close(target)
    linux.call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
