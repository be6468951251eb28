"""A profile: the kernel with other numbers of warps, the problem's other references, and a listing."""

import contextlib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator

from warpgrade_sandbox.faults import DeviceFault, Fault
from warpgrade_sandbox.kernels.compiler import WARP_SIZE, compile_ir
from warpgrade_sandbox.kernels.instructions import with_true_places
from warpgrade_sandbox.kernels.ir.printer import print_module
from warpgrade_sandbox.protocol.replay import ListedLine
from warpgrade_sandbox.protocol.task import Task
from warpgrade_sandbox.protocol.trace import Launch
from warpgrade_sandbox.replay.authors_code import authors_code
from warpgrade_sandbox.replay.examination import Examination
from warpgrade_sandbox.replay.observing import principal_launches
from warpgrade_sandbox.replay.plan import Plan
from warpgrade_sandbox.replay.runner import Runner
from warpgrade_sandbox.replay.timing import Timer

_WARPS = (2, 4, 8, 16, 32)
_LANES_PER_THREAD = range(1, 257)  # past that a compile takes seconds, and the kernel spills
_ROUNDS = 5
_MAX_LISTED = 4000
_IR_PLACE = re.compile(r'^(#loc\d*) = loc\("[^"]*":(\d+):', re.MULTILINE)


class Profiler(Timer):
    def prepare(self, examination: Examination) -> None:
        """Compiles what will be timed, so that the timed section is short."""
        self._with_other_warps(examination.plan)
        if reference := self._problem.reference:
            for name in self._references():
                for launch in reference.trace(examination.case, name).launches:
                    with authors_code():
                        _ = reference.kernels[launch].binary

    def _with_other_warps(self, plan: Plan) -> dict[int, Plan]:
        principal = set(principal_launches(plan, self._task.contract))
        lanes = max((plan.kernels[launch].program.widest_tensor for launch in principal), default=0)

        def changed(warps: int) -> Plan:
            return plan.changed(
                lambda step: (
                    plan.kernels.with_warps(step, warps)
                    if isinstance(step, Launch) and step in principal
                    else step
                )
            )

        return {
            warps: changed(warps) for warps in _WARPS if lanes // (WARP_SIZE * warps) in _LANES_PER_THREAD
        }

    def _measure(self, examination: Examination) -> dict[str, float]:
        # One after the other: at the widest shapes they would not fit in memory together.
        seconds, case = self._measure_submission(examination), examination.case
        self._problem.settle_precision(case, self._draw, self._device)
        inputs = self._problem.stand_in_inputs(case, self._draw, self._device)
        for name in self._references():
            seconds |= self._interleave(
                examination, {}, {name: self._reference(case, inputs, name)}, 2 * _ROUNDS
            )
        return seconds | self._interleave(examination, {}, self._problem.baselines(case, inputs), 2 * _ROUNDS)

    def _measure_submission(self, examination: Examination) -> dict[str, float]:
        own = self._runner(examination)
        runners = {"submission": [own]}
        for warps, plan in self._with_other_warps(own.plan).items():
            try:
                runner = Runner(self._device, plan, self._task.limits, own.arena)
                other = Examination(examination.case, plan, is_small=False, reference_error=0.0)
                self._examiner.run_and_compare(other, runner, self._draw, runner.run)
            except DeviceFault:
                raise
            except Fault:  # it does not fit or is wrong so, which the student never asked for
                continue
            runners[f"warps-{warps}"] = [runner]
        return self._interleave(examination, runners, {}, _ROUNDS)


def listing(plan: Plan, task: Task) -> list[ListedLine]:
    """The IR and PTX that each line of the source became."""
    if not plan.launches:
        return []
    kernel = plan.kernels[principal_launches(plan, task.contract)[-1]]
    ir: dict[int, list[str]] = defaultdict(list)
    ptx: dict[int, list[str]] = defaultdict(list)
    with contextlib.suppress(Fault):
        text = print_module(kernel.program.module, with_lines=True)
        stages = compile_ir(text, kernel.options, task.card).stages
        for line, operation in itertools.islice(_placed_operations(stages["ttir"]), _MAX_LISTED):
            ir[line].append(operation[:200])
        line = 0
        for row in with_true_places(stages["ptx"]).splitlines()[: 4 * _MAX_LISTED]:
            words = row.partition("//")[0].split()
            if words[:1] == [".loc"]:
                line = int(words[2])
            elif words and words[-1].endswith(";") and not words[0].startswith("."):
                ptx[line].append(" ".join(words)[:200])
    return [
        ListedLine(line=line, ir=ir[line], ptx=ptx[line]) for line in sorted(ir.keys() | ptx.keys()) if line
    ]


def _placed_operations(text: str) -> Iterator[tuple[int, str]]:
    """An operation with a region has its place after that region, on the line that closes it."""
    places, opened = dict(_IR_PLACE.findall(text)), []
    for row in map(str.strip, text.splitlines()):
        operation, _, alias = row.removesuffix(")").rpartition(" loc(")
        if row.endswith("{"):
            opened += [] if row.startswith("}") else [row.rstrip("({ ")]
        elif row.startswith("}"):
            operation = opened.pop() if opened else ""
        if alias in places and not operation.startswith(("module", "tt.func", "tt.reduce.return")):
            yield int(places[alias]), operation
