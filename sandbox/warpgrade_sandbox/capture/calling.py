"""Calls the entry function at one case, and makes a recording of it."""

import dataclasses
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch

from warpgrade_sandbox.capture.errors import describe_exception
from warpgrade_sandbox.capture.observer import LaunchObserver
from warpgrade_sandbox.capture.shortcuts import Shortcuts
from warpgrade_sandbox.entries.base import Entry, Invocation
from warpgrade_sandbox.faults import Fault, at_case, printable, remark
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.capture import Returned
from warpgrade_sandbox.protocol.task import Case, Task
from warpgrade_sandbox.protocol.trace import Recording, Trace
from warpgrade_sandbox.tracing.cutting import Cutter
from warpgrade_sandbox.tracing.recorder import Escape, Recorder
from warpgrade_sandbox.tracing.tracer import Tracer, aside

# Once a launch has been recorded and not run, whatever the file does next rests on garbage.
EXPECTED_AFTER_A_SKIP = ("exception", "exited-early")
_MOST_STEPS_FOR_ANOTHER_READING = 8192


@dataclass
class Called:
    """One call."""

    launched: tuple[str, ...]
    returned: Returned | None
    raised: Remark | None
    unreadable: Remark | None = None
    traces: tuple[Trace, ...] = ()
    caveats: list[Remark] = field(default_factory=list)
    escape: Escape | None = None
    rests_on_a_skip: bool = False  # it reads what an earlier call's launch, had it run, would have left

    @property
    def digest(self) -> str:
        return hashlib.sha256("".join(trace.model_dump_json() for trace in self.traces).encode()).hexdigest()


class Caller:
    def __init__(self, task: Task, tracer: Tracer, observer: LaunchObserver, shortcuts: Shortcuts) -> None:
        self._task = task
        self._tracer, self._observer, self._shortcuts = tracer, observer, shortcuts

    def first_calls(self, entry: Entry, case: Case, after_the_first: Callable[[], None]) -> list[Called]:
        """One for each turn of the autotuner. Only the example's first runs its launches."""
        tuning, is_example = self._tracer.tuning, case is self._task.cases[0]
        calls: list[Called] = []
        while not calls or (len(calls) < tuning.turns and calls[-1].traces and not calls[-1].raised):
            tuning.begin_turn(len(calls))
            calls.append(self.call(entry, case, runs=is_example and not calls))
            after_the_first()
        if is_example and (escape := calls[0].escape):
            # Other stand-in values show whether it was more than an assertion.
            tuning.begin_turn(0)
            if self.call(entry, case, runs=False, announces=False).digest != calls[0].digest:
                calls[0].caveats.insert(0, _about_an_escape(escape, is_used=True))
        return calls

    def call(self, entry: Entry, case: Case, runs: bool, announces: bool = True) -> Called:
        self._observer.begin(only_the_trace_of=None if runs else case)
        unwritten_before = list(self._observer.unwritten)
        returned = raised = invocation = None
        entry.doing = entry.name.call
        with self._tracer.recording(entry.kernels) as recorder:
            try:
                invocation = entry.prepare(case, recorder)
                result = invocation.call()
                returned = _describe_result(result) if runs else None
            except BaseException as error:
                raised = self._describe(error, entry, case, recorder)
        if raised and self._shortcuts.skipped_a_launch and raised.code in EXPECTED_AFTER_A_SKIP:
            if not entry.needs_a_result:
                raised = None
            elif not runs:  # it may only have looked at what the launch would have written
                return dataclasses.replace(self.call(entry, case, True, announces), returned=None)
        if runs and self._shortcuts.skipped_a_launch and not raised:
            returned = Returned(text="", is_true=False, is_known=False)
        launched = {self._task.contract.counts_as(kernel.name) for kernel in recorder.kernels.values()}
        called = Called(tuple(sorted(launched)), returned, raised)
        if stray := self._observer.stopped_by:
            called.caveats.append(at_case(stray, case))
        try:
            with aside():
                if invocation:
                    self._read(called, invocation, recorder, recorder.buffers.numbers_of(unwritten_before))
        except Fault as fault:
            called.unreadable = at_case(fault.remark, case)
        for launch in (launch for trace in called.traces if announces for launch in trace.launches):
            self._observer.announce(recorder.kernels[launch.kernel])
        return called

    def _describe(self, error: BaseException, entry: Entry, case: Case, recorder: Recorder) -> Remark:
        when = "" if recorder.kernels else ", before any launch"
        raised = describe_exception(error, f"in {entry.doing} at {case.label}{when}")
        if isinstance(error, Fault) and (error.config or case is not self._task.cases[0]):
            with_config = f", with the config `{error.config}`" if error.config else ""
            return remark(
                raised.code, f"At {case.label}{with_config}: {raised.message}", raised.line, raised.fix
            )
        return raised

    def _read(self, called: Called, invocation: Invocation, recorder: Recorder, unwritten: set[int]) -> None:
        cutter = Cutter(recorder)
        if not (readings := invocation.readings(cutter)):
            return
        traces: dict[str, Trace] = {}
        for reading in readings:
            if sum(len(one.steps) for one in traces.values()) > _MOST_STEPS_FOR_ANOTHER_READING:
                break
            trace = cutter.trace(reading.inputs, reading.outputs)
            trace = trace.model_copy(update={"corner_of": dict(reading.corner_of)})
            traces.setdefault(trace.model_dump_json() if readings[1:] else "", trace)
        called.traces, likeliest = tuple(traces.values()), readings[0]
        called.caveats += likeliest.caveats
        if escape := cutter.escape(likeliest.inputs, likeliest.outputs):
            called.escape = escape
            called.caveats.append(_about_an_escape(escape, is_used=False))
        if not_kept := cutter.not_kept(called.traces[0]):
            called.caveats.append(not_kept)
        if unwritten := unwritten - {moment.view.buffer for moment in likeliest.inputs.values()}:
            needed = cutter.flow.needed(likeliest.outputs.values(), likeliest.inputs.values())
            called.rests_on_a_skip = bool(unwritten & cutter.flow.read_as_found(needed))


def recording_of(case: Case, calls: list[Called], after: Case | None = None) -> Recording:
    distinct = {called.digest if calls[1:] else "": called.traces for called in calls if called.traces}
    return Recording(
        case=case.name,
        calls=tuple(distinct.values()),
        launched=calls[0].launched,
        failure=calls[-1].raised or calls[-1].unreadable,
        caveats=tuple(calls[0].caveats),
        after=after.name if after else None,
    )


def _describe_result(result: object) -> Returned:
    is_flag = isinstance(result, torch.Tensor) and result.dtype == torch.bool and result.numel() == 1
    if is_flag or isinstance(result, np.bool_):
        result = bool(result)
    return Returned(text=printable(" ".join(repr(result)[:1000].split()), 200), is_true=result is True)


def _about_an_escape(escape: Escape, is_used: bool) -> Remark:
    how = f"`{escape.name}`" if not escape.name.startswith("_") else "This line"
    taken = f"{how} brings a value from the data into Python"
    repeated = "The grader repeats the launches on inputs of its own, without your Python"
    if is_used:
        return remark("value-from-data", f"{taken}, and the launches depend on it. {repeated}.", escape.line)
    return remark(
        "recorded-number", f"{taken}. {repeated}, so nothing may depend on that value.", escape.line
    )
