"""One capture: import the file, run the example, then call it at every other shape for the IR."""

import contextlib
import ctypes
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import CodeType

from warpgrade_sandbox.capture import stand_ins
from warpgrade_sandbox.capture.entry import Entry, describe_result
from warpgrade_sandbox.capture.errors import describe_exception, describe_syntax_error
from warpgrade_sandbox.capture.observer import LaunchObserver
from warpgrade_sandbox.capture.shortcuts import Shortcuts
from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.faults import Fault, remark
from warpgrade_sandbox.kernels.driver import install_driver
from warpgrade_sandbox.modules import SUBMISSION_FILE, compile_source, execute_module
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.capture import Captured, CaptureJob, Noted
from warpgrade_sandbox.protocol.channel import Channel
from warpgrade_sandbox.protocol.kernels import Kernel
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.tracing.interception import Interception
from warpgrade_sandbox.tracing.recorder import Recorder

# Each shape gets the file afresh. Past this, forking after one import is cheaper than importing again.
_SLOW_IMPORT_SECONDS = 0.05
# Once the kernel has been launched without running, whatever the file does next rests on garbage.
_EXPECTED_AFTER_A_LAUNCH = ("exception", "exited-early")


def serve(channel: Channel, device: Device) -> None:
    job = CaptureJob.model_validate_json(channel.receive())
    channel.send(Captured(failure=_Capture(job, channel, device).run()))


class _Capture:
    def __init__(self, job: CaptureJob, channel: Channel, device: Device) -> None:
        self._job, self._channel = job, channel
        self._device = device
        self._announced: set[str] = set()
        self._noted: set[str] = set()
        self._shortcuts = Shortcuts()
        stand_ins.install(self._note)
        device.limit_memory(job.task.limits.gpu_memory_mib)

    def run(self) -> Remark | None:
        Path(SUBMISSION_FILE).write_text(self._job.source)
        sys.argv = [SUBMISSION_FILE]
        try:
            code = compile_source(self._job.source, SUBMISSION_FILE)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return describe_syntax_error(error)
        with (
            self._device.as_cuda(self._job.task.card, self._note) as placement,
            Interception(self._shortcuts.perform),
        ):
            self._observer = LaunchObserver(
                self._job, self._device, placement, self._shortcuts, self._channel.send
            )
            install_driver(self._job.task.card, self._observer)
            try:
                self._run_cases(code)
            except BaseException as error:
                return describe_exception(error, "while the file was imported")
        return None

    def _run_cases(self, code: CodeType) -> None:
        start = time.monotonic()
        entry = self._import(code)
        forks = self._device.survives_a_fork and time.monotonic() - start > _SLOW_IMPORT_SECONDS
        for index, case in enumerate(self._job.task.cases):
            if index and not forks:
                entry = self._import(code)
            attempt = self._attempt(entry, case, is_example=index == 0)
            if not (_in_a_fork(attempt) if forks else attempt()):
                return
            if index == 0:
                _discard_further_output()

    def _import(self, code: CodeType) -> Entry:
        self._observer.watch(None)
        entry = Entry(execute_module(code), self._job)
        if os.environ.get("TRITON_INTERPRET", "0") != "0":
            self._note(
                "interpreter-ignored", "TRITON_INTERPRET was ignored: the grader uses the real compiler."
            )
        return entry

    def _attempt(self, entry: Entry, case: Case, is_example: bool) -> Callable[[], bool]:
        def attempt() -> bool:
            """Returns whether it is worth going on."""
            task = self._job.task
            recorder = Recorder(task.kernel, entry.kernel, self._announce)
            self._observer.watch(recorder, only_the_ir_of=None if is_example else case)
            failure = None
            try:
                result = entry.call(case, recorder)
                if is_example:
                    self._channel.send(describe_result(result))
            except BaseException as error:
                when = "" if recorder.launches else ", before any launch"
                failure = describe_exception(error, f"in {task.entry}() at {case.label}{when}")
                if self._shortcuts.skipped_a_launch and failure.code in _EXPECTED_AFTER_A_LAUNCH:
                    failure = None
                elif not is_example and isinstance(error, Fault):
                    failure = remark(
                        failure.code, f"At {case.label}: {failure.message}", failure.line, failure.fix
                    )
            _flush_output()
            self._channel.send(recorder.finish(case.name, failure))
            return not (is_example and failure)

        return attempt

    def _announce(self, kernel: Kernel) -> None:
        if kernel.id not in self._announced:
            self._announced.add(kernel.id)
            self._channel.send(kernel)

    def _note(self, code: str, message: str) -> None:
        if code not in self._noted:
            self._noted.add(code)
            self._channel.send(Noted(note=remark(code, message)))


def _in_a_fork(attempt: Callable[[], bool]) -> bool:
    _flush_output()
    answer, answering = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(answering, bytes([attempt()]))
        finally:
            os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.set_blocking(answer, False)
    try:
        return os.read(answer, 1) == b"\1"
    except BlockingIOError:  # it died, so die the same way
        if status < 0:
            with contextlib.suppress(OSError):
                signal.signal(-status, signal.SIG_DFL)
            os.kill(os.getpid(), -status)
        os._exit(status)
    finally:
        os.close(answer)
        os.close(answering)


def _flush_output() -> None:
    with contextlib.suppress(Exception):  # the file may have closed or replaced them
        sys.stdout.flush()
        sys.stderr.flush()
    ctypes.CDLL(None).fflush(None)  # tl.device_print on a GPU goes through C's buffer


def _discard_further_output() -> None:
    """The report shows what the file printed on import and at the example, once."""
    _flush_output()
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
