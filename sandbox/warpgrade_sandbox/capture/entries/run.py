"""`run(dimensions…, scalars…)`, which makes its own tensors and checks its own result."""

from warpgrade_sandbox.capture.entries.base import Entry, Invocation
from warpgrade_sandbox.capture.entries.guessing import Guesser
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.tracing.recorder import Recorder


class Run(Entry):
    @staticmethod
    def parameters(case: Case) -> list[str]:
        return [*case.shape, *case.scalars]

    def prepare(self, case: Case, recorder: Recorder) -> Invocation:
        recorder.least_elements = min(layout.elements for layout in (case.inputs | case.outputs).values())
        return Invocation(
            case.shape | case.scalars, lambda cutter: Guesser(case, cutter, self.kernel_name).readings()
        )
