"""One plan on one kind of input: its run, and how its outputs compare."""

from dataclasses import dataclass

import torch

from warpgrade_sandbox.debugging.running import WatchedRun
from warpgrade_sandbox.debugging.tensors import Catalogue
from warpgrade_sandbox.debugging.writers import Writers
from warpgrade_sandbox.devices.opening import SIMULATOR
from warpgrade_sandbox.faults import remark
from warpgrade_sandbox.protocol.debugging import RIGHT, UNWRITTEN, WRONG
from warpgrade_sandbox.protocol.slots import Limits
from warpgrade_sandbox.protocol.task import Case, Draw
from warpgrade_sandbox.replay import comparison
from warpgrade_sandbox.replay.authors_code import Tensors
from warpgrade_sandbox.replay.plan import Plan
from warpgrade_sandbox.replay.problem import Problem, Refusal
from warpgrade_sandbox.replay.runner import Runner

SHARE_OF_THE_TIME = 0.3  # for each run


@dataclass(frozen=True)
class Compared:
    expected: torch.Tensor | None  # None where the problem's check accepts more than one answer
    states: torch.Tensor


class Trial:
    def __init__(
        self, problem: Problem, case: Case, draw: Draw, inputs: Tensors, plan: Plan, limits: Limits
    ) -> None:
        self.draw, self.inputs, self.plan = draw, inputs, plan
        self.runner = Runner(SIMULATOR, plan, limits)
        self.catalogue = Catalogue(plan)
        self.writers = Writers(self.runner.allocations, self.catalogue.widths)
        self.run = WatchedRun(self.runner, inputs, self.writers, SHARE_OF_THE_TIME * limits.replay_seconds)
        self.faults, outputs = self.run.faults, self.runner.arena.outputs
        is_faulty = any(fault.code != "missing-barrier" for fault in self.faults)
        try:
            expected = problem.expected_of(outputs, case, inputs)
        except Refusal as refusal:
            self.faults.append(remark("check-failed", f"The problem's check says: {refusal}"))
            expected, is_faulty = outputs, True
        self.outputs = {name: self._compare(name, outputs[name], expected[name], case) for name in outputs}
        self.is_right = not is_faulty and not any(one.states.any() for one in self.outputs.values())
        if not self.is_right and (refused := plan.refusal()):
            self.faults.insert(0, refused.remark)

    def _compare(self, name: str, actual: torch.Tensor, expected: torch.Tensor, case: Case) -> Compared:
        tolerance = self.draw.tolerance_of(name, case)
        is_wrong = comparison.errors(actual, expected, tolerance) > tolerance.rtol
        is_untouched = torch.as_tensor(self.writers.of(self.plan.outputs[name])[0] < 0)
        states = torch.where(is_wrong, torch.where(is_untouched, UNWRITTEN, WRONG), RIGHT).to(torch.uint8)
        return Compared(None if expected is actual else expected, states)
