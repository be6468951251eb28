"""Tells a kill from outside from a job's own crash.

seccomp lets no job raise these signals, so a process that died of one was killed by someone else.
"""

import contextlib
import os
import signal

KILLS = frozenset({signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGKILL, signal.SIGTERM})
STOPS = frozenset({signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU})


def peek_status(child: int, blocks: bool = False) -> int | None:
    """The exit status, or minus the signal, of a child that has ended. It is left for a later wait."""
    with contextlib.suppress(ChildProcessError):
        if found := os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT | (0 if blocks else os.WNOHANG)):
            return found.si_status if found.si_code == os.CLD_EXITED else -found.si_status
    return None


def is_from_outside(status: int | None) -> bool:
    return status is not None and -status in KILLS


def leave_kills_in_sight() -> None:
    """From now on, if a fork or a compiler is killed from outside, this process exits without reaping it.

    The warm parent then inherits it, and hears from the kernel how it died. The job's word would be a claim.
    """
    reap = os.waitpid

    def waitpid(pid: int, options: int, /) -> tuple[int, int]:
        if pid > 0 and options in (0, os.WNOHANG) and is_from_outside(peek_status(pid, blocks=not options)):
            os._exit(1)
        return reap(pid, options)

    os.waitpid = waitpid
    for number in KILLS - {
        signal.SIGKILL
    }:  # Python's handler raises an exception, and LLVM's would swallow them
        signal.signal(number, signal.SIG_DFL)
