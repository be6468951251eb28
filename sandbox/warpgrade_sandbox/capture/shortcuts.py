"""How capture runs torch's operations, where that differs from torch's own way."""

import contextlib
import signal
import time
from collections.abc import Iterator
from typing import Any

import torch

from warpgrade_sandbox.tracing.forms import changed_by, form_of
from warpgrade_sandbox.tracing.given import HOLLOW, fill_cheaply
from warpgrade_sandbox.tracing.interception import Operator, tensors_in

_aten = torch.ops.aten
_COMPARISONS = {_aten.allclose, _aten.equal}
_RANDOM = {_aten.randn.default: "normal_", _aten.rand.default: "uniform_"}
_INTEGER_POISON = 0x7D
_LEAST_HOLLOW_ELEMENTS = 1 << 20


class Shortcuts:
    def __init__(self, data_seconds: float | None) -> None:
        self.needs_only_the_trace = False
        # Large tensors of stand-in values are then left unwritten, and so is all that torch computes of them.
        self.needs_no_values = False
        # Once a launch has been recorded and not run, any comparison is of garbage.
        self.skipped_a_launch = False
        self._data_seconds = data_seconds

    @contextlib.contextmanager
    def in_a_gpus_place(self) -> Iterator[None]:
        """When such work has used up its seconds, this process dies of SIGPROF, and a real GPU takes over."""
        if self._data_seconds is None:
            yield
            return
        start = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, max(self._data_seconds, 1e-6))
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            self._data_seconds -= time.process_time() - start

    def perform(self, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.skipped_a_launch and operator.overloadpacket in _COMPARISONS:
            return True
        if self.needs_only_the_trace and operator in _RANDOM:
            self._leave_hollow(result := torch.empty(*args, **kwargs))
            return fill_cheaply(result, _RANDOM[operator])
        if HOLLOW and (hollow := _hollow_result(operator, args, kwargs)) is not None:
            return hollow
        with self.in_a_gpus_place():
            result = operator(*args, **kwargs)
        is_new = form_of(operator).kind == "allocation" and result.layout == torch.strided
        if is_new and not self._leave_hollow(result):
            if result.is_floating_point() and result.element_size() > 1:
                result.fill_(float("nan"))
            else:
                result.untyped_storage().fill_(1 if result.dtype == torch.bool else _INTEGER_POISON)
        return result

    def _leave_hollow(self, tensor: torch.Tensor) -> bool:
        is_large = tensor.is_floating_point() and tensor.numel() >= _LEAST_HOLLOW_ELEMENTS
        if is_hollow := self.needs_no_values and is_large:
            HOLLOW.add(tensor.untyped_storage())
        return is_hollow


def _hollow_result(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> torch.Tensor | None:
    """Only for a step that makes, of one hollow tensor, another just like it. A tiny one shows whether it does."""
    changed = list(tensors_in(changed_by(operator, args, kwargs)))
    HOLLOW.difference_update(one.untyped_storage() for one in changed if one.layout == torch.strided)
    source, *others = *args, *kwargs.values(), None
    if changed or form_of(operator).kind != "step" or not isinstance(source, torch.Tensor):
        return None
    is_plain = source.layout == torch.strided and source.is_contiguous()
    if not (is_plain and source.untyped_storage() in HOLLOW and source.numel() >= _LEAST_HOLLOW_ELEMENTS):
        return None
    if not all(one is None or isinstance(one, int | float) for one in others):
        return None
    for size in (2, 3):
        tiny = source.new_ones([min(length, size) for length in source.shape])
        try:
            like = operator(tiny, *args[1:], **kwargs)
        except Exception:
            return None
        if not isinstance(like, torch.Tensor) or (like.shape, like.stride(), like.dtype) != (
            tiny.shape,
            tiny.stride(),
            tiny.dtype,
        ):
            return None
    HOLLOW.add((result := torch.empty_like(source)).untyped_storage())
    return result
