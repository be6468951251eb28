"""Watches torch in this process, and hands what it sees to the recorder of the call in hand."""

import contextlib
from collections.abc import Iterator, Mapping
from types import BuiltinFunctionType, MethodDescriptorType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from warpgrade_sandbox.kernels.autotuning import Tuning
from warpgrade_sandbox.tracing.buffers import Storages
from warpgrade_sandbox.tracing.interception import Interception, Operator, Perform
from warpgrade_sandbox.tracing.recorder import Recorder

# These take values out of a tensor with no ATen operation.
_ESCAPES = {"tolist", "numpy", "__array__"}
# The same on any device, and no step. Host code asks these all the time, so they pass every other mode by.
_PLAIN_FACTS = {
    *(
        getattr(torch.Tensor, name)
        for name in ("numel", "size", "stride", "dim", "is_contiguous", "data_ptr")
    ),
    *(getattr(torch.Tensor, name).__get__ for name in ("shape", "dtype", "ndim")),
}


def _as_it_is(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return operator(*args, **kwargs)


@contextlib.contextmanager
def aside() -> Iterator[None]:
    """For the grader's own use of torch: no tracer or stand-in sees it."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        yield


class Tracer:
    def __init__(self, file: str, perform: Perform = _as_it_is) -> None:
        self._file, self._perform = file, perform
        self.tuning = Tuning()
        self.addressed = Storages()  # those whose address the file has asked for
        self.recorder: Recorder | None = None

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with Interception(self._operation), _PythonSide(self):
            yield

    @contextlib.contextmanager
    def recording(self, named: Mapping[str, object]) -> Iterator[Recorder]:
        """`named` holds the problem's kernels, which are recorded under those names."""
        self.recorder = Recorder(self._file, named, self.tuning, self.addressed)
        try:
            yield self.recorder
        finally:
            self.recorder = None

    def _operation(self, operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self.recorder is None:
            return self._perform(operator, args, kwargs)
        return self.recorder.add_operation(self._perform, operator, args, kwargs)


class _PythonSide(TorchFunctionMode):
    """What does not show among ATen's operations: the name that the file called, and values that it takes."""

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tracer = tracer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, recorder = getattr(func, "__name__", ""), self._tracer.recorder
        if func in _PLAIN_FACTS:
            with torch._C.DisableTorchFunction():
                if name == "data_ptr":
                    self._tracer.addressed.add(args[0].untyped_storage())
                return func(*args, **(kwargs or {}))
        if name == "__getitem__" and _picks_a_view(args[1]):
            with aside():
                return func(*args)
        if recorder is None or name == "__get__":
            return func(*args, **(kwargs or {}))
        if name in _ESCAPES:
            with aside():
                recorder.add_escape(name.replace("__array__", "numpy"), args[:1])
        recorder.called = name if _is_telling(func, name) else ""
        try:
            result = func(*args, **(kwargs or {}))
        finally:
            recorder.called = ""
        if name in _ESCAPES and name != "tolist" and not (kwargs or {}).get("force"):
            with aside():
                recorder.buffers.forget(args[0])  # the array shares its memory
        return result


def _picks_a_view(index: object) -> bool:
    if isinstance(index, slice):
        return all(type(part) in (int, type(None)) for part in (index.start, index.stop, index.step))
    return type(index) is int


def _is_telling(func: Any, name: str) -> bool:
    """Not `backward`, an operator's symbol or a custom operator, which say less than ATen's name."""
    is_torchs = isinstance(func, BuiltinFunctionType | MethodDescriptorType)
    return (is_torchs or getattr(func, "__module__", "") == "torch.nn.functional") and not name.startswith(
        "_"
    )
