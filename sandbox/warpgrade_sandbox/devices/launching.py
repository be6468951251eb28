"""Runs a hooked launch on the very tensors that it was given."""

import ctypes
import operator
from collections.abc import Callable

import numpy as np
import torch

from warpgrade_sandbox.devices.cuda import api
from warpgrade_sandbox.devices.sim.memory import Address, Allocation
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.driver import Call
from warpgrade_sandbox.kernels.program import program_of
from warpgrade_sandbox.protocol.base import Scalar

INTEGERS_BY_WIDTH = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_MAX_GRID = (2**31 - 1, 65_535, 65_535)


def grid_of(call: Call) -> tuple[int, int, int]:
    try:
        x, y, z = map(operator.index, call.grid)
    except TypeError:
        raise Fault("launch-arguments", f"The grid must hold integers, and it is {call.grid}.") from None
    if not all(0 <= size <= most for size, most in zip((x, y, z), _MAX_GRID, strict=True)):
        raise Fault(
            "launch-arguments", f"The grid is {(x, y, z)}, and a GPU allows from 0 up to {_MAX_GRID}."
        )
    return x, y, z


def arguments_of(call: Call) -> list[torch.Tensor | Scalar]:
    parameters = program_of(call.code.ir).module.parameters
    arguments: list[torch.Tensor | Scalar] = []
    for name, type_, value in zip(parameters.names, parameters.types, call.arguments, strict=True):
        if type_.pointer != isinstance(value, torch.Tensor):
            wanted = "tensor" if type_.pointer else "number"
            raise Fault(
                "launch-arguments", f"`{name}` must be a {wanted}, and it is a {type(value).__name__}."
            )
        arguments.append(
            value if type_.pointer else float(value) if type_.is_float else operator.index(value)
        )
    return arguments


def byte_offset(tensor: torch.Tensor) -> int:
    return int(tensor.storage_offset()) * tensor.element_size()


def run_on_executor(call: Call, write: Callable[[str], object] | None = None) -> None:
    allocations: dict[int, Allocation] = {}

    def address(tensor: torch.Tensor) -> Address:
        storage = tensor.untyped_storage()
        memory = (ctypes.c_uint8 * storage.nbytes()).from_address(storage.data_ptr())
        allocation = allocations.setdefault(storage.data_ptr(), Allocation(np.asarray(memory)))
        return Address(allocation, byte_offset(tensor))

    arguments = [address(value) if isinstance(value, torch.Tensor) else value for value in arguments_of(call)]
    program_of(call.code.ir).executor.launch(grid_of(call), arguments, write)


def gpu_launcher(call: Call) -> api.Launcher:
    arguments = [
        value.data_ptr() if isinstance(value, torch.Tensor) else value for value in arguments_of(call)
    ]
    return api.Launcher(call.code.binary, grid_of(call), program_of(call.code.ir).types, arguments)
