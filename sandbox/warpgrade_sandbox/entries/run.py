"""`run(dimensions…, scalars…)`, which makes its own tensors and checks its own result."""

from warpgrade_sandbox.entries.base import Entry, Invocation, bound, signature
from warpgrade_sandbox.entries.guessing import Guesser
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.tracing.recorder import Recorder


class Run(Entry):
    @staticmethod
    def wanted(name: str, case: Case) -> str:
        return f"function {signature(name, [*case.shape, *case.scalars])}"

    def prepare(self, case: Case, recorder: Recorder) -> Invocation:
        recorder.least_elements = min(layout.elements for layout in (case.inputs | case.outputs).values())
        return Invocation(
            bound(self.target, self.name.name, case.shape | case.scalars),
            lambda cutter: Guesser(case, cutter, self.contract.kernel_in_words).readings(),
        )
