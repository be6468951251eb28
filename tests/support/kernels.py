"""Runs kernels in the test's own process, on the executor or on a real GPU."""

import contextlib
import dataclasses
import functools
import textwrap
from types import SimpleNamespace

import pytest
import torch
from triton.runtime import _allocation

from warpgrade_sandbox.devices import calls
from warpgrade_sandbox.devices.opening import SIMULATOR, open_device
from warpgrade_sandbox.devices.work import Address, Watch
from warpgrade_sandbox.kernels.compilation import Compilers
from warpgrade_sandbox.kernels.compiler import VERSION, verify_ir
from warpgrade_sandbox.kernels.driver import CallCollector, install_driver
from warpgrade_sandbox.modules import SUBMISSION_FILE, compile_source, execute_module
from warpgrade_sandbox.protocol.cards import CARDS

TRITON = tuple(map(int, VERSION.split(".")[:2]))
needs_pointers_to_pointers = pytest.mark.skipif(
    TRITON >= (3, 9), reason="Triton 3.9 has no pointer to a pointer"
)
HEADER = "import triton; import triton.language as tl; from triton.language.extra import libdevice\n"


@functools.cache
def gpu():
    return open_device(gpu=True)


def kernel_source(parameters, body, helpers=""):
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"@triton.jit\ndef kernel({parameters}):\n{body}\n{textwrap.dedent(helpers)}"


def record(source, grid, *arguments, card=CARDS["h100"], **options):
    """The call that this launch of `kernel` makes. The source's first line is line 2."""
    collector = CallCollector()
    install_driver(card, collector)
    execute_module(compile_source(HEADER + source, SUBMISSION_FILE)).kernel[grid](*arguments, **options)
    return collector.calls[0]


def as_replay_would(call, reachable=(), fence=None):
    """The launch, with its IR printed again from what was checked, and fenced around all its memory."""
    program, options, card = call.code.program, call.code.options, call.code.card
    verify_ir(program.clean_text, card)
    binary = Compilers().start(program, options, card).binary.result()
    kernel = SimpleNamespace(program=program, binary=binary, options=options, card=card)
    bound = calls.bind(call, reachable)
    if fence is None:
        held = [*(one.allocation for one in bound.arguments if isinstance(one, Address)), *bound.reachable]
        ends = [end for one in held if one.nbytes for end in (one.address, one.address + one.nbytes + 512)]
        fence = range(min(ends, default=0), max(ends, default=0))
    return dataclasses.replace(bound, kernel=kernel, fence=fence)


def execute(call, write=None, reachable=()):
    """Runs a call on the executor, and returns its race if it has one."""
    verify_ir(call.code.program.clean_text, call.code.card)
    SIMULATOR.run([calls.bind(call, reachable)], watch := Watch(write=write))
    return next(iter(watch.races), None)


def placed(device, *tensors):
    """For tensors whose addresses matter before the launch."""
    return [tensor.cuda() if device == "cuda" else tensor for tensor in tensors]


def launch(device, source, grid, *arguments, reachable=(), **options):
    """Launches as replay does, and leaves the results in the tensors that were passed."""
    storages = [tensor.untyped_storage() for tensor in reachable]
    if device == "sim":
        call = record(source, grid, *arguments, **options)
        assert execute(call, reachable=storages) is None
        return call
    moved = [a.cuda() if isinstance(a, torch.Tensor) else a for a in arguments]
    call = record(source, grid, *moved, card=gpu().real_card, **options)
    gpu().run([as_replay_would(call, storages)])
    for argument, result in zip(arguments, moved, strict=True):
        if result is not argument:
            argument.copy_(result)
    return call


@contextlib.contextmanager
def allocator(function=lambda size, alignment, stream: None):
    """As after `triton.set_allocator`, which would outlast the test."""
    token = _allocation._allocator.set(function)
    try:
        yield
    finally:
        _allocation._allocator.reset(token)
