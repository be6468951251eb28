"""Receives every launch that the student's file makes, and decides whether it runs."""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable, Iterator

import torch

from warpgrade_sandbox.capture.on_the_executor import OutOfPatience, Patience, run_on_copies
from warpgrade_sandbox.capture.shortcuts import Shortcuts
from warpgrade_sandbox.devices.calls import bind
from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.devices.placement import Placement
from warpgrade_sandbox.devices.work import Watch
from warpgrade_sandbox.faults import DeviceFault, Fault, Unfit
from warpgrade_sandbox.kernels.compiled import Call
from warpgrade_sandbox.kernels.compiler import Code
from warpgrade_sandbox.kernels.instructions import build_of
from warpgrade_sandbox.kernels.ir.assignments import has_markers
from warpgrade_sandbox.kernels.ir.dataflow import ATOMICS
from warpgrade_sandbox.kernels.ir.model import Module
from warpgrade_sandbox.kernels.ir.parser import parse
from warpgrade_sandbox.protocol.base import KIB, Remark
from warpgrade_sandbox.protocol.capture import CaptureJob, Compiled
from warpgrade_sandbox.protocol.kernels import Kernel
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.tracing.buffers import Storages
from warpgrade_sandbox.tracing.interception import tensors_in
from warpgrade_sandbox.tracing.recorder import effects_of
from warpgrade_sandbox.tracing.tracer import Tracer, aside

# A GPU would go on after these. Whether they count is for replay to say: the outputs may not depend on the launch.
_LEFT_TO_REPLAY = ("forbidden-operation", "out-of-bounds", "false-promise")
# After these a GPU would not, but the debugger can still show the way to them.
_LEFT_TO_THE_DEBUGGER = ("deadlock", "device-assert", "misaligned-access")
_LITERAL_SHARE_OF_THE_TIME = 0.1
_MOST_ANNOUNCED_EARLY = 4  # in one call: the outputs may turn out not to depend on them


class LaunchObserver:
    def __init__(
        self,
        job: CaptureJob,
        device: Device,
        placement: Placement,
        tracer: Tracer,
        shortcuts: Shortcuts,
        send: Callable[[Compiled | Kernel], None],
        refusals: dict[str, str],
        announced: dict[str, None],
    ) -> None:
        self._job, self._send = job, send
        self._device, self._placement = device, placement
        self._tracer, self._shortcuts = tracer, shortcuts
        self._printable_chars = job.task.limits.output_kib * KIB
        self._refusals = refusals  # by code that has been checked: why the card cannot run it, or ""
        self._announced = announced  # the kernels, and the builds of them, that the service has been sent
        self.unwritten = Storages()  # a launch that did not run would have written these
        self.begin(None)

    def begin(self, only_the_trace_of: Case | None) -> None:
        """Given a case, launches stop running at the first that is of its size.

        A self-test before that one must run, or the file would give up before it got there.
        """
        tensors = only_the_trace_of.inputs | only_the_trace_of.outputs if only_the_trace_of else {}
        self._sizes_to_skip = {layout.elements for layout in tensors.values()}
        self._shortcuts.skipped_a_launch, self._shortcuts.needs_only_the_trace = False, bool(tensors)
        is_only_timed = bool(only_the_trace_of and only_the_trace_of.name in self._job.only_timed)
        self._shortcuts.needs_no_values = is_only_timed and self._job.is_quick
        self._foreseen: set[Code] = set()
        self.stopped_by: Remark | None = None
        self._patience = Patience(_LITERAL_SHARE_OF_THE_TIME * self._job.task.limits.capture_seconds)

    def announce(self, kernel: Kernel) -> None:
        if kernel.id not in self._announced:
            self._send(kernel)
            self._announced[kernel.id] = (
                None  # only now, or another process could send a recording ahead of it
            )

    def foresee(self, call: Call) -> None:
        """Replay starts to compile it now, and not after the call."""
        recorder = None if self._tracer.tuning.phase else self._tracer.recorder
        if recorder and self._job.replay_compiles and len(self._foreseen) < _MOST_ANNOUNCED_EARLY:
            self._foreseen.add(call.code)
            self.announce(recorder.kernel_of(call))

    def _will_run(self, call: Call) -> bool:
        if self._shortcuts.skipped_a_launch:
            return False
        passed = list(tensors_in(call.arguments))
        sizes = {tensor.numel() for tensor in (*passed, *(t._base for t in passed)) if tensor is not None}
        return not sizes & self._sizes_to_skip

    def check(self, call: Call) -> None:
        if (key := _key_of(call.code)) not in self._refusals:
            with aside(), self._leaving_to_replay():
                will_run = self._will_run(call)
                if not (will_run and self._sizes_to_skip):  # which is a self-test of another size
                    self.foresee(call)
                # Replay on `sim` compiles nothing, so what the card would refuse has to show here.
                if not self._job.replay_compiles or self._tracer.tuning.phase or will_run:
                    self._refusals[key] = _refusal_of(call.code)
        if refusal := self._refusals.get(key):
            raise Unfit("out-of-resources", refusal)

    def launch(self, call: Call) -> None:
        with aside():
            if self._tracer.recorder:
                self._tracer.recorder.add_launch(call)
            self._refuse_cpu_tensors(call)
            if self._tracer.tuning.phase:
                return
            if self._will_run(call):
                with self._leaving_to_replay():
                    self._execute(call)
                    return
            self._shortcuts.skipped_a_launch = True
            for position in effects_of(call).writes:
                if isinstance(written := call.arguments[position], torch.Tensor):
                    self.unwritten.add(written.untyped_storage())

    @contextlib.contextmanager
    def _leaving_to_replay(self) -> Iterator[None]:
        try:
            yield
        except OutOfPatience:
            pass
        except Fault as fault:
            left = _LEFT_TO_REPLAY + (
                _LEFT_TO_THE_DEBUGGER if self._job.is_literal and self._tracer.recorder else ()
            )
            if isinstance(fault, DeviceFault) or fault.remark.code not in left:
                raise
            if fault.remark.code != "forbidden-operation":
                self.stopped_by = self.stopped_by or fault.remark

    def _refuse_cpu_tensors(self, call: Call) -> None:
        for position, argument in enumerate(call.arguments):
            if isinstance(argument, torch.Tensor) and self._placement.is_on_cpu(argument):
                name = parse(call.code.ir).parameters.names[position]
                raise Fault("tensor-not-on-gpu", f"The tensor passed as `{name}` is on the CPU, not the GPU.")

    def _execute(self, call: Call) -> None:
        recorder, flow = self._tracer.recorder, call.code.program.flow
        reachable = list(self._tracer.addressed) if flow.effects.follows_integers else []
        if self._job.is_literal:  # a kernel prints in replay, where it has the real inputs
            if self._device.sees_every_fault or flow.effects.follows_integers:
                self._device.run([bind(call, reachable)], self._patience.watch())
            else:  # a stray access or an endless loop would cost a GPU its context, and us the trace
                run_on_copies(call, self._patience.watch(), keeps_results=True)
            return
        if recorder and not (self._sizes_to_skip or self._job.replay_compiles):
            self._compile_for_the_example(recorder.kernel_of(call), call.code)
        if not self._device.sees_every_fault and _may_wait(flow.module) and not flow.effects.follows_integers:
            _look_for_a_deadlock(call)
        with self._shortcuts.in_a_gpus_place():
            self._device.run(
                [bind(call, reachable)], Watch(write=self._print if self._printable_chars >= 0 else None)
            )

    def _compile_for_the_example(self, kernel: Kernel, code: Code) -> None:
        """It meets the whole compiler here, where it does not in replay."""
        if (key := f"build of {kernel.id}") not in self._announced:
            build = build_of(code.program, code.binary, is_clean=has_markers(code.ir))
            self._send(Compiled(kernel=kernel.id, build=build))
            self._announced[key] = None

    def _print(self, text: str) -> None:
        self._printable_chars -= len(text)
        sys.stdout.write(text)


@functools.cache
def _key_of(code: Code) -> str:
    return hashlib.sha256(repr(code).encode()).hexdigest()


def _refusal_of(code: Code) -> str:
    try:
        if code.may_not_fit:
            code.check_fit()
    except Unfit as unfit:
        if unfit.remark.code != "out-of-resources":
            raise
        return unfit.remark.message
    return ""


def _may_wait(module: Module) -> bool:
    """Whether a loop goes on for as long as memory says that other programs can change."""
    loops = (op for op in module.walk() if op.name == "scf.while")
    return any(
        inner.name in ATOMICS or inner.properties.get("isVolatile") for op in loops for inner in op.walk()
    )


def _look_for_a_deadlock(call: Call) -> None:
    """On copies, on the executor: a GPU would spin until the time limit, and name no line."""
    try:
        run_on_copies(call)
    except Fault as fault:
        if fault.remark.code == "deadlock":
            raise
