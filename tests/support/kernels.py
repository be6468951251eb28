"""Runs kernels in the test's own process, on the executor or on a real GPU."""

import functools
import textwrap

import torch

from warpgrade_sandbox.devices import launching
from warpgrade_sandbox.devices.cuda import api
from warpgrade_sandbox.devices.sim.memory import Address, Allocation
from warpgrade_sandbox.kernels.compiler import compile_ir, verify_ir
from warpgrade_sandbox.kernels.driver import CallCollector, install_driver
from warpgrade_sandbox.kernels.program import Program
from warpgrade_sandbox.modules import SUBMISSION_FILE, compile_source, execute_module
from warpgrade_sandbox.protocol.cards import CARDS

HEADER = "import triton; import triton.language as tl; from triton.language.extra import libdevice\n"


@functools.cache
def _real_card():
    return api.open_context()


def kernel_source(parameters, body, helpers=""):
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"@triton.jit\ndef kernel({parameters}):\n{body}\n{textwrap.dedent(helpers)}"


def record(source, grid, *arguments, card=CARDS["h100"], **options):
    """The call that this launch of `kernel` makes. The source's first line is line 2."""
    collector = CallCollector()
    install_driver(card, collector)
    execute_module(compile_source(HEADER + source, SUBMISSION_FILE)).kernel[grid](*arguments, **options)
    return collector.calls[0]


def execute(call, write=None):
    """Runs a call on the executor, and returns its race if it has one."""
    allocations = {}

    def address(tensor):
        data = torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())
        allocation = allocations.setdefault(data.data_ptr(), Allocation(data.numpy()))
        return Address(allocation, launching.byte_offset(tensor))

    arguments = [address(a) if isinstance(a, torch.Tensor) else a for a in call.arguments]
    program = Program(call.code.ir)
    verify_ir(program.clean_text, call.code.card)
    return program.executor.launch(call.grid, arguments, write)


def launch(device, source, grid, *arguments, **options):
    """Launches as replay does, and leaves the results in the CPU tensors that were passed."""
    if device == "sim":
        assert execute(record(source, grid, *arguments, **options)) is None
        return
    moved = [a.cuda() if isinstance(a, torch.Tensor) else a for a in arguments]
    call = record(source, grid, *moved, card=_real_card(), **options)
    program = Program(call.code.ir)
    binary = compile_ir(program.clean_text, call.code.options, call.code.card)
    words = [a.data_ptr() if isinstance(a, torch.Tensor) else a for a in call.arguments]
    api.Launcher(binary, call.grid, program.types, words)()
    api.synchronize()
    for argument, result in zip(arguments, moved, strict=True):
        if isinstance(argument, torch.Tensor):
            argument.copy_(result)
