"""One capture: import the file, run the example, then call it at every other shape for its trace."""

import functools
import os
import time
from collections.abc import Callable, Iterable
from typing import Any

from warpgrade_sandbox.capture import stand_ins
from warpgrade_sandbox.capture.calling import EXPECTED_AFTER_A_SKIP, Caller, recording_of
from warpgrade_sandbox.capture.errors import describe_exception
from warpgrade_sandbox.capture.fixes import missing_entry
from warpgrade_sandbox.capture.importing import StudentsFiles
from warpgrade_sandbox.capture.observer import LaunchObserver
from warpgrade_sandbox.capture.processes import discard_further_output, in_a_fork
from warpgrade_sandbox.capture.shortcuts import Shortcuts
from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.entries.base import Entry
from warpgrade_sandbox.entries.finding import find_entry, require_kernels
from warpgrade_sandbox.faults import remark
from warpgrade_sandbox.kernels.driver import install_driver
from warpgrade_sandbox.modules import SUBMISSION_FILE
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.capture import Captured, CaptureJob, Noted
from warpgrade_sandbox.protocol.channel import Channel
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.tracing.tracer import Tracer

# Each shape gets the file afresh. Past this, forking after one import is cheaper than importing again.
_SLOW_IMPORT_SECONDS = 0.05
_MOST_STEPS_TO_CALL_AGAIN = 1024
_AT_IMPORT = "while the file was imported"


def serve(channel: Channel, device: Device) -> None:
    job = CaptureJob.model_validate_json(channel.receive())
    channel.send(Captured(failure=_Capture(job, channel, device).run()))


class _Capture:
    def __init__(self, job: CaptureJob, channel: Channel, device: Device) -> None:
        self._job, self._channel, self._device = job, channel, device
        self._noted: dict[str, None] = {}
        self._lowered: dict[str, str] = {}
        self._shortcuts = Shortcuts()
        self._files = StudentsFiles(job.sources, self._is_excused)
        self._tracer = Tracer(SUBMISSION_FILE, self._shortcuts.perform)
        # For each case that is worth calling again, the digests of its first calls.
        self._first_digests: dict[str, list[str]] = {}

    def run(self) -> Remark | None:
        job, task, tracer = self._job, self._job.task, self._tracer
        stand_ins.install(self._note)
        self._device.limit_memory(task.limits.gpu_memory_mib)
        with self._device.as_cuda(task.card, self._note) as placement, tracer.watching():
            send = self._channel.send
            self._observer = LaunchObserver(job, self._device, placement, tracer, self._shortcuts, send)
            self._caller = Caller(task, tracer, self._observer, self._shortcuts)
            install_driver(task.card, self._observer, tracer.tuning, self._lowered, job.is_literal)
            try:
                self._run_cases()
            except BaseException as error:
                return describe_exception(error, _AT_IMPORT)
        return None

    def _run_cases(self) -> None:
        start = time.monotonic()
        unused: list[Entry] = [self._import()]
        forks = self._device.survives_a_fork and time.monotonic() - start > _SLOW_IMPORT_SECONDS

        def afresh(function: Callable[[Entry], bool]) -> bool:
            if not forks:
                return function(unused.pop() if unused else self._import())
            kept: list[dict[str, Any]] = [self._first_digests, self._noted, self._observer.announced]
            return in_a_fork(lambda: function(unused[0]), [*kept, self._lowered, self._observer.refusals])

        for case in self._job.task.cases:
            if not afresh(functools.partial(self._first_calls, case)):
                return
            discard_further_output()
        if self._job.task.cases[0].name in self._first_digests:
            afresh(self._calls_after_the_example)

    def _is_excused(self, error: BaseException) -> bool:
        is_expected = describe_exception(error, _AT_IMPORT).code in EXPECTED_AFTER_A_SKIP
        return self._shortcuts.skipped_a_launch and is_expected

    def _import(self) -> Entry:
        self._observer.begin(None)
        self._tracer.tuning.begin_import()
        module = self._files.import_entry(self._job.task.contract.kernels)
        self._tracer.tuning.end_import()
        if stray := self._observer.stopped_by:
            self._note("faulty-demo", f"In a launch at import: {stray.message}", stray.line)
        if os.environ.get("TRITON_INTERPRET", "0") != "0":
            self._note(
                "interpreter-ignored", "TRITON_INTERPRET was ignored: the grader uses the real compiler."
            )
        require_kernels(vars(module), self._job.task.contract)
        if entry := find_entry(vars(module), self._job.task.contract):
            return entry
        raise missing_entry(vars(module), self._job)

    def _first_calls(self, case: Case, entry: Entry) -> bool:
        """Returns whether other cases are worth trying."""
        example = self._job.task.cases[0]
        calls = self._caller.first_calls(entry, case, after_the_first=discard_further_output)
        if calls[0].returned:
            self._channel.send(calls[0].returned)
        recording = recording_of(case, calls)
        self._channel.send(recording)
        is_quick = not recording.failure and len(calls[0].traces[0].steps) <= _MOST_STEPS_TO_CALL_AGAIN
        if is_quick and self._job.calls_again and case.name not in self._job.only_timed:
            if example.name in self._first_digests:
                self._later_calls(entry, case, [example])
            self._first_digests[case.name] = [called.digest for called in calls]
        has_less_to_check = any(
            case.needs_backward and not other.needs_backward for other in self._job.task.cases
        )
        return has_less_to_check or not (case is example and calls[-1].raised)

    def _calls_after_the_example(self, entry: Entry) -> bool:
        example = self._job.task.cases[0]
        self._tracer.tuning.begin_turn(0)
        self._caller.call(entry, example, runs=True, announces=False)
        self._later_calls(entry, example, (c for c in self._job.task.cases if c.name in self._first_digests))
        return True

    def _later_calls(self, entry: Entry, first: Case, cases: Iterable[Case]) -> None:
        """Replay hears only of those that differ from a first call."""
        for case in cases:
            called = self._caller.call(entry, case, runs=False)
            is_new = called.raised or called.digest not in self._first_digests[case.name]
            if is_new and not called.rests_on_a_skip:
                self._channel.send(recording_of(case, [called], after=first))

    def _note(self, code: str, message: str, line: int | None = None) -> None:
        if code not in self._noted:
            self._noted[code] = None
            self._channel.send(Noted(note=remark(code, message, line)))
