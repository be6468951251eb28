"""Decides where the file's tensors live."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.patching import Patch

_MOVES = {"cuda": "cuda", "xpu": "xpu", "cpu": "cpu"}


Note = Callable[[str, str], None]  # takes a finding's code and message


def note_timing(note: Note) -> None:
    note("benchmark-skipped", "The times that your file measures for itself are not true GPU times here.")


def lacking(call: str) -> Fault:
    return Fault("unsupported-call", f"The grader lacks `{call}`, though it may work on a GPU of your own.")


def _refuse_a_graph(*args: object, **kwargs: object) -> None:
    raise lacking("torch.cuda.CUDAGraph")  # a graph would launch kernels out of our sight


def _allocator(device: str) -> Callable[..., torch.Tensor]:
    return lambda size, stride, dtype: torch.empty_strided(size, stride, dtype=dtype, device=device)


ON_EVERY_DEVICE: list[Patch] = [
    (torch.cuda.CUDAGraph, {"capture_begin": _refuse_a_graph}),
    # Inductor's files allocate with these, which no mode would see.
    (torch._C._dynamo.guards, {f"_empty_strided_{device}": _allocator(device) for device in ("cuda", "cpu")}),
]


def _is_device(value: object) -> bool:
    return isinstance(value, str | torch.device) or type(value) is int


class Placement(TorchFunctionMode):
    """Maps Intel's device to ours."""

    def __init__(self, note: Note) -> None:
        super().__init__()
        self.note = note

    def is_on_cpu(self, tensor: torch.Tensor) -> bool:
        return not tensor.is_cuda

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, args, kwargs = getattr(func, "__name__", ""), list(args), dict(kwargs or {})
        if name in _MOVES:
            func, name, args, kwargs = torch.Tensor.to, "to", args[:1], {"device": _MOVES[name]}
        if name == "to" and len(args) > 1 and _is_device(args[1]):
            kwargs |= dict(zip(("device", "dtype", "non_blocking", "copy"), args[1:], strict=False))
            del args[1:]
        if kwargs.get("device") is not None:
            kwargs["device"] = self.resolve(kwargs["device"])
        return self._call(func, name, args, kwargs)

    def resolve(self, device: Any) -> torch.device:
        resolved = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
        if resolved.type in ("mps", "hpu"):
            raise Fault(
                "foreign-device",
                f"Your file asks for the device '{resolved.type}', which Triton's NVIDIA backend cannot use.",
            )
        if resolved.type == "xpu":
            self.note(
                "device-mapped", "Your file asks for the device 'xpu', so it was given this grader's GPU."
            )
            return torch.device("cuda", 0)
        return resolved

    def _call(self, func: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return func(*args, **kwargs)
