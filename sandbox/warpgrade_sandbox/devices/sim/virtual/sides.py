"""Which side a tensor is on: the virtual device or the CPU.

A "cuda" tensor is a CPU tensor whose storage is marked, so that a forgotten `device=` fails here as it
would on a GPU. Autograd and threads make tensors out of sight: those have no mark, and get the benefit
of the doubt.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import torch

Side = bool | None  # True on the device, False on the CPU, None if unknown

DEVICE = torch.device("cuda", 0)
_MARK = "_warpgrade_on_device"


def stored_tensors(values: Iterable[Any]) -> Iterator[torch.Tensor]:
    """Those that have a storage to mark, which a sparse tensor or one inside `torch.func` has not."""
    for value in values:
        if isinstance(value, torch.Tensor):
            if torch._C._has_storage(value) and not torch._C._functorch.is_functorch_wrapped_tensor(value):
                yield value
        elif isinstance(value, list | tuple) and value and isinstance(value[0], torch.Tensor):
            yield from stored_tensors(value)


def side_of(tensor: torch.Tensor) -> Side:
    return getattr(tensor.untyped_storage(), _MARK, None)


def mark(tensor: torch.Tensor, side: Side) -> torch.Tensor:
    setattr(tensor.untyped_storage(), _MARK, side)
    return tensor
