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
        if HOLLOW and (result := _hollow_result(operator, args, kwargs)) is not None:
            return result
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


def _hollow_result(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Only for a step that makes one large tensor of floats out of a hollow one."""
    changed = list(tensors_in(changed_by(operator, args, kwargs)))
    HOLLOW.difference_update(one.untyped_storage() for one in changed if one.layout == torch.strided)
    plain = [one for one in args if isinstance(one, torch.Tensor) and one.layout == torch.strided]
    if (
        changed
        or form_of(operator).kind != "step"
        or not any(one.untyped_storage() in HOLLOW for one in plain)
    ):
        return None
    try:
        shapes = [one.to("meta") if isinstance(one, torch.Tensor) else one for one in args]
        like = operator(*shapes, **kwargs)
    except Exception:
        return None
    is_large = isinstance(like, torch.Tensor) and like.is_meta and like.numel() >= _LEAST_HOLLOW_ELEMENTS
    if not (is_large and like.is_floating_point()):
        return None
    result = torch.empty_strided(like.shape, like.stride(), dtype=like.dtype)
    HOLLOW.add(result.untyped_storage())
    return result
