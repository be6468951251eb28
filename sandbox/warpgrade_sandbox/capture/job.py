"""One capture: import the file, run the example, then call it at every other shape for its trace."""

import contextlib
import functools
import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from warpgrade_sandbox.capture import stand_ins
from warpgrade_sandbox.capture.assistants import Assistants, PipeLock
from warpgrade_sandbox.capture.board import Board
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
from warpgrade_sandbox.kernels.compiled import Memory
from warpgrade_sandbox.kernels.compiler import Binary
from warpgrade_sandbox.kernels.driver import install_driver
from warpgrade_sandbox.modules import SUBMISSION_FILE
from warpgrade_sandbox.protocol.base import Message, Remark
from warpgrade_sandbox.protocol.capture import Captured, CaptureJob, Noted
from warpgrade_sandbox.protocol.channel import Channel
from warpgrade_sandbox.protocol.kernels import Kernel
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.protocol.trace import Recording
from warpgrade_sandbox.tracing.tracer import Tracer

# Each shape gets the file afresh. Past this, forking after one import is cheaper than importing again.
_SLOW_IMPORT_SECONDS = 0.05
_TOO_SLOW_TO_REPEAT_SECONDS = 1.0  # of an import, which each assistant would do for itself
# Of the time limit, for one case. Past it an assistant gives up, or an endless loop would spin in all of them.
_ASSISTANTS_SHARE = 0.1
_MOST_STEPS_TO_CALL_AGAIN = 1024
_AT_IMPORT = "while the file was imported"


class _LaterCall(NamedTuple):
    recording: Recording
    digest: str | None  # None if it raised


class _Results(NamedTuple):
    """Of a case that an assistant has done."""

    said: list[Message | _LaterCall]
    first_digests: list[str] | None


def prepare(
    channel: Channel, device: Device, count: int, warm_up: Callable[[], object]
) -> Callable[[], None]:
    """Starts that many assistants. The result serves one job."""

    def assist(line: bytes, folder: Path, numbers: Iterator[int]) -> None:
        _Capture(CaptureJob.model_validate_json(line), channel, device).assist(folder, numbers)

    def serve() -> None:
        job = CaptureJob.model_validate_json(line := channel.receive())
        if not (job.is_quick and job.task.cases[1:]):
            assistants.dismiss()
        channel.send(Captured(failure=_Capture(job, channel, device).run(assistants, line)))

    if count:
        channel.lock = PipeLock()
    assistants = Assistants(count, warm_up, assist)
    return serve


class _Capture:
    def __init__(self, job: CaptureJob, channel: Channel, device: Device) -> None:
        self._job, self._channel, self._device = job, channel, device
        self._noted: dict[str, None] = {}
        self._memory = Memory(lowered := Board[str](), binaries := Board[Binary]())
        self._refusals, self._announced, self._results = Board[str](), Board[None](), Board[_Results]()
        self._boards: list[Board[Any]] = [lowered, binaries, self._refusals, self._announced, self._results]
        self._shortcuts = Shortcuts(job.data_seconds)
        self._files = StudentsFiles(job.sources, self._is_excused)
        self._tracer = Tracer(SUBMISSION_FILE, self._shortcuts.perform)
        # For each case that is worth calling again, the digests of its first calls.
        self._first_digests: dict[str, list[str]] = {}
        self._held_back: list[Message | _LaterCall] | None = None  # by an assistant, until its case's turn
        self._unused: list[Entry] = []
        self._forks = False

    def run(self, assistants: Assistants, line: bytes) -> Remark | None:
        with self._watching():
            try:
                self._run_cases(assistants, line)
            except BaseException as error:
                return describe_exception(error, _AT_IMPORT)
        return None

    def assist(self, folder: Path, numbers: Iterator[int]) -> None:
        def record(case: Case, entry: Entry) -> bool:
            self._be_brief()
            self._held_back = []
            self._first_calls(case, entry)
            self._results[case.name] = _Results(self._held_back, self._first_digests.get(case.name))
            return True

        self._share(folder)
        self._held_back = []
        with self._watching():
            self._be_brief()
            self._import_first()
            for number in numbers:
                self._afresh(functools.partial(record, self._job.task.cases[number]))

    def _be_brief(self) -> None:
        signal.setitimer(signal.ITIMER_VIRTUAL, _ASSISTANTS_SHARE * self._job.task.limits.capture_seconds)

    def _share(self, folder: Path) -> None:
        for number, board in enumerate(self._boards):
            board.share(folder / str(number))

    @contextlib.contextmanager
    def _watching(self) -> Iterator[None]:
        job, task, tracer = self._job, self._job.task, self._tracer
        stand_ins.install(self._note)
        self._device.limit_memory(task.limits.gpu_memory_mib)
        with self._device.as_cuda(task.card, self._note) as placement, tracer.watching():
            self._observer = LaunchObserver(
                job,
                self._device,
                placement,
                tracer,
                self._shortcuts,
                self._say,
                self._refusals,
                self._announced,
            )
            self._caller = Caller(task, tracer, self._observer, self._shortcuts)
            install_driver(
                task.card, self._observer, tracer.tuning, self._memory, job.is_literal, self._observer.foresee
            )
            yield

    def _run_cases(self, assistants: Assistants, line: bytes) -> None:
        example, *others = cases = self._job.task.cases
        if self._import_first() < _TOO_SLOW_TO_REPEAT_SECONDS and assistants:
            self._share(assistants.make_folder())
            assistants.begin(line, range(1, len(cases)))
        assistants.dismiss()
        if not self._afresh(functools.partial(self._first_calls, example)):
            return
        discard_further_output()
        for case in others:
            if assistants.wait_until(functools.partial(self._results.__contains__, case.name)):
                self._take_over(case, self._results[case.name])
            else:
                self._afresh(functools.partial(self._first_calls, case))
        if example.name in self._first_digests:
            self._afresh(self._calls_after_the_example)

    def _import_first(self) -> float:
        """Returns the seconds that it took."""
        start = time.monotonic()
        self._unused.append(self._import())
        seconds = time.monotonic() - start
        self._forks = self._device.survives_a_fork and seconds > _SLOW_IMPORT_SECONDS
        return seconds

    def _afresh(self, function: Callable[[Entry], bool]) -> bool:
        if not self._forks:
            return function(self._unused.pop() if self._unused else self._import())
        kept: list[dict[str, Any]] = [self._first_digests, self._noted, self._announced, self._refusals]
        return in_a_fork(lambda: function(self._unused[0]), [*kept, self._memory.lowered])

    def _take_over(self, case: Case, results: _Results) -> None:
        for one in results.said:
            self._say(one)
        if results.first_digests is not None:
            self._first_digests[case.name] = results.first_digests

    def _say(self, news: Message | _LaterCall) -> None:
        """The service hears of the cases in their order, whoever does them. Of a kernel it hears at once."""
        if self._held_back is not None and not isinstance(news, Kernel):
            self._held_back.append(news)
        elif not isinstance(news, _LaterCall):
            self._channel.send(news)
        elif news.digest not in self._first_digests.get(news.recording.case, [news.digest]):
            self._channel.send(news.recording)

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
            self._say(calls[0].returned)
        recording = recording_of(case, calls)
        self._say(recording)
        is_short = not recording.failure and len(calls[0].traces[0].steps) <= _MOST_STEPS_TO_CALL_AGAIN
        if is_short and self._job.calls_again and case.name not in self._job.only_timed:
            is_assisting = self._held_back is not None  # and so cannot know how the example went
            if is_assisting or example.name in self._first_digests:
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
            if not (called := self._caller.call(entry, case, runs=False)).rests_on_a_skip:
                recording = recording_of(case, [called], after=first)
                self._say(_LaterCall(recording, None if called.raised else called.digest))

    def _note(self, code: str, message: str, line: int | None = None) -> None:
        if code not in self._noted:
            self._noted[code] = None
            self._say(Noted(note=remark(code, message, line)))
