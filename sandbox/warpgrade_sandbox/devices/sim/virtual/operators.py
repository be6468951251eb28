"""Operators that a file registers with `torch.library`.

The dispatcher sees only CPU tensors. So what it gets for the CPU is a kernel that chooses among the file's own.
"""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.library import Library

from warpgrade_sandbox.devices.sim.virtual.placement import resumed
from warpgrade_sandbox.devices.sim.virtual.sides import side_of, stored_tensors

Kernel = Callable[..., Any]

_TORCHS_OWN = ("aten", "prims")
_BACKENDS = ("CPU", "CUDA")
_FOR_ANY_BACKEND = ("CompositeExplicitAutograd", "CompositeImplicitAutograd")
_register: Callable[..., None] = Library.impl
# By operator and dispatch key. They go with their library, as the dispatcher's own do.
_kernels: weakref.WeakKeyDictionary[Library, dict[tuple[str, str], Kernel]] = weakref.WeakKeyDictionary()


def impl(library: Library, op_name: Any, fn: Kernel, dispatch_key: str = "", **options: Any) -> None:
    """Stands in for `Library.impl`, where every way to register a kernel ends."""
    key = dispatch_key or library.dispatch_key or "CompositeImplicitAutograd"
    if library.ns in _TORCHS_OWN or key == "Meta" or fn is torch.library.fallthrough_kernel:
        return _register(library, op_name, fn, dispatch_key, **options)
    kernel = resumed()(fn)
    if key not in (*_BACKENDS, *_FOR_ANY_BACKEND):  # autograd or autocast
        return _register(library, op_name, kernel, key.replace("CUDA", "CPU"), **options)
    name = (op_name if isinstance(op_name, str) else op_name.name()).rpartition("::")[2]
    operator = f"{library.ns}::{name}"
    if key in _FOR_ANY_BACKEND:
        _register(library, op_name, kernel, key, **options)
    elif not _kernel_for(operator, _BACKENDS):
        for backend in _BACKENDS:  # an operator with no tensor among its arguments does reach CUDA's
            _register(library, op_name, functools.partial(_choose, operator), backend)
    if options.get("with_keyset"):
        kernel = functools.partial(kernel, torch.DispatchKeySet(torch.DispatchKey.CPU))
    _kernels.setdefault(library, {})[operator, key] = kernel
    return None


def _kernel_for(operator: str, keys: Sequence[str]) -> Kernel | None:
    live = [kernels for library, kernels in _kernels.items() if library.m is not None]
    return next((of[operator, key] for key in keys for of in reversed(live) if (operator, key) in of), None)


def _choose(operator: str, /, *args: Any, **kwargs: Any) -> Any:
    values = [*args, *kwargs.values()]
    with torch._C.DisableTorchFunction():
        sides = {side_of(tensor) for tensor in stored_tensors(values)}
    sides = sides or {value.type == "cuda" for value in values if isinstance(value, torch.device)}
    backends = ["CUDA"] if True in sides else ["CUDA", "CPU"] if None in sides else ["CPU"]
    if not (kernel := _kernel_for(operator, (*backends, *_FOR_ANY_BACKEND))):
        raise NotImplementedError(
            f"Could not run '{operator}' with arguments from the '{backends[0]}' backend."
        )
    return kernel(*args, **kwargs)
