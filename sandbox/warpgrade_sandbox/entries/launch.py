"""A kernel alone, which the grader launches with the problem's own grid and constants."""

from typing import Any

from warpgrade_sandbox.entries.base import Entry, Invocation, Reading, accepts, bad_signature, signature
from warpgrade_sandbox.kernels.driver import jit_function
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.tracing.given import Given
from warpgrade_sandbox.tracing.recorder import Recorder


def _call_in_words(name: str, case: Case) -> str:
    assert case.launch
    constants = (f"{constant}={value}" for constant, value in case.launch.constants.items())
    return signature(f"{name}[{case.launch.grid}]", [*map(str, case.launch.arguments), *constants])


class Launched(Entry):
    @staticmethod
    def wanted(name: str, case: Case) -> str:
        return f"kernel `{name}`"

    @staticmethod
    def fits(target: object) -> bool:
        return jit_function(target) is not None

    def prepare(self, case: Case, recorder: Recorder) -> Invocation:
        assert case.launch
        given, grid, constants = (
            Given(case, case.outputs, recorder),
            case.launch.grid,
            case.launch.constants,
        )
        arguments = [given.tensors[one] if isinstance(one, str) else one for one in case.launch.arguments]
        kernel: Any = jit_function(self.target)
        function = kernel.fn
        # An autotuner or a heuristic may supply constants of the student's own.
        if kernel is self.target and not accepts(function, *arguments, **constants):
            arguments, constants = [*arguments, *constants.values()], {}
            if not accepts(function, *arguments):
                raise bad_signature(function, _call_in_words(self.name.name, case))
        return Invocation(
            lambda: self.target[grid](*arguments, **constants),
            lambda cutter: [Reading(given.at_the_start(case.inputs), given.by_now(case.checked))],
        )
