"""Turns a launch that Triton handed over into work on the very tensors that it was given."""

import operator
from collections.abc import Iterable

import torch

from warpgrade_sandbox.devices.work import Address, Allocation, BoundLaunch
from warpgrade_sandbox.faults import Fault, check_resources
from warpgrade_sandbox.kernels.compiled import Call
from warpgrade_sandbox.kernels.compiler import WARP_SIZE
from warpgrade_sandbox.protocol.base import Scalar

_MAX_GRID = (2**31 - 1, 65_535, 65_535)
_MAX_RESIDENT_PROGRAMS = 32  # on one multiprocessor


def grid_of(call: Call) -> tuple[int, int, int]:
    try:
        x, y, z = map(operator.index, call.grid)
    except TypeError:
        raise Fault("launch-arguments", f"The grid must hold integers, and it is {call.grid}.") from None
    if not all(0 <= size <= most for size, most in zip((x, y, z), _MAX_GRID, strict=True)):
        raise Fault(
            "launch-arguments", f"The grid is {(x, y, z)}, and a GPU allows from 0 up to {_MAX_GRID}."
        )
    if call.code.options.launch_cooperative_grid:
        card, threads = call.code.card, WARP_SIZE * call.code.options.num_warps
        most = card.multiprocessors * min(_MAX_RESIDENT_PROGRAMS, card.threads_per_multiprocessor // threads)
        check_resources("places for the programs of its cooperative launch", x * y * z, most, card.name)
    return x, y, z


def arguments_of(call: Call) -> list[torch.Tensor | Scalar]:
    parameters = call.code.program.module.parameters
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


def bind(call: Call, reachable: Iterable[torch.UntypedStorage] = ()) -> BoundLaunch:
    """The call, and these storages, must outlive the result."""
    allocations: dict[int, Allocation] = {}

    def allocation(storage: torch.UntypedStorage) -> Allocation:
        return allocations.setdefault(storage.data_ptr(), Allocation.of(storage))

    arguments = [
        Address(allocation(value.untyped_storage()), byte_offset(value))
        if isinstance(value, torch.Tensor)
        else value
        for value in arguments_of(call)
    ]
    return BoundLaunch(call.code, grid_of(call), arguments, list(map(allocation, reachable)))
