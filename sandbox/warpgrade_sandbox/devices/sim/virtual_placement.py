"""Where tensors live on the virtual device.

A "cuda" tensor is a CPU tensor whose storage is marked, so that a forgotten `device=` fails here as it
would on a GPU. Autograd, custom operators and threads make tensors out of this mode's sight: those
have no mark, and get the benefit of the doubt.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from warpgrade_sandbox.devices.placement import Placement

_MARK = "_warpgrade_on_device"
_ANSWERS = {"device": torch.device("cuda", 0), "is_cuda": True, "is_cpu": False, "get_device": 0}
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


def _side(tensor: torch.Tensor) -> bool | None:
    """True on the device, False on the CPU, None if unknown."""
    return getattr(tensor.untyped_storage(), _MARK, None)


def mark(tensor: torch.Tensor, on_device: bool | None) -> torch.Tensor:
    setattr(tensor.untyped_storage(), _MARK, on_device)
    return tensor


class VirtualPlacement(Placement):
    def __init__(self, note: Callable[[str, str], None]) -> None:
        super().__init__(note)
        self.default_is_device = False

    def is_on_cpu(self, tensor: torch.Tensor) -> bool:
        return _side(tensor) is False

    def _call(self, func: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        inputs = list(_tensors([*args, *kwargs.values()]))
        sides = [_side(tensor) for tensor in inputs]
        attribute = getattr(func.__self__, "__name__", "") if name == "__get__" else name
        if attribute in _ANSWERS and sides[:1] in ([True], [None]):
            return _ANSWERS[attribute]
        _refuse_what_a_gpu_would(name, inputs, sides, kwargs)
        if name == "pin_memory":
            return mark(args[0].clone(), False)
        if name == "type" and hasattr(legacy := args[-1], "virtual_dtype"):  # as in torch.cuda.FloatTensor
            func, args, kwargs = (
                torch.Tensor.to,
                args[:1],
                {"device": _ANSWERS["device"], "dtype": legacy.virtual_dtype},
            )
        kwargs.pop("pin_memory", None)

        side, is_move = self._side_of_results(name, sides, kwargs.get("device"))
        if side and kwargs.get("device") is not None:
            kwargs["device"] = torch.device("cpu")
        result = func(*args, **kwargs)
        for tensor in _tensors([result]):
            if not any(tensor.untyped_storage() is source.untyped_storage() for source in inputs):
                mark(tensor, side)
            elif is_move and _side(tensor) != side:
                result = mark(tensor.clone(), side)
        return result

    def _side_of_results(self, name: str, sides: list[bool | None], device: Any) -> tuple[bool | None, bool]:
        """And whether the call asks for that side."""
        if device is not None:
            return device.type == "cuda", True
        if name in ("to", "type_as") and len(sides) == 2:
            return sides[1], True
        if not sides:
            return self.default_is_device, False
        return (True if True in sides else None if None in sides else False), False


def _refuse_what_a_gpu_would(
    name: str, inputs: list[torch.Tensor], sides: list[bool | None], kwargs: dict[str, Any]
) -> None:
    if (device := kwargs.get("device")) is not None and device.type == "cuda" and device.index:
        raise RuntimeError("CUDA error: invalid device ordinal")
    if True not in sides:
        return
    if name in ("numpy", "__array__") and not kwargs.get("force"):
        raise TypeError("A tensor on cuda:0 cannot be converted to NumPy. Call .cpu() on it first.")
    if name in _SAME_DEVICE_ONLY and any(
        t.dim() and side is False for t, side in zip(inputs, sides, strict=True)
    ):
        raise RuntimeError("Expected all tensors to be on the same device, but found both cuda:0 and cpu")
