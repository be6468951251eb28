"""Runs a small kernel through the whole tool chain, so that no student pays for first uses."""

import importlib

import torch

from warpgrade_sandbox.devices.calls import bind
from warpgrade_sandbox.devices.interface import Device
from warpgrade_sandbox.kernels.compiled import Call
from warpgrade_sandbox.kernels.compiler import Code, compile_ir
from warpgrade_sandbox.kernels.driver import install_driver
from warpgrade_sandbox.modules import compile_source, execute_module
from warpgrade_sandbox.protocol.base import MIB
from warpgrade_sandbox.protocol.cards import CARDS
from warpgrade_sandbox.tracing.tracer import Tracer, aside

_WIDTHS = (300, 16, 1000, 2000, 4096, 16_384)
_RESERVED_BYTES = 320 * MIB
_SOURCE = """
import triton
import triton.language as tl

@triton.jit
def kernel(values, n, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    at = values + tl.program_id(0) * n + lanes
    x = tl.load(at, mask=lanes < n, other=0.0)
    tl.store(at, tl.exp(x) * tl.rsqrt(tl.sum(x, 0)) / tl.max(x, 0), mask=lanes < n)
"""
_compiled: list[Code] = []


def import_what_comes_late() -> None:
    """torch imports the first at the first backward pass, which takes seconds."""
    for name in ("torch.fx.experimental.symbolic_shapes", "numpy.ma"):
        importlib.import_module(name)


def compile_again() -> None:
    """A fork's first compile is slow, since it has to copy each page that it writes."""
    for code in _compiled:
        compile_ir(code.ir, code.options, code.card)


class _Observer:
    def __init__(self, device: Device, tracer: Tracer, compiles: bool) -> None:
        self._device, self._tracer, self._compiles = device, tracer, compiles

    def check(self, call: Call) -> None:
        if self._compiles:
            _compiled[:] = [call.code]
            compile_again()

    def launch(self, call: Call) -> None:
        with aside():
            if self._tracer.recorder:
                self._tracer.recorder.add_launch(call)
            self._device.run([bind(call)])


def warm_up(device: Device, compiles: bool = True) -> None:
    tracer = Tracer("_warm_up.py")
    install_driver(device.card(CARDS["h100"]), _Observer(device, tracer, compiles))
    with tracer.watching(), tracer.recording({}):
        _use_everything(device)
    device.reserve_memory(_RESERVED_BYTES)


def _use_everything(device: Device) -> None:
    values = torch.randn(8, 100, device=device.torch_device)
    execute_module(compile_source(_SOURCE, "_warm_up.py")).kernel[(8,)](values, 100, BLOCK=128)
    # On a GPU, torch loads each of its kernels at the first call. These are what files check themselves with.
    for width in _WIDTHS if device.runs_binaries else _WIDTHS[:1]:
        rows = torch.randn(8, width, device=values.device)
        torch.allclose(torch.nn.functional.softmin(rows, dim=1), torch.empty_like(rows).fill_(1))
