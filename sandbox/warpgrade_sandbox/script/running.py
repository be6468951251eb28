"""Runs a script as Python would, with the virtual GPU as its "cuda"."""

import os
import runpy
import signal
import sys
from collections.abc import Sequence

from warpgrade_sandbox.capture import stand_ins
from warpgrade_sandbox.capture.errors import describe_exception
from warpgrade_sandbox.capture.shortcuts import Shortcuts
from warpgrade_sandbox.devices.opening import SIMULATOR
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.any_file import KernelFiles
from warpgrade_sandbox.kernels.autotuning import Tuning
from warpgrade_sandbox.kernels.driver import install_driver
from warpgrade_sandbox.protocol.cards import Card
from warpgrade_sandbox.script.checker import Checker
from warpgrade_sandbox.script.messages import Messages
from warpgrade_sandbox.tracing.tracer import Tracer


def run_script(card: Card, script: str, arguments: Sequence[str]) -> int:
    """Returns the exit status."""
    path, files = os.path.abspath(script), KernelFiles()
    messages, tuning = Messages(files), Tuning(tries_every_config=True)
    tracer = Tracer(
        path, Shortcuts(data_seconds=None).perform
    )  # it records nothing, and poisons what torch.empty makes
    sys.argv = [path, *arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    files.install()
    messages.place_tritons_warnings()
    stand_ins.install_for_timers_and_compilers(messages.note)
    with SIMULATOR.as_cuda(card, messages.note) as placement, tracer.watching():
        checker = Checker(placement, tracer.addressed, tuning, messages)
        install_driver(card, checker, tuning)
        status = _status_of(path, messages)
    messages.sum_up(checker.launches, len(checker.kernels), card, ended_well=not status)
    return 1 if messages.faults else status


def _status_of(path: str, messages: Messages) -> int:
    try:
        runpy.run_path(path, run_name="__main__")
    except SystemExit as asked:
        if asked.code is None or isinstance(asked.code, int):
            return asked.code or 0
        messages.write(str(asked.code))
        return 1
    except Fault as fault:
        messages.uncaught_fault(fault)
        return 1
    except BaseException as error:
        messages.exception(error, is_our_lack=describe_exception(error, "").code == "unsupported-call")
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0
