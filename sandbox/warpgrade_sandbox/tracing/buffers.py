"""Numbers the allocations that one call touches, and describes the tensors in them."""

import functools
import weakref
from collections.abc import Iterable

import numpy as np
import torch

from warpgrade_sandbox.devices.calls import byte_offset
from warpgrade_sandbox.protocol.task import ITEM_BYTES, TorchType
from warpgrade_sandbox.protocol.trace import MAX_KEPT_BYTES, Buffer, Pointer, View

TYPE_NAMES: dict[torch.dtype, TorchType] = {getattr(torch, name): name for name in ITEM_BYTES}
INTEGERS_BY_WIDTH = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_MAX_DIMENSIONS = 8

Storages = weakref.WeakSet[torch.UntypedStorage]


def is_describable(tensor: torch.Tensor) -> bool:
    return tensor.dtype in TYPE_NAMES and tensor.dim() <= _MAX_DIMENSIONS


@functools.lru_cache(maxsize=256)
def _view(
    buffer: int, dtype: TorchType, shape: tuple[int, ...], strides: tuple[int, ...], offset: int
) -> View:
    return View(buffer=buffer, dtype=dtype, shape=shape, strides=strides, offset=offset)


@functools.lru_cache(maxsize=256)
def _unset(nbytes: int) -> Buffer:
    return Buffer(nbytes=nbytes)


class Buffers:
    def __init__(self, addressed: Storages) -> None:
        self.all: dict[int, Buffer] = {}
        self.not_kept: set[int] = set()  # made out of our sight, and too large to send
        self._addressed = addressed  # those whose address the file has asked for
        # Weak, so that a loop's outputs are freed; an address alone may be used again.
        self._numbers = weakref.WeakKeyDictionary[torch.UntypedStorage, int]()

    def add_unset(self, tensor: torch.Tensor) -> None:
        if (storage := tensor.untyped_storage()) not in self._numbers:
            self._add(storage)

    def forget(self, tensor: torch.Tensor) -> None:
        """It may be written out of our sight. At its next use it is a new buffer, with what it then holds."""
        self._numbers.pop(tensor.untyped_storage(), None)

    def numbers_of(self, storages: Iterable[torch.UntypedStorage]) -> set[int]:
        return {self._numbers[storage] for storage in storages if storage in self._numbers}

    def number(self, storage: torch.UntypedStorage, dtype: torch.dtype = torch.uint8) -> int:
        if (number := self._numbers.get(storage)) is None:
            number = self._add(storage)
            self._keep_contents(number, storage, dtype)
        elif storage.nbytes() > self.all[number].nbytes:  # by resize_, or as an `out=`
            self.all[number] = _unset(storage.nbytes())
        return number

    def pointer(self, tensor: torch.Tensor) -> Pointer:
        number = self.number(tensor.untyped_storage(), tensor.dtype)
        # An empty slice may start past the end.
        return Pointer(buffer=number, offset=min(byte_offset(tensor), self.all[number].nbytes))

    def view(self, tensor: torch.Tensor) -> View:
        """For a tensor that cannot be described, all of its buffer."""
        number = self.number(tensor.untyped_storage(), tensor.dtype)
        if not is_describable(tensor):
            return View(buffer=number, dtype="uint8", shape=(self.all[number].nbytes,), strides=(1,))
        offset = int(tensor.storage_offset()) if tensor.numel() else 0
        return _view(number, TYPE_NAMES[tensor.dtype], tuple(tensor.shape), tensor.stride(), offset)

    def pointer_at(self, address: int) -> Pointer | None:
        for storage in self._addressed:
            if 0 <= (offset := address - storage.data_ptr()) < storage.nbytes():
                return Pointer(buffer=self.number(storage), offset=offset)
        return None

    def _add(self, storage: torch.UntypedStorage) -> int:
        number = self._numbers[storage] = len(self.all)
        self.all[number] = _unset(storage.nbytes())
        return number

    def _keep_contents(self, number: int, storage: torch.UntypedStorage, dtype: torch.dtype) -> None:
        if not (nbytes := storage.nbytes()):
            return
        width = dtype.itemsize if dtype.itemsize in INTEGERS_BY_WIDTH and not nbytes % dtype.itemsize else 1
        bits = torch.empty(0, dtype=INTEGERS_BY_WIDTH[width], device=storage.device).set_(storage)
        if bits[0].item() == bits[-1].item() and bool((bits == bits[0]).all()):
            bits = bits[:1]
            if dtype.is_floating_point and width > 1 and nbytes > width and bits.view(dtype).isnan():
                return  # capture's own poison
        elif nbytes > MAX_KEPT_BYTES:
            self.not_kept.add(number)
            return
        words, addresses = bits.cpu().numpy().copy(), []
        if width == 8 and not dtype.is_floating_point and nbytes <= MAX_KEPT_BYTES and self._addressed:
            words = np.resize(words, nbytes // 8)
            addresses = [
                (at, found) for at, word in enumerate(words.tolist()) if (found := self.pointer_at(word))
            ]
            words[[at for at, _ in addresses]] = 0
        self.all[number] = Buffer(nbytes=nbytes, contents=words.tobytes().hex(), addresses=tuple(addresses))
