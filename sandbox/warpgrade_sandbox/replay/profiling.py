"""A profile: the kernel with other numbers of warps, the problem's other references, and a listing."""

import contextlib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator

from warpgrade_sandbox.faults import DeviceFault, Fault
from warpgrade_sandbox.kernels.compiler import WARP_SIZE, compile_ir
from warpgrade_sandbox.kernels.ir.printer import print_module
from warpgrade_sandbox.protocol.replay import ListedLine
from warpgrade_sandbox.replay.attempt import Attempt, named_configs
from warpgrade_sandbox.replay.checker import Checker
from warpgrade_sandbox.replay.runners import Runner, Variant
from warpgrade_sandbox.replay.timing import Timer

_WARPS = (2, 4, 8, 16, 32)
_LANES_PER_THREAD = range(1, 257)  # past that a compile takes seconds, and the kernel spills
_ROUNDS = 5
_MAX_LISTED = 4000
_IR_PLACE = re.compile(r'^(#loc\d*) = loc\("[^"]*":(\d+):', re.MULTILINE)


class Profiler(Timer):
    def prepare(self, attempt: Attempt) -> None:
        """Compiles what will be timed, so that the timed section is short."""
        for variant in attempt.gpu_variants[:1]:
            self._with_other_warps(attempt, variant)
        for name in self._references():
            for call in self._problem.reference_calls(attempt.case, "cuda", name)[1]:
                _ = call.code.binary

    def _with_other_warps(self, attempt: Attempt, variant: Variant) -> dict[int, Variant]:
        named = set(named_configs(attempt.choice, variant, self._kernels, self._task.kernel))
        lanes = max(self._kernels[config].program.widest_tensor for config in named)
        return {
            warps: [
                self._kernels.with_warps(config, warps) if config in named else config for config in variant
            ]
            for warps in _WARPS
            if lanes // (WARP_SIZE * warps) in _LANES_PER_THREAD
        }

    def _measure(self, attempt: Attempt) -> dict[str, float]:
        # One after the other: at the widest shapes they would not fit in memory together.
        seconds, case = self._measure_submission(attempt), attempt.case
        inputs = self._problem.fresh_inputs(case, self._draw, "cuda")()
        for name in self._references():
            launch = self._problem.reference(case, inputs, self._device, name)[0]
            seconds |= self._interleave(attempt, {}, {name: launch}, 2 * _ROUNDS)
            del launch
        return seconds | self._interleave(attempt, {}, self._problem.baselines(case, inputs), 2 * _ROUNDS)

    def _measure_submission(self, attempt: Attempt) -> dict[str, float]:
        own = self._fastest(attempt)
        runners = {"submission": [own]}
        for warps, variant in self._with_other_warps(attempt, own.variant).items():
            try:
                runner = Runner(self._device, variant, self._kernels, own.arena)
                self._checker.trial(
                    Attempt(attempt.case, attempt.choice, False), runner, self._draw, runner.run
                )
            except DeviceFault:
                raise
            except Fault:  # it does not fit or is wrong so, which the student never asked for
                continue
            runners[f"warps-{warps}"] = [runner]
        return self._interleave(attempt, runners, {}, _ROUNDS)


def listing(checker: Checker, attempt: Attempt) -> list[ListedLine]:
    """The IR and PTX that each line of the source became."""
    task = checker.job.task
    kernel = checker.kernels[named_configs(attempt.choice, attempt.variant, checker.kernels, task.kernel)[-1]]
    ir: dict[int, list[str]] = defaultdict(list)
    ptx: dict[int, list[str]] = defaultdict(list)
    with contextlib.suppress(Fault):
        text = print_module(kernel.program.module, with_lines=True)
        stages = compile_ir(text, kernel.options, task.card).stages
        for line, operation in itertools.islice(_placed_operations(stages["ttir"]), _MAX_LISTED):
            ir[line].append(operation[:200])
        line = 0
        for row in stages["ptx"].splitlines()[: 4 * _MAX_LISTED]:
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
