"""NVIDIA's driver API."""

import ctypes
import functools

import torch

from warpgrade_sandbox.faults import DeviceFault
from warpgrade_sandbox.protocol.cards import Card

_OUT_OF_MEMORY = 2
_FAULTS = {
    _OUT_OF_MEMORY: ("gpu-memory-limit", "The GPU ran out of memory while launching the kernel."),
    700: ("out-of-bounds", "The kernel touched GPU memory that belongs to no buffer."),
    701: ("out-of-resources", "The kernel needs more registers or memory than the card has."),
    710: ("device-assert", "A device assertion failed."),
    # An "illegal instruction", which in code from Triton can only be this.
    715: (
        "misaligned-access",
        "The GPU cannot use a tensor descriptor as the kernel does. "
        "Check its offsets: the last must be a multiple of 16 bytes.",
    ),
    716: ("misaligned-access", "The kernel made a misaligned memory access."),
    720: ("out-of-resources", "A cooperative launch has more programs than the card can run at once."),
    912: ("out-of-resources", "The card cannot run this kernel in clusters of `num_ctas`."),
}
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


def call(function: str, *arguments: object) -> None:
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
        call("cuDeviceGetAttribute", ctypes.byref(value), number, 0)
        attributes[name] = value.value
    card = torch.cuda.get_device_properties(0)
    return Card(
        name=card.name, capability=10 * card.major + card.minor, memory_bytes=card.total_memory, **attributes
    )


def synchronize() -> None:
    call("cuCtxSynchronize")
