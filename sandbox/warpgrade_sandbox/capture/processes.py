"""Forks, and what the file prints."""

import contextlib
import ctypes
import importlib
import json
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Sequence
from typing import Any


def in_a_fork(function: Callable[[], bool], kept: Sequence[dict[str, Any]]) -> bool:
    """Nothing that it does to this process's memory lasts, apart from what it adds to these and imports."""
    flush_output()
    with tempfile.TemporaryFile("w+") as answer:
        if (child := os.fork()) == 0:
            try:
                known = [set(one) for one in (*kept, sys.modules)]
                result = function()
                added = [
                    {key: one[key] for key in one.keys() - old} for one, old in zip(kept, known, strict=False)
                ]
                json.dump((result, added, [name for name in sys.modules if name not in known[-1]]), answer)
                answer.flush()
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        answer.seek(0)
        with contextlib.suppress(ValueError):
            result, added, modules = json.load(answer)
            for one, entries in zip(kept, added, strict=True):
                one.update(entries)
            _import_torchs(modules)
            return bool(result)
    # It died, so die the same way.
    if status < 0:
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
            os.kill(os.getpid(), -status)
    os._exit(status)


def _import_torchs(names: list[str]) -> None:
    """torch imports some of its parts at their first use, and that takes seconds in each fork."""
    for name in names:
        if name.startswith("torch."):
            with contextlib.suppress(Exception):
                importlib.import_module(name)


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
