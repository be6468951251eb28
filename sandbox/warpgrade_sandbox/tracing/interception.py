"""Sees each ATen operation that torch runs, in backward passes and inside custom operators too."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

Operator = Any  # an overload, such as torch.ops.aten.add.Tensor
Perform = Callable[[Operator, tuple[Any, ...], dict[str, Any]], Any]


def tensors_in(values: Iterable[Any]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


@functools.cache
def _is_made_of_others(operator: Operator) -> bool:
    """torch takes its composite operations apart before we see them, except in inference mode."""
    has = operator.has_kernel_for_dispatch_key
    is_a_fill_and_a_copy = operator is torch.ops.aten.constant_pad_nd.default
    return (
        operator.namespace != "aten"
        or is_a_fill_and_a_copy
        or (has(torch.DispatchKey.CompositeImplicitAutograd) and not has(torch.DispatchKey.CPU))
    )


class Interception(TorchDispatchMode):
    """Has `perform` run each operation."""

    def __init__(self, perform: Perform) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._perform = perform

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operation imports torch's compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not _is_made_of_others(func):
            with torch._C.DisableTorchFunction():
                return self._perform(func, args, kwargs)
        with torch._C.DisableTorchFunction():
            given = [*args, *kwargs.values()]
            devices = [tensor.device for tensor in tensors_in(given)] or given  # as a factory is told its own
            on_gpu = any(isinstance(one, torch.device) and one.type == "cuda" for one in devices)
        backend = torch.DispatchKey.CUDA if on_gpu else torch.DispatchKey.CPU
        with self:
            return func.redispatch(torch.DispatchKeySet(backend), *args, **kwargs)
