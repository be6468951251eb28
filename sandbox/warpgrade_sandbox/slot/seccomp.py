"""The system calls that a child may make. Any other fails with EPERM.

Left out on purpose: sockets, calls aimed at another process, changes to a file's metadata, locks,
leaving the process group, and memory that outlives a process (SysV IPC, memfd, keys). So is all by which
a job could pass for the host's victim: raising the signals that come from outside, and starving itself unseen.
"""

import ctypes
import errno
import functools
import os
import resource
import signal
from collections.abc import Iterator

from warpgrade_sandbox.slot import signals

_ALWAYS = """
    read write readv writev pread64 pwrite64 preadv pwritev lseek close close_range sendfile
    dup dup2 dup3 pipe pipe2 fsync fdatasync ftruncate fadvise64
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat
    getdents getdents64 getcwd chdir fchdir umask
    mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 symlink symlinkat
    brk mmap munmap mremap mprotect madvise msync mincore membarrier get_mempolicy set_mempolicy mbind
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd eventfd2
    futex set_robust_list set_tid_address rseq arch_prctl sched_getaffinity getcpu
    sched_get_priority_max sched_get_priority_min sched_getparam sched_getscheduler
    rt_sigprocmask rt_sigreturn rt_sigsuspend rt_sigpending rt_sigtimedwait sigaltstack
    pause alarm getitimer setitimer restart_syscall
    nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times
    fork vfork execve wait4 waitid exit exit_group
    getpid getppid gettid getpgrp getuid geteuid getgid getegid getresuid getresgid getgroups
    getrlimit getrusage uname sysinfo getrandom
"""
_ANY, _ANY_POINTER = (1 << 32) - 1, (1 << 64) - 1
# With glibc's own two. The rest are real-time signals, which nothing here uses.
_OWN_SIGNALS = sorted(set(range(34)) - signals.KILLS - signals.STOPS)
_EXIT_SIGNAL = 0xFF  # of clone's flags: what the parent is sent when the child ends
_CLONE_ESCAPES = 0x7E02_8000  # every new namespace, and CLONE_PARENT
_FCNTL = (0, 1, 2, 3, 4, 1030)  # duplicate a descriptor; get and set its flags
_IOCTL = (0x5401, 0x5413, 0x541B, 0x5421, 0x5450, 0x5451)  # is it a terminal; blocking; close on exec
_IOCTL_GPU_TYPES = (
    0x4600,
    0x0000,
    0x4700,
)  # NVIDIA's driver, its unified memory module, and WSL 2's /dev/dxg
_PRCTL = (15, 16)  # set and get the thread's name

_ALLOW, _ERRNO, _KILL_PROCESS = 0x7FFF_0000, 0x0005_0000, 0x8000_0000
_BAD_ARCHITECTURE_ACTION, _ALL_THREADS = 2, 4
_MASKED_EQUAL = 7


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("index", ctypes.c_uint),
        ("op", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


@functools.cache
def library() -> ctypes.CDLL:
    """Raises OSError where libseccomp is missing."""
    libseccomp = ctypes.CDLL("libseccomp.so.2")
    libseccomp.seccomp_init.restype = ctypes.c_void_p
    return libseccomp


def _conditions(gpu: bool) -> Iterator[tuple[str, int, int, int]]:
    """(call, argument, mask, value): the call is allowed where argument & mask == value."""
    yield from (("clone", 0, _CLONE_ESCAPES | _EXIT_SIGNAL, sent) for sent in (0, signal.SIGCHLD))
    # Any signal's action may change but SIGCHLD's: if that is ignored, children's processor time is lost.
    yield from (("rt_sigaction", 0, 1 << bit, ~signal.SIGCHLD & 1 << bit) for bit in range(7))
    yield "rt_sigaction", 1, _ANY_POINTER, 0
    yield from (("fcntl", 1, _ANY, command) for command in _FCNTL)
    yield from (("ioctl", 1, _ANY, request) for request in _IOCTL)
    yield from (("ioctl", 1, 0xFF00, type_) for type_ in _IOCTL_GPU_TYPES if gpu)
    yield from (("prctl", 0, _ANY, option) for option in _PRCTL)
    # Before its third version, Landlock lets a read-only open truncate the file.
    for name, flags in (("open", 1), ("openat", 2)):
        yield name, flags, os.O_TRUNC, 0
        yield from ((name, flags, os.O_ACCMODE, mode) for mode in (os.O_WRONLY, os.O_RDWR))


def _aimed_at_itself() -> Iterator[tuple[str, int, int, int, int]]:
    """(call, target, argument, mask, value): as above, if the first argument is this target too."""
    pid = os.getpid()
    for number in _OWN_SIGNALS:
        yield from (("kill", target & _ANY, 1, _ANY, number) for target in (0, pid, -pid))
        yield "tgkill", pid, 2, _ANY, number
    # The limits on processor time end in SIGKILL, so they can only be read.
    yield from (
        ("prlimit64", 0, 1, _ANY, kind) for kind in range(resource.RLIMIT_CPU + 1, resource.RLIMIT_RTTIME)
    )
    yield "prlimit64", 0, 2, _ANY_POINTER, 0


def restrict(gpu: bool) -> None:
    """Binds every thread of this process, and its descendants."""
    libseccomp = library()
    context = ctypes.c_void_p(libseccomp.seccomp_init(_ERRNO | errno.EPERM))

    def call(function: str, *arguments: object) -> None:
        if (status := getattr(libseccomp, function)(context, *arguments)) < 0:
            raise OSError(-status, f"{function}: {os.strerror(-status)}")

    def add(action: int, name: str, *comparisons: _Comparison) -> None:
        if (
            number := libseccomp.seccomp_syscall_resolve_name(name.encode())
        ) >= 0:  # not on every architecture
            array = (_Comparison * len(comparisons))(*comparisons)
            call("seccomp_rule_add_array", action, number, len(comparisons), array)

    call("seccomp_attr_set", _BAD_ARCHITECTURE_ACTION, ctypes.c_uint32(_KILL_PROCESS))
    call("seccomp_attr_set", _ALL_THREADS, 1)
    for name in _ALWAYS.split():
        add(_ALLOW, name)
    for name, index, mask, value in _conditions(gpu):
        add(_ALLOW, name, _Comparison(index, _MASKED_EQUAL, mask, value))
    for name, target, index, mask, value in _aimed_at_itself():
        add(
            _ALLOW,
            name,
            _Comparison(0, _MASKED_EQUAL, _ANY, target),
            _Comparison(index, _MASKED_EQUAL, mask, value),
        )
    # These two succeed and do nothing, or a job could give its core away, or seek out the busiest.
    add(_ERRNO, "sched_yield")
    add(_ERRNO, "sched_setaffinity", _Comparison(0, _MASKED_EQUAL, _ANY, 0))
    add(_ERRNO | errno.ENOSYS, "clone3")  # its flags cannot be filtered; on this error glibc uses clone
    call("seccomp_load")
    libseccomp.seccomp_release(context)
