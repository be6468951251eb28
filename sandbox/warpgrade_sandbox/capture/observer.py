"""Receives every launch that the student's file makes."""

import sys
from collections.abc import Sequence

import torch

from warpgrade_sandbox import cuda_driver, launching
from warpgrade_sandbox.capture.placement import Placement, VirtualPlacement
from warpgrade_sandbox.capture.recorder import Recorder
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.ir.model import Module
from warpgrade_sandbox.program import program_of
from warpgrade_sandbox.protocol import KIB, CaptureJob
from warpgrade_sandbox.triton_compat import Call, Code


class LaunchObserver:
    def __init__(self, job: CaptureJob, placement: Placement) -> None:
        self._job = job
        self._placement = placement
        self._printable_chars = job.task.limits.output_kib * KIB
        self.recorder: Recorder | None = None
        self.executes = True

    def check(self, call: Call) -> None:
        # Replay on `sim` compiles nothing, so what the card would refuse has to show here.
        if (self.executes or not self._job.replay_compiles) and _may_not_fit(call.code):
            _ = call.code.binary

    def launch(self, calls: Sequence[Call]) -> None:
        with torch._C.DisableTorchFunction():
            call = calls[0]
            names = program_of(call.code.ir).module.parameters.names
            for name, argument in zip(names, launching.arguments_of(call), strict=True):
                if isinstance(argument, torch.Tensor) and not self._placement.is_on_device(argument):
                    raise Fault(
                        "tensor-not-on-gpu", f"The tensor passed as `{name}` is on the CPU, not the GPU."
                    )
            if self.recorder:
                self.recorder.add(calls)
            self._placement.skipped_a_launch = not self.executes
            if self.executes:
                self._execute(call)

    def _execute(self, call: Call) -> None:
        if not isinstance(self._placement, VirtualPlacement):
            launching.gpu_launcher(call)()
            cuda_driver.synchronize()
            return
        if self.recorder and not self._job.replay_compiles:
            _ = call.code.binary  # the example meets the whole compiler
        launching.run_on_executor(call, self._print if self._printable_chars >= 0 else None)

    def _print(self, text: str) -> None:
        self._printable_chars -= len(text)
        sys.stdout.write(text)


def _may_not_fit(code: Code) -> bool:
    """A cheap and generous bound on shared memory, to spare most kernels the full compile."""
    module = program_of(code.ir).module
    results = [(op, type_) for op in module.walk() for type_ in op.signature.results]
    loaded = sum(type_.lanes * type_.element_bytes for op, type_ in results if op.name == "tt.load")
    needed = loaded * _most_stages(module, code) if module.has("scf.for", "tt.dot") else 0
    if module.has("tt.gather", "tt.scan") or any(len(type_.shape) > 1 for _, type_ in results):
        needed += 8 * module.widest_tensor()  # a change of layout goes through shared memory
    return needed > code.card.shared_bytes


def _most_stages(module: Module, code: Code) -> int:
    asked = [int(op.hints["tt.num_stages"]) for op in module.walk() if "tt.num_stages" in op.hints]
    return max(1, *asked, code.options.num_stages if module.has("tt.dot") else 1)
