"""What Triton's launcher does with a launch's arguments, before any device sees them."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from triton.backends.nvidia.driver import make_tensordesc_arg
from triton.runtime import _allocation

from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.protocol.cards import Card

_FIRST_CAPABILITY_WITH_TMA = 90
_DESCRIPTOR_BYTES = 128
_SET_ALLOCATOR = (
    'triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))'
)


def flatten(types: Any, arguments: Any, card: Card) -> tuple[list[Any], dict[str, tuple[int, ...]]]:
    """The arguments of the IR's function, and the kernel's options that its descriptors set."""
    passed: list[Any] = []
    options: dict[str, tuple[int, ...]] = {}
    for type_, value in _leaves(types, arguments):
        if not type_.startswith("tensordesc"):
            passed.append(value)
        elif not hasattr(value, "block_shape"):
            message = (
                f"The kernel was compiled for a TensorDescriptor, and is given a {type(value).__name__}."
            )
            raise Fault("launch-arguments", message)
        elif card.capability < _FIRST_CAPABILITY_WITH_TMA:
            # Triton has made a pointer and numbers of it. In 3.8 this takes one more argument, unused.
            passed += make_tensordesc_arg(value, *[None] * (make_tensordesc_arg.__code__.co_argcount - 1))
        else:
            for name, is_set in (
                ("padded_with_nan", value.padding == "nan"),
                ("rounded_to_tf32", getattr(value, "round_f32_to_tf32", False)),
            ):
                if is_set:
                    options[name] = (*options.get(name, ()), len(passed))
            passed += [value.base, *value.shape, *value.strides]
    return list(map(_tensor_behind, passed)), options


def _tensor_behind(value: Any) -> Any:
    """Triton takes any object with a `data_ptr`. One that holds the tensor it points into becomes a view of that."""
    if isinstance(value, torch.Tensor) or not hasattr(value, "data_ptr"):
        return value
    address = value.data_ptr()
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        for held in getattr(value, "__dict__", {}).values():
            if not isinstance(held, torch.Tensor):
                continue
            if held.data_ptr() == address:
                return held
            storage = held.untyped_storage()
            if 0 <= (offset := address - storage.data_ptr()) < storage.nbytes():
                return held.new_empty(0, dtype=torch.uint8).set_(
                    storage, offset, (storage.nbytes() - offset,), (1,)
                )
    return value


def _leaves(type_: Any, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(type_, tuple):
        for pair in zip(type_, value, strict=True):
            yield from _leaves(*pair)
    elif type_ != "constexpr":
        yield type_, value


def ask_allocator(descriptors: int, grid: tuple[Any, ...]) -> None:
    """Fails where Triton would. The memory goes unused: each device finds its own."""
    allocator = _allocation._allocator.get()
    if isinstance(allocator, _allocation.NullAllocator):
        message = "A kernel that makes a tensor descriptor needs memory for it, and no allocator was set."
        raise Fault("launch-arguments", message, fix=_SET_ALLOCATOR)
    if all(isinstance(size, int) and size >= 0 for size in grid):
        allocator(math.prod(grid) * descriptors * _DESCRIPTOR_BYTES, _DESCRIPTOR_BYTES, 0)
