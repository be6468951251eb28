"""Loads and launches a compiled kernel through NVIDIA's driver API."""

import ctypes
import functools

import torch

from warpgrade_sandbox.devices.sim.values import from_python, to_bits
from warpgrade_sandbox.devices.work import Address, BoundLaunch
from warpgrade_sandbox.faults import DeviceFault
from warpgrade_sandbox.protocol.cards import Card

_OUT_OF_MEMORY = 2
_FAULTS = {
    _OUT_OF_MEMORY: ("gpu-memory-limit", "The GPU ran out of memory while launching the kernel."),
    700: ("out-of-bounds", "The kernel touched GPU memory that belongs to no buffer."),
    701: ("out-of-resources", "The kernel needs more registers or memory than the card has."),
    710: ("device-assert", "A device assertion failed."),
    716: ("misaligned-access", "The kernel made a misaligned memory access."),
}
_MAX_DYNAMIC_SHARED_BYTES = 8
_SHARED_BYTES_WITHOUT_OPT_IN = 48 << 10
_CARD_ATTRIBUTES = {
    "clock_khz": 13,
    "multiprocessors": 16,
    "memory_clock_khz": 36,
    "memory_bus_bits": 37,
    "l2_bytes": 38,
    "threads_per_multiprocessor": 39,
    "shared_bytes": 97,
}


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(function: str, *arguments: object) -> None:
    if status := getattr(_library(), function)(*arguments):
        name = ctypes.c_char_p()
        _library().cuGetErrorName(status, ctypes.byref(name))
        unknown = (
            "kernel-crashed",
            f"The GPU stopped the kernel with {(name.value or b'an error').decode()}.",
        )
        raise DeviceFault(*_FAULTS.get(status, unknown))


def open_context() -> Card:
    torch.zeros(1, device="cuda")
    attributes = {}
    for name, number in _CARD_ATTRIBUTES.items():
        value = ctypes.c_int()
        _call("cuDeviceGetAttribute", ctypes.byref(value), number, 0)
        attributes[name] = value.value
    card = torch.cuda.get_device_properties(0)
    return Card(
        name=card.name, capability=10 * card.major + card.minor, memory_bytes=card.total_memory, **attributes
    )


def synchronize() -> None:
    _call("cuCtxSynchronize")


@functools.cache
def _load(cubin: bytes, symbol: str, shared_bytes: int) -> ctypes.c_void_p:
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    _call("cuModuleLoadData", ctypes.byref(module), cubin)
    _call("cuModuleGetFunction", ctypes.byref(function), module, symbol.encode())
    if shared_bytes > _SHARED_BYTES_WITHOUT_OPT_IN:
        _call("cuFuncSetAttribute", function, _MAX_DYNAMIC_SHARED_BYTES, shared_bytes)
    return function


class Launcher:
    """One launch with its arguments packed, ready to be repeated."""

    def __init__(self, launch: BoundLaunch) -> None:
        binary, grid = launch.kernel.binary, launch.grid
        words = [
            int(value)
            if isinstance(value, Address)
            else to_bits(from_python([value], type_.element), type_.element).item()
            for type_, value in zip(launch.kernel.program.types, launch.arguments, strict=True)
        ]
        # Triton adds two scratch pointers, which no allowed operation uses.
        self._words = (ctypes.c_int64 * (len(words) + 2))(*words)
        first = ctypes.addressof(self._words)
        self._parameters = (ctypes.c_void_p * len(self._words))(
            *range(first, first + 8 * len(self._words), 8)
        )
        self._is_empty = 0 in grid
        function = _load(binary.cubin, binary.symbol, binary.shared_bytes)
        self._head = (function, *grid, binary.threads, 1, 1, binary.shared_bytes)

    def __call__(self) -> None:
        if not self._is_empty:
            stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
            _call("cuLaunchKernel", *self._head, stream, self._parameters, None)
