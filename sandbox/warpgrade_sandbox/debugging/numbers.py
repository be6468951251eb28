"""Arrays as they cross to the service."""

import base64
import hashlib
from typing import cast

import numpy as np
import torch

from warpgrade_sandbox.devices.sim.values import Array
from warpgrade_sandbox.protocol.debugging import Numbers, NumberType

_INTEGERS = (np.int8, np.int16, np.int32, np.int64)


def _narrowest(array: Array) -> Array:
    if array.dtype == bool:
        return array.view(np.uint8)
    if array.dtype.kind == "f" or not array.size:
        return array
    low, high = int(array.min()), int(array.max())
    fitting = (one for one in _INTEGERS if np.iinfo(one).min <= low and high <= np.iinfo(one).max)
    return array.astype(next(fitting, np.int64), copy=False)


def encoded(array: Array) -> Numbers:
    array = _narrowest(np.asarray(array))
    type_ = "q" if array.dtype == np.int64 else cast(NumberType, array.dtype.char)
    return Numbers(type=type_, shape=array.shape, data=base64.b64encode(array.tobytes()).decode())


def as_array(tensor: torch.Tensor) -> Array:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().numpy()


class NumberList:
    """Keeps each array once: a loop's masks and offsets are often the same at every turn."""

    def __init__(self) -> None:
        self.items: list[Numbers] = []
        self.nbytes = 0
        self._places: dict[tuple[object, ...], int] = {}

    def add(self, array: Array) -> int:
        key = (array.dtype, array.shape, hashlib.sha1(array.tobytes(), usedforsecurity=False).digest())
        if key not in self._places:
            self._places[key] = len(self.items)
            self.items.append(encoded(array))
            self.nbytes += len(self.items[-1].data) * 3 // 4 + 40
        return self._places[key]
