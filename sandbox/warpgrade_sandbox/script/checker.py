"""Runs each launch of a script on the executor, and tells of what that finds."""

import os
import sys

import torch

from warpgrade_sandbox.devices.calls import bind
from warpgrade_sandbox.devices.opening import SIMULATOR
from warpgrade_sandbox.devices.placement import Placement
from warpgrade_sandbox.devices.work import Watch
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.autotuning import Tuning
from warpgrade_sandbox.kernels.compiled import Call
from warpgrade_sandbox.script.messages import Messages
from warpgrade_sandbox.tracing.buffers import Storages
from warpgrade_sandbox.tracing.tracer import aside


class Checker:
    def __init__(self, placement: Placement, addressed: Storages, tuning: Tuning, messages: Messages) -> None:
        self._placement, self._addressed = placement, addressed
        self._tuning, self._messages = tuning, messages
        self.launches = 0
        self.kernels: set[object] = set()

    def check(self, call: Call) -> None:
        try:
            with aside():
                if call.code.may_not_fit:
                    call.code.check_fit()
        except Fault as fault:
            # A GPU would have run it, so a script that catches this has a kernel that nobody checked.
            if fault.remark.code == "forbidden-operation":
                self._messages.fault(fault)
            raise

    def launch(self, call: Call) -> None:
        with aside():
            self._refuse_cpu_tensors(call)
            reachable = list(self._addressed) if call.code.program.flow.effects.follows_integers else []
            launch, watch = bind(call, reachable), Watch(write=sys.stdout.write)
            self.launches += 1
            self.kernels.add(call.function)
            config = f", with the config {self._tuning.config}" if self._tuning.config else ""
            about = f"in {call.name}, on the grid {launch.grid}{config}"
            try:
                SIMULATOR.run([launch], watch)
            except Fault as fault:
                self._messages.fault(fault, about)  # at once, since the script may catch it
                raise
            for race in watch.races:
                self._messages.fault(race, about)
            for warning in watch.warnings:
                self._messages.warning(warning, about)

    def _refuse_cpu_tensors(self, call: Call) -> None:
        if os.environ.get("TRITON_INTERPRET", "0") != "0":  # a script for the interpreter has no others
            return
        for name, argument in zip(call.code.program.module.parameters.names, call.arguments, strict=True):
            if isinstance(argument, torch.Tensor) and self._placement.is_on_cpu(argument):
                raise Fault("tensor-not-on-gpu", f"The tensor passed as `{name}` is on the CPU, not the GPU.")
