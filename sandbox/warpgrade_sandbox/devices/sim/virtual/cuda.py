"""What torch answers about CUDA, as patches."""

import collections
import contextlib
import functools
import inspect
import uuid
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from warpgrade_sandbox.devices.sim.virtual import legacy_types, operators
from warpgrade_sandbox.devices.sim.virtual.generators import DEFAULT_GENERATOR, Generator
from warpgrade_sandbox.devices.sim.virtual.placement import VirtualPlacement, resumed
from warpgrade_sandbox.devices.sim.virtual.sides import mark
from warpgrade_sandbox.devices.sim.virtual.streams import Event, Stream
from warpgrade_sandbox.patching import Patch, returning
from warpgrade_sandbox.protocol.cards import Card

_CUDA_VERSION = "13.0"  # where torch's build has none
_from_numpy = torch.from_numpy
_run_backward = vars(torch.autograd)["_engine_run_backward"]
_push_hooks = torch._C._autograd._push_saved_tensors_default_hooks


def patches(card: Card, placement: VirtualPlacement) -> list[Patch]:
    return [*_of_card(card), (torch, _default_device(placement)), (VirtualPlacement, {"current": placement})]


@functools.cache
def _of_card(card: Card) -> list[Patch]:
    memory, work = _memory(card), _work()
    ranges = _answers(range_push=0, range_pop=0, range_start=0, range_end=None, mark=None)
    accelerator = _answers(current_accelerator=torch.device("cuda"), current_device_index=0)
    accelerator |= _answers(set_device_index=None, get_memory_info=memory["mem_get_info"]())
    accelerator |= {"device_index": _scope}
    shared = {name: call for name, call in (memory | work).items() if hasattr(torch.accelerator, name)}
    stand_ins: list[Patch] = [
        (torch.cuda, _card(card) | memory | work | _random() | legacy_types.CUDA_TYPES),
        (torch.cuda.memory, memory),
        (torch.cuda.random, _random()),
        (torch.cuda.nvtx, ranges),
        (torch.cuda.profiler, _answers(start=None, stop=None)),
        (torch.accelerator, shared | accelerator),
        (
            torch.backends.cuda,
            _answers(is_built=True, preferred_blas_library=None, preferred_linalg_library=None),
        ),
        (torch.version, {"cuda": torch.version.cuda or _CUDA_VERSION}),
        # The CPU lacks some of CUDA's kernels for attention, so the plain one is always left on.
        (torch._C, _answers(_set_sdp_use_math=None)),
        (torch._C, _answers(_cuda_getCurrentRawStream=0)),
        (torch, {"Event": Event, "Stream": Stream}),
        (torch, {"Generator": Generator, "from_numpy": lambda array: mark(_from_numpy(array), False)}),
        (torch.autograd, {"_engine_run_backward": resumed()(_run_backward)}),
        (torch._C._autograd, {"_push_saved_tensors_default_hooks": _push_resumed_hooks}),
        (torch.library.Library, {"impl": operators.impl}),
        (torch.Tensor, _answers(record_stream=None)),
    ]
    return [(owner, {name: _own_copy(value) for name, value in new.items()}) for owner, new in stand_ins]


def _own_copy(value: Any) -> Any:
    """torch's compiler cannot be imported while two of torch's names have the same function."""
    return (lambda *args, **kwargs: value(*args, **kwargs)) if inspect.isfunction(value) else value


def _push_resumed_hooks(pack: Callable[..., Any], unpack: Callable[..., Any]) -> None:
    _push_hooks(resumed()(pack), resumed()(unpack))


def _answers(**values: object) -> dict[str, Callable[..., Any]]:
    return {name: returning(value) for name, value in values.items()}


def _scope(*args: object, **kwargs: object) -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()


def _card(card: Card) -> dict[str, Any]:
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
        clock_rate=card.clock_khz,
        memory_clock_rate=card.memory_clock_khz,
        memory_bus_width=card.memory_bus_bits,
        warp_size=32,
        gcnArchName=card.name,
        uuid=uuid.UUID(int=0),
        pci_bus_id=0,
        pci_device_id=0,
        pci_domain_id=0,
        is_integrated=0,
        is_multi_gpu_board=0,
    )
    return _answers(
        get_device_name=card.name,
        get_device_capability=(major, minor),
        get_device_properties=properties,
        get_arch_list=[f"sm_{card.capability}"],
        is_bf16_supported=major >= 8,
    )


def _memory(card: Card) -> dict[str, Any]:
    counts = [f"{peak}memory_{kind}" for peak in ("", "max_") for kind in ("allocated", "reserved", "cached")]
    resets = [
        f"reset_{what}"
        for what in (
            "peak_memory_stats",
            "accumulated_memory_stats",
            "max_memory_allocated",
            "max_memory_cached",
        )
    ]
    return {
        **dict.fromkeys(counts, returning(0)),
        **dict.fromkeys((*resets, "empty_cache", "set_per_process_memory_fraction"), returning(None)),
        **_answers(memory_summary="", mem_get_info=(card.memory_bytes, card.memory_bytes)),
        "memory_stats": lambda device=None: collections.defaultdict(int),
    }


def _work() -> dict[str, Any]:
    idle = ("init", "synchronize", "set_device", "set_stream", "ipc_collect", "set_sync_debug_mode", "_sleep")
    return {
        **dict.fromkeys(idle, returning(None)),
        # torch.cuda.device, device_of and _DeviceGuard stand on the exchanges.
        **dict.fromkeys(("current_device", "_exchange_device", "_maybe_exchange_device"), returning(0)),
        **dict.fromkeys(("current_stream", "default_stream"), returning(Stream())),
        **_answers(is_available=True, device_count=1, is_current_stream_capturing=False),
        "stream": _scope,
        "StreamContext": _scope,
        "Stream": Stream,
        "Event": Event,
    }


def _random() -> dict[str, Any]:
    def seed(value: int) -> None:
        DEFAULT_GENERATOR.manual_seed(int(value))

    def set_rng_state(new_state: torch.Tensor, device: object = None) -> None:
        DEFAULT_GENERATOR.set_state(new_state)

    return {
        **dict.fromkeys(("manual_seed", "manual_seed_all"), seed),
        **dict.fromkeys(("seed", "seed_all"), lambda: seed(torch.default_generator.seed())),
        "default_generators": (DEFAULT_GENERATOR,),
        "initial_seed": DEFAULT_GENERATOR.initial_seed,
        "get_rng_state": lambda device=None: DEFAULT_GENERATOR.get_state(),
        "get_rng_state_all": lambda: [DEFAULT_GENERATOR.get_state()],
        "set_rng_state": set_rng_state,
        "set_rng_state_all": lambda new_states: set_rng_state(*new_states),
    }


def _default_device(placement: VirtualPlacement) -> dict[str, Any]:
    def set_default_device(device: Any) -> None:
        placement.default_is_device = device is not None and placement.resolve(device).type == "cuda"

    def set_default_tensor_type(type_: object) -> None:
        if not (target := legacy_types.target_of(type_)):
            raise TypeError(f"invalid type object: {type_!r}")
        set_default_device(target["device"])
        torch.set_default_dtype(target["dtype"])

    return {
        "set_default_device": set_default_device,
        "get_default_device": lambda: torch.empty(0).device,
        "set_default_tensor_type": set_default_tensor_type,
    }
