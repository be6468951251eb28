"""Forks, and what the file prints."""

import contextlib
import ctypes
import json
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from typing import Any


def in_a_fork(function: Callable[[], Any]) -> Any:
    """Its result comes back as JSON. Nothing else that it does to this process's memory does."""
    flush_output()
    with tempfile.TemporaryFile("w+") as answer:
        if (child := os.fork()) == 0:
            try:
                json.dump(function(), answer)
                answer.flush()
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        answer.seek(0)
        with contextlib.suppress(ValueError):
            return json.load(answer)
    # It died, so die the same way.
    if status < 0:
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


def flush_output() -> None:
    with contextlib.suppress(Exception):  # the file may have closed or replaced them
        sys.stdout.flush()
        sys.stderr.flush()
    ctypes.CDLL(None).fflush(None)  # tl.device_print on a GPU goes through C's buffer


def discard_further_output() -> None:
    """The report shows what the file printed on import and at the example, once."""
    flush_output()
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    os.close(nowhere)
