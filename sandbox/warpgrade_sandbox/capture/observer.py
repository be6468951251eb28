"""Receives every launch that the student's file makes."""

import sys
from collections.abc import Callable, Sequence

import torch

from warpgrade_sandbox.capture.shortcuts import Shortcuts
from warpgrade_sandbox.devices.calls import arguments_of, bind
from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.devices.placement import Placement
from warpgrade_sandbox.devices.work import Watch
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.compiled import Call
from warpgrade_sandbox.kernels.compiler import Code
from warpgrade_sandbox.kernels.ir.model import Module
from warpgrade_sandbox.kernels.program import program_of
from warpgrade_sandbox.protocol.base import KIB
from warpgrade_sandbox.protocol.capture import CaptureJob, Compiled
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.tracing.recorder import Recorder


class LaunchObserver:
    def __init__(
        self,
        job: CaptureJob,
        device: Device,
        placement: Placement,
        shortcuts: Shortcuts,
        send: Callable[[Compiled], None],
    ) -> None:
        self._job, self._send = job, send
        self._device, self._placement = device, placement
        self._shortcuts = shortcuts
        self._printable_chars = job.task.limits.output_kib * KIB
        self.watch(None)

    def watch(self, recorder: Recorder | None, only_the_ir_of: Case | None = None) -> None:
        """Given a case, launches stop running at the first that is of its size.

        A self-test before that one must run, or the file would give up before it got there.
        """
        self._recorder = recorder
        tensors = only_the_ir_of.inputs | only_the_ir_of.outputs if only_the_ir_of else {}
        self._sizes_to_skip = {layout.elements for layout in tensors.values()}
        self._shortcuts.skipped_a_launch, self._shortcuts.needs_only_the_trace = False, bool(only_the_ir_of)

    def _will_run(self, call: Call) -> bool:
        with torch._C.DisableTorchFunction():
            passed = [value for value in call.arguments if isinstance(value, torch.Tensor)]
            sizes = {tensor.numel() for tensor in (*passed, *(t._base for t in passed)) if tensor is not None}
        return not (self._shortcuts.skipped_a_launch or sizes & self._sizes_to_skip)

    def check(self, call: Call) -> None:
        # Replay on `sim` compiles nothing, so what the card would refuse has to show here.
        if (not self._job.replay_compiles or self._will_run(call)) and _may_not_fit(call.code):
            call.code.check_shared_memory()

    def launch(self, calls: Sequence[Call]) -> None:
        with torch._C.DisableTorchFunction():
            call = calls[0]
            names = program_of(call.code.ir).module.parameters.names
            for name, argument in zip(names, arguments_of(call), strict=True):
                if isinstance(argument, torch.Tensor) and self._placement.is_on_cpu(argument):
                    raise Fault(
                        "tensor-not-on-gpu", f"The tensor passed as `{name}` is on the CPU, not the GPU."
                    )
            if self._recorder:
                self._recorder.add(calls)
            self._shortcuts.skipped_a_launch = not self._will_run(call)
            if not self._shortcuts.skipped_a_launch:
                self._execute(call)

    def _execute(self, call: Call) -> None:
        if self._recorder and not self._sizes_to_skip and not self._job.replay_compiles:
            # The example meets the whole compiler.
            self._send(Compiled(kernel=self._recorder.identify(call), resources=call.code.binary.resources))
        self._device.run([bind(call)], Watch(write=self._print if self._printable_chars >= 0 else None))

    def _print(self, text: str) -> None:
        self._printable_chars -= len(text)
        sys.stdout.write(text)


def _may_not_fit(code: Code) -> bool:
    """A cheap and generous bound on shared memory, to spare most kernels the compiler's own."""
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
