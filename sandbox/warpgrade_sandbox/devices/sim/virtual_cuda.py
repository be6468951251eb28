"""The common `torch.cuda` calls, on a machine whose card is virtual."""

import contextlib
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from warpgrade_sandbox.devices.sim.virtual_placement import VirtualPlacement, mark
from warpgrade_sandbox.protocol.cards import Card

_DO_NOTHING = ("synchronize", "set_device", "set_stream", "empty_cache", "init", "reset_peak_memory_stats")
_ZERO = (
    "current_device",
    "memory_allocated",
    "max_memory_allocated",
    "memory_reserved",
    "max_memory_reserved",
)


_LEGACY_TYPES = {
    "Float": torch.float32,
    "Double": torch.float64,
    "Half": torch.float16,
    "Int": torch.int32,
    "Long": torch.int64,
}


def _returning(value: object) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


class _Stream(contextlib.nullcontext[None]):
    cuda_stream = 0
    synchronize = wait_stream = wait_event = staticmethod(_returning(None))
    query = staticmethod(_returning(True))

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__()


def install(card: Card, placement: VirtualPlacement, on_timing: Callable[[], None]) -> None:
    class Event(_Stream):
        def record(self, stream: object = None) -> None:
            self.seconds = time.perf_counter()

        def elapsed_time(self, end: "Event") -> float:
            on_timing()
            return 1000 * (end.seconds - self.seconds)

    cpu_generator = torch.Generator

    class Generator(cpu_generator):  # type: ignore[misc, valid-type]
        def __new__(cls, device: object = None) -> Any:
            return cpu_generator()

    def set_default_device(device: Any) -> None:
        placement.default_is_device = device is not None and placement.resolve(device).type == "cuda"

    major, minor = divmod(card.capability, 10)
    properties = SimpleNamespace(
        name=card.name,
        major=major,
        minor=minor,
        total_memory=card.memory_bytes,
        multi_processor_count=card.multiprocessors,
        max_threads_per_multi_processor=card.threads_per_multiprocessor,
        max_threads_per_block=1024,
        regs_per_multiprocessor=65_536,
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=card.shared_bytes,
        shared_memory_per_multiprocessor=card.shared_bytes + (1024 if major >= 8 else 0),
        L2_cache_size=card.l2_bytes,
        warp_size=32,
    )
    answers = {
        **dict.fromkeys((*_DO_NOTHING, "manual_seed", "manual_seed_all")),
        **dict.fromkeys(("set_rng_state", "set_rng_state_all", "reset_max_memory_allocated", "ipc_collect")),
        **dict.fromkeys(_ZERO, 0),
        "memory_summary": "",
        "get_rng_state": torch.zeros(16, dtype=torch.uint8),
        **dict.fromkeys(("current_stream", "default_stream"), _Stream()),
        "is_available": True,
        "is_bf16_supported": major >= 8,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "get_device_name": card.name,
        "get_device_capability": (major, minor),
        "get_device_properties": properties,
        "mem_get_info": (card.memory_bytes, card.memory_bytes),
    }
    vars(torch.cuda).update({name: _returning(value) for name, value in answers.items()})
    vars(torch.cuda).update(Event=Event, Stream=_Stream, stream=_Stream, device=_Stream, device_of=_Stream)
    vars(torch.cuda.nvtx).update(dict.fromkeys(("range_push", "range_pop", "mark"), _returning(None)))
    vars(torch.accelerator).update(
        is_available=_returning(True),
        synchronize=_returning(None),
        current_accelerator=_returning(torch.device("cuda")),
    )
    vars(torch.cuda).update({f"{name}Tensor": _legacy_type(dtype) for name, dtype in _LEGACY_TYPES.items()})
    vars(torch.version)["cuda"] = torch.version.cuda or "13.0"
    from_numpy = torch.from_numpy
    vars(torch).update(
        Generator=Generator,
        from_numpy=lambda array: mark(from_numpy(array), False),
        set_default_device=set_default_device,
        get_default_device=lambda: torch.device("cuda:0" if placement.default_is_device else "cpu"),
        set_default_tensor_type=lambda type_: set_default_device("cuda" if "cuda" in str(type_) else None),
    )


def _legacy_type(dtype: torch.dtype) -> Callable[..., torch.Tensor]:
    def cuda_tensor(*sizes_or_data: Any) -> torch.Tensor:
        if all(isinstance(size, int) for size in sizes_or_data):
            return torch.empty(sizes_or_data or (0,), dtype=dtype, device="cuda")
        return torch.as_tensor(sizes_or_data[0], dtype=dtype, device="cuda")

    vars(cuda_tensor)["virtual_dtype"] = dtype
    return cuda_tensor
