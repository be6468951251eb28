"""Loads and launches a compiled kernel, as Triton's own launcher does."""

import ctypes
import functools
import math

import torch

from warpgrade_sandbox.devices.cuda.api import call
from warpgrade_sandbox.devices.cuda.tensor_maps import check_made_in_kernel, tensor_map
from warpgrade_sandbox.devices.sim.values import from_python, to_bits
from warpgrade_sandbox.devices.work import Address, BoundLaunch
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.protocol.base import MIB, Scalar
from warpgrade_sandbox.protocol.kernels import KernelOptions

_MAX_DYNAMIC_SHARED_BYTES, _ALLOW_LARGE_CLUSTERS = 8, 14  # attributes of a function
_COOPERATIVE, _CLUSTER_SHAPE, _CLUSTER_POLICY, _DEPENDENT_LAUNCH = 2, 4, 5, 6  # and of a launch
_SPREAD = 1
_SHARED_BYTES_WITHOUT_OPT_IN = 48 << 10
_LARGEST_PORTABLE_CLUSTER = 8
_MAX_BLOCKS_ALONG_X = 2**31 - 1
_LEAST_SCRATCH_BYTES, _MAX_SCRATCH_BYTES = MIB, 1024 * MIB


class _Attribute(ctypes.Structure):
    _fields_ = (("id", ctypes.c_uint64), ("value", ctypes.c_uint32 * 16))


class _Config(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.POINTER(_Attribute)),
        ("attribute_count", ctypes.c_uint),
    )


@functools.cache
def _load(cubin: bytes, symbol: str, shared_bytes: int, num_ctas: int) -> ctypes.c_void_p:
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    call("cuModuleLoadData", ctypes.byref(module), cubin)
    call("cuModuleGetFunction", ctypes.byref(function), module, symbol.encode())
    if shared_bytes > _SHARED_BYTES_WITHOUT_OPT_IN:
        call("cuFuncSetAttribute", function, _MAX_DYNAMIC_SHARED_BYTES, shared_bytes)
    if num_ctas > _LARGEST_PORTABLE_CLUSTER:
        call("cuFuncSetAttribute", function, _ALLOW_LARGE_CLUSTERS, 1)
    return function


@functools.cache
def _attributes(options: KernelOptions) -> ctypes.Array[_Attribute]:
    values: dict[int, tuple[int, ...]] = {}
    if options.launch_pdl:
        values[_DEPENDENT_LAUNCH] = (1,)
    if options.launch_cooperative_grid:
        values[_COOPERATIVE] = (1,)
    if options.num_ctas > 1:
        values |= {_CLUSTER_SHAPE: (options.num_ctas, 1, 1), _CLUSTER_POLICY: (_SPREAD,)}
    return (_Attribute * len(values))(*(_Attribute(*pair) for pair in values.items()))


@functools.cache
def _allocate(nbytes: int) -> int:
    address = ctypes.c_uint64()
    call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(nbytes))
    return address.value


def _scratch(nbytes: int) -> int:
    """Launches take turns, so all share one block of each power of two."""
    if nbytes > _MAX_SCRATCH_BYTES:
        message = f"The tensor descriptors that the launch's programs make take {nbytes // MIB:,} MiB."
        raise Fault("gpu-memory-limit", message)
    return nbytes and _allocate(max(_LEAST_SCRATCH_BYTES, 1 << (nbytes - 1).bit_length()))


def _word(value: Address | Scalar, element: str) -> int:
    """The kernel reads as many of its low bytes as its type has."""
    if isinstance(value, Address) or element in ("i32", "i64"):
        return int(value)
    return int(to_bits(from_python([value], element), element).item())


class Launcher:
    """One launch with its arguments packed, ready to be repeated."""

    def __init__(self, launch: BoundLaunch) -> None:
        binary, options, types = launch.kernel.binary, launch.kernel.options, launch.kernel.program.types
        x, y, z = launch.grid
        grid = (x * options.num_ctas, y, z)
        if grid[0] > _MAX_BLOCKS_ALONG_X:
            raise Fault("launch-arguments", f"With `num_ctas`, the grid is {grid}, which no GPU allows.")
        self._is_empty = 0 in grid
        if binary.scratch_bytes and not self._is_empty:
            check_made_in_kernel(launch)

        words = [_word(value, type_.element) for type_, value in zip(types, launch.arguments, strict=True)]
        fence = (launch.fence.start, len(launch.fence)) if binary.is_fenced else ()
        # Triton adds two scratch pointers. The second is for its profiler.
        self._words = (ctypes.c_int64 * (len(fence) + len(words) + 2))(
            *fence, *words, _scratch(binary.scratch_bytes * math.prod(grid))
        )
        first = ctypes.addressof(self._words)
        self._parameters = (ctypes.c_void_p * len(self._words))(
            *range(first, first + 8 * len(self._words), 8)
        )
        described = [position for position, type_ in enumerate(types) if type_.tile]
        self._maps = [tensor_map(launch, position, order) for order, position in enumerate(described)]
        for position, encoded in zip(described, self._maps, strict=True):
            self._parameters[len(fence) + position] = ctypes.addressof(encoded)

        self._function = _load(binary.cubin, binary.symbol, binary.shared_bytes, options.num_ctas)
        attributes = _attributes(options)
        self._config = _Config(
            grid, (binary.threads, 1, 1), binary.shared_bytes, None, attributes, len(attributes)
        )

    def __call__(self) -> None:
        if not self._is_empty:
            self._config.stream = torch.cuda.current_stream().cuda_stream
            call("cuLaunchKernelEx", ctypes.byref(self._config), self._function, self._parameters, None)
