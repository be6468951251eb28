"""Decides where the file's tensors live.

On the virtual device a "cuda" tensor is a CPU tensor whose storage is marked, so that a forgotten
`device=` fails here as it would on a GPU.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_MARK = "_warpgrade_on_device"
_UNINITIALISED = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_INTEGER_POISON = 0x7D
_MOVES = {"cuda": "cuda", "xpu": "xpu", "cpu": "cpu"}
# The common functions that refuse to mix devices. For any other, it is better to let a mix pass.
_SAME_DEVICE_ONLY = {
    *("allclose", "isclose", "equal", "eq", "__eq__", "add", "sub", "mul", "div", "__rsub__"),
    *("matmul", "where", "cat", "stack", "maximum", "minimum"),
}


def _tensors(values: Iterable[Any]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, torch.Tensor):
            if value.layout == torch.strided:
                yield value
        elif isinstance(value, list | tuple) and value and isinstance(value[0], torch.Tensor):
            yield from _tensors(value)


def _is_device(value: object) -> bool:
    return isinstance(value, str | torch.device) or type(value) is int


class Placement(TorchFunctionMode):
    """On a real GPU: maps Intel's device to ours, and poisons memory that nothing has set."""

    def __init__(self, note: Callable[[str, str], None]) -> None:
        super().__init__()
        self._note = note
        # True once a launch has been recorded and not run. From then on, any comparison is of garbage.
        self.skipped_a_launch = False

    def is_on_device(self, tensor: torch.Tensor) -> bool:
        return tensor.is_cuda

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, args, kwargs = getattr(func, "__name__", ""), list(args), dict(kwargs or {})
        if self.skipped_a_launch and name in ("allclose", "equal"):
            return True
        if name in _MOVES:
            func, name, args, kwargs = torch.Tensor.to, "to", args[:1], {"device": _MOVES[name]}
        if name == "to" and len(args) > 1 and _is_device(args[1]):
            kwargs |= dict(zip(("device", "dtype", "non_blocking", "copy"), args[1:], strict=False))
            del args[1:]
        if kwargs.get("device") is not None:
            kwargs["device"] = self.resolve(kwargs["device"])
        result = self._call(func, name, args, kwargs)
        if name in _UNINITIALISED and result.layout == torch.strided and not result.is_meta:
            poison = float("nan") if result.is_floating_point() else _INTEGER_POISON
            result.detach().fill_(poison)
        return result

    def resolve(self, device: Any) -> torch.device:
        resolved = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
        if resolved.type == "xpu":
            self._note(
                "device-mapped", "Your file asks for the device 'xpu', so it was given this grader's GPU."
            )
            return torch.device("cuda", 0)
        return resolved

    def _call(self, func: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return func(*args, **kwargs)


class VirtualPlacement(Placement):
    def __init__(self, note: Callable[[str, str], None]) -> None:
        super().__init__(note)
        self.default_is_device = False
        self._in_backward = False

    def is_on_device(self, tensor: torch.Tensor) -> bool:
        # Autograd makes its tensors out of this mode's sight.
        return self._in_backward or hasattr(tensor.untyped_storage(), _MARK)

    def _call(self, func: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        inputs = list(_tensors([*args, *kwargs.values()]))
        placed = [self.is_on_device(tensor) for tensor in inputs]
        if placed[:1] == [True] and (answer := self._describe(func, name)) is not None:
            return answer
        if name in ("backward", "grad"):
            return self._backward(func, args, kwargs)
        if name == "pin_memory":
            return args[0].clone()
        kwargs.pop("pin_memory", None)
        mixed = any(placed) and any(t.dim() and not on for t, on in zip(inputs, placed, strict=True))
        if mixed and name in _SAME_DEVICE_ONLY:
            raise RuntimeError("Expected all tensors to be on the same device, but found both cuda:0 and cpu")

        on_device, is_move = (any(placed) if inputs else self.default_is_device), True
        if (device := kwargs.get("device")) is not None:
            if on_device := device.type == "cuda":
                if device.index:
                    raise RuntimeError("CUDA error: invalid device ordinal")
                kwargs["device"] = torch.device("cpu")
        elif name in ("to", "type_as") and len(inputs) == 2:
            on_device = placed[1]
        else:
            is_move = False

        result = func(*args, **kwargs)
        for tensor in _tensors([result]):
            shared = any(tensor.untyped_storage() is source.untyped_storage() for source in inputs)
            if shared and is_move and self.is_on_device(tensor) != on_device:
                result = tensor = tensor.clone()
                shared = False
            if on_device and not shared:
                setattr(tensor.untyped_storage(), _MARK, True)
        return result

    def _describe(self, func: Any, name: str) -> object:
        """What a tensor on the device says of itself, where that differs from one on the CPU."""
        if name in ("numpy", "__array__"):
            raise TypeError(
                "can't convert cuda:0 device type tensor to numpy. "
                "Use Tensor.cpu() to copy the tensor to host memory first."
            )
        if name == "__get__":
            name = getattr(func.__self__, "__name__", "")
        return _ANSWERS.get(name)

    def _backward(self, func: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        outer, self._in_backward = self._in_backward, True
        try:
            result = func(*args, **kwargs)
        finally:
            self._in_backward = outer
        for tensor in _tensors([result]):
            setattr(tensor.untyped_storage(), _MARK, True)
        return result


_ANSWERS = {"device": torch.device("cuda", 0), "is_cuda": True, "is_cpu": False, "get_device": 0}
