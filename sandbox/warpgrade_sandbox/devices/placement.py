"""Decides where the file's tensors live, and what those that nothing has set contain."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from warpgrade_sandbox.faults import Fault

_UNINITIALISED = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_RANDOM, _RANDOM_STRETCH = {"randn": "normal_", "rand": "uniform_"}, 1 << 15
_INTEGER_POISON = 0x7D
_MOVES = {"cuda": "cuda", "xpu": "xpu", "cpu": "cpu"}


def _is_device(value: object) -> bool:
    return isinstance(value, str | torch.device) or type(value) is int


class Placement(TorchFunctionMode):
    """Maps Intel's device to ours, and poisons memory that nothing has set."""

    def __init__(self, note: Callable[[str, str], None]) -> None:
        super().__init__()
        self._note = note
        # True once a launch has been recorded and not run. From then on, any comparison is of garbage.
        self.skipped_a_launch = False
        self.needs_only_the_ir = False

    def is_on_cpu(self, tensor: torch.Tensor) -> bool:
        return not tensor.is_cuda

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
        if self.needs_only_the_ir and name in _RANDOM and not kwargs.keys() - {"device", "dtype"}:
            return self._cheaply_random(name, args, kwargs)
        result = self._call(func, name, args, kwargs)
        if name in _UNINITIALISED and result.layout == torch.strided and not result.is_meta:
            poison = float("nan") if result.is_floating_point() else _INTEGER_POISON
            result.detach().fill_(poison)
        return result

    def _cheaply_random(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Repeats a stretch of random values: on a CPU, a large case's would take most of capture's time."""
        tensor = self._call(torch.empty, "empty", args, kwargs)
        flat, filled = tensor.view(-1), min(tensor.numel(), _RANDOM_STRETCH)
        getattr(flat[:filled], _RANDOM[name])()
        while filled < len(flat):
            flat[filled : 2 * filled] = flat[: min(filled, len(flat) - filled)]
            filled *= 2
        return tensor

    def resolve(self, device: Any) -> torch.device:
        resolved = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
        if resolved.type in ("mps", "hpu"):
            raise Fault(
                "foreign-device",
                f"Your file asks for the device '{resolved.type}', which Triton's NVIDIA backend cannot use.",
            )
        if resolved.type == "xpu":
            self._note(
                "device-mapped", "Your file asks for the device 'xpu', so it was given this grader's GPU."
            )
            return torch.device("cuda", 0)
        return resolved

    def _call(self, func: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return func(*args, **kwargs)
