"""`solve(inputs…, outputs…, scalars…)`, which is given its tensors."""

from warpgrade_sandbox.capture.entries.base import Entry, Invocation, Reading
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.tracing.given import Given
from warpgrade_sandbox.tracing.recorder import Recorder


class Solve(Entry):
    @staticmethod
    def parameters(case: Case) -> list[str]:
        return [*case.inputs, *case.outputs, *case.scalars]

    def prepare(self, case: Case, recorder: Recorder) -> Invocation:
        given = Given(case, recorder)
        return Invocation(given.tensors | case.scalars, lambda cutter: [Reading(*given.moments())])
