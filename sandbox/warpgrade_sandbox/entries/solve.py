"""`solve(inputs…, outputs…, scalars…)`, which is given its tensors."""

from warpgrade_sandbox.entries.base import Entry, Invocation, Reading, bound, signature
from warpgrade_sandbox.protocol.lists import as_lists, declared_names
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.tracing.given import Given
from warpgrade_sandbox.tracing.recorder import Recorder


class Solve(Entry):
    @staticmethod
    def wanted(name: str, case: Case) -> str:
        return f"function {signature(name, declared_names([*case.inputs, *case.outputs, *case.scalars]))}"

    def prepare(self, case: Case, recorder: Recorder) -> Invocation:
        given = Given(case, case.outputs, recorder)
        return Invocation(
            bound(self.target, self.name.name, as_lists(given.tensors) | case.scalars),
            lambda cutter: [Reading(given.at_the_start(case.inputs), given.by_now(case.checked))],
        )
