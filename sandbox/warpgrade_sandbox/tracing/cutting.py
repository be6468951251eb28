"""Cuts a trace out of all that a call did."""

from collections.abc import Iterator, Mapping

from warpgrade_sandbox.faults import Fault, remark
from warpgrade_sandbox.protocol.base import KIB, Remark
from warpgrade_sandbox.protocol.trace import MAX_KEPT_BYTES, MAX_STEPS, Buffer, Step, TorchStep, Trace
from warpgrade_sandbox.tracing.flow import Flow, Moment
from warpgrade_sandbox.tracing.recorder import Escape, Recorder

Moments = Mapping[str, Moment]


class Cutter:
    """For a recorder whose call has ended."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.flow = Flow(recorder.steps, recorder.buffers.all, lambda launch: recorder.effects[launch.kernel])

    def trace(self, inputs: Moments, outputs: Moments) -> Trace:
        needed = self.flow.needed(outputs.values(), inputs.values())
        if any(step.is_trial for step in self.recorder.steps):  # a later call has none, and may need more
            needed = sorted(
                {*needed, *self.flow.needed(outputs.values(), inputs.values(), with_trials=False)}
            )
        if len(needed) > MAX_STEPS:
            raise Fault("recording-too-large", f"A result may take {MAX_STEPS:,} launches and torch steps.")
        given = {name: moment.view for name, moment in inputs.items()}
        wanted = {name: moment.view for name, moment in outputs.items()}
        reached = self.flow.reached(needed, given.values()) if self.recorder.outcomes else set()
        steps = [step for index in needed for step in self._replayable(index, index in reached)]

        known = self.recorder.buffers.all
        numbers = [view.buffer for view in (*given.values(), *wanted.values())]
        buffers = {view.buffer: Buffer(nbytes=known[view.buffer].nbytes) for view in given.values()}
        numbers += (number for step in steps for number in step.buffers)
        while numbers:
            if (number := numbers.pop()) not in buffers:
                buffers[number] = known[number]
                numbers += (pointer.buffer for _, pointer in known[number].addresses)
        return Trace(buffers=dict(sorted(buffers.items())), steps=tuple(steps), inputs=given, outputs=wanted)

    def _replayable(self, index: int, is_reached: bool) -> Iterator[Step]:
        """A step that replay cannot run gives way to what it made, if no input flows into it."""
        step = self.recorder.steps[index]
        if is_reached or not isinstance(step, TorchStep) or index not in self.recorder.outcomes:
            yield step
            return
        for result, outcome in zip(step.results, self.recorder.outcomes[index], strict=True):
            source = (("source", self.recorder.buffers.view(outcome)),)
            yield step.model_copy(
                update={"operation": "copy", "overload": "default", "arguments": source, "results": (result,)}
            )

    def escape(self, inputs: Moments, outputs: Moments) -> Escape | None:
        """The last time that Python took a value from the inputs, before a step that it may have steered."""
        if not (needed := self.flow.needed(outputs.values(), inputs.values())):
            return None
        start = min(moment.at for moment in inputs.values())
        early = [escape for escape in self.recorder.escapes if start <= escape.at <= needed[-1]]
        moments = [Moment(view, escape.at) for escape in early for view in escape.views]
        held = self.flow.holding(moments, [moment.view for moment in inputs.values()], start)
        found = (e for e in reversed(early) if any(Moment(view, e.at) in held for view in e.views))
        return next(found, None)

    def not_kept(self, trace: Trace) -> Remark | None:
        lost = self.recorder.buffers.not_kept - {view.buffer for view in trace.inputs.values()}
        for step in trace.steps if lost else ():
            if lost.intersection(step.buffers):
                message = (
                    "This line uses a tensor that was made outside the call, or outside torch. The grader keeps "
                    f"{MAX_KEPT_BYTES // KIB} KiB of such values, and this one has more."
                )
                return remark("tensor-not-kept", message, step.line)
        return None
