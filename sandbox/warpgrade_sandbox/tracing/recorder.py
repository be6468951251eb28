"""Turns the launches of one call into a recording."""

import hashlib
import math
import weakref
from collections.abc import Callable, Sequence

import torch

from warpgrade_sandbox.devices.calls import arguments_of, byte_offset, grid_of
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.compiled import Call
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.kernels import Kernel
from warpgrade_sandbox.protocol.task import ITEM_BYTES, Layout
from warpgrade_sandbox.protocol.trace import (
    MAX_CONFIGS,
    MAX_KEPT_INTEGER_BYTES,
    MAX_LAUNCHES,
    MAX_VIEWS,
    Buffer,
    Config,
    Launch,
    Pointer,
    Recording,
)

INTEGERS_BY_WIDTH = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_DTYPE_NAMES = {getattr(torch, name): name for name in ITEM_BYTES}


class Recorder:
    def __init__(self, kernel_name: str, kernel_function: object, announce: Callable[[Kernel], None]) -> None:
        self._kernel_name, self._kernel_function = kernel_name, kernel_function
        self._announce = announce
        self._buffers: list[Buffer] = []
        # Weak, so that a loop's outputs are freed; an address alone may be used again.
        self._numbers = weakref.WeakKeyDictionary[torch.UntypedStorage, int]()
        self._argument_names = weakref.WeakKeyDictionary[torch.UntypedStorage, str]()
        self.launches: dict[Launch, None] = {}  # a set with an order: exact repeats are dropped

    def name_argument(self, name: str, tensor: torch.Tensor) -> None:
        self._argument_names[tensor.untyped_storage()] = name

    def add(self, calls: Sequence[Call]) -> None:
        launch = tuple(dict.fromkeys(map(self._config, calls)))
        if len(launch) > MAX_CONFIGS or len(self.launches) >= MAX_LAUNCHES:
            raise Fault(
                "recording-too-large",
                f"One call may make {MAX_LAUNCHES:,} different launches, of {MAX_CONFIGS} configs each.",
            )
        self.launches[launch] = None

    def finish(self, case: str, failure: Remark | None) -> Recording:
        return Recording(case=case, buffers=self._buffers, launches=list(self.launches), failure=failure)

    def identify(self, call: Call) -> str:
        """The id of the call's kernel, which is announced."""
        name = self._kernel_name if call.function is self._kernel_function else call.name[:200]
        identity = hashlib.sha256(f"{name}{call.code.options!r}{call.code.ir}".encode()).hexdigest()[:12]
        self._announce(Kernel(id=identity, name=name, ir=call.code.ir, options=call.code.options))
        return identity

    def _config(self, call: Call) -> Config:
        arguments = [self._pointer(a) if isinstance(a, torch.Tensor) else a for a in arguments_of(call)]
        return Config(kernel=self.identify(call), grid=grid_of(call), arguments=tuple(arguments))

    def _pointer(self, tensor: torch.Tensor) -> Pointer:
        storage = tensor.untyped_storage()
        if storage not in self._numbers:
            self._numbers[storage] = len(self._buffers)
            self._buffers.append(_describe_buffer(tensor, self._argument_names.get(storage)))
        buffer = self._buffers[self._numbers[storage]]
        views = []
        for layout in filter(None, (_layout(tensor), _layout(tensor._base))):
            if (
                layout not in buffer.views
                and len(buffer.views) < MAX_VIEWS
                and layout.end_bytes <= buffer.nbytes
            ):
                buffer.views.append(layout)
            if layout in buffer.views:
                views.append(buffer.views.index(layout))
        offset = min(byte_offset(tensor), buffer.nbytes)  # an empty slice may start past the end
        return Pointer(buffer=self._numbers[storage], offset=offset, views=tuple(views))


def _layout(tensor: torch.Tensor | None) -> Layout | None:
    if tensor is None or tensor.dtype not in _DTYPE_NAMES or tensor.dim() > 8:
        return None
    dtype, offset = _DTYPE_NAMES[tensor.dtype], int(tensor.storage_offset())
    return Layout(dtype=dtype, shape=tuple(tensor.shape), strides=tensor.stride(), offset=offset)


def _describe_buffer(tensor: torch.Tensor, argument: str | None) -> Buffer:
    storage = tensor.untyped_storage()
    fill = integers = None
    width = tensor.element_size()
    if storage.nbytes() and width in INTEGERS_BY_WIDTH and not storage.nbytes() % width:
        bits = torch.empty(0, dtype=INTEGERS_BY_WIDTH[width], device=storage.device).set_(storage)
        is_unset = tensor.is_floating_point() and math.isnan(bits[:1].view(tensor.dtype).item())
        first = bits[0].item()
        if not is_unset and bits[-1].item() == first and bool((bits == first).all()):
            fill = bits[:1].cpu().numpy().tobytes().hex()
        elif not tensor.is_floating_point() and storage.nbytes() <= MAX_KEPT_INTEGER_BYTES:
            integers = bits.cpu().numpy().tobytes().hex()
    return Buffer(nbytes=storage.nbytes(), views=[], argument=argument, fill=fill, integers=integers)
