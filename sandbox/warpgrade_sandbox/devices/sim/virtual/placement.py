"""Follows each torch call, to answer for the virtual device and to mark what the call makes."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import torch
import torch.utils._device
from torch.overrides import _get_current_function_mode_stack

from warpgrade_sandbox.devices.placement import Note, Placement, lacking
from warpgrade_sandbox.devices.sim.virtual import autocast, legacy_types
from warpgrade_sandbox.devices.sim.virtual.generators import DEFAULT_GENERATOR
from warpgrade_sandbox.devices.sim.virtual.sides import DEVICE, Side, mark, side_of, stored_tensors

_ANSWERS = {"device": DEVICE, "is_cuda": True, "is_cpu": False, "get_device": 0}
# The common functions that refuse to mix devices. For any other, it is better to let a mix pass.
_SAME_DEVICE_ONLY = {
    *("allclose", "isclose", "equal", "eq", "__eq__", "add", "sub", "mul", "div", "__rsub__"),
    *("matmul", "where", "cat", "stack", "maximum", "minimum"),
}
_ONLY_FOR_CUDA = re.compile(r"Could not run '(aten::[\w.]+)' with arguments from the 'CPU' backend")


class VirtualPlacement(Placement):
    # What the stand-ins belong to just now. A file's operators and imported names outlive any one placement.
    current: ClassVar["VirtualPlacement | None"] = None

    def __init__(self, note: Note) -> None:
        super().__init__(note)
        self.default_is_device = False

    def is_on_cpu(self, tensor: torch.Tensor) -> bool:
        return side_of(tensor) is False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.device:
            asked = [*args, *kwargs.values()]
            return self.resolve(*asked) if type(asked[0]) is int else func(*args, **kwargs)
        if func is torch._C._nn._parse_to:  # for Module.to
            device, *rest = func(*args, **kwargs)
            is_like_one_on_device = any(map(side_of, stored_tensors(args)))
            return (DEVICE if is_like_one_on_device else device, *rest)
        if _is_custom_operator(func):  # its kernel is resumed, and marks what it makes
            with autocast.as_on_cuda():
                return func(*args, **kwargs)
        scoped = torch.utils._device.CURRENT_DEVICE  # by `with torch.device(...)`, whose mode lies under this
        if scoped and kwargs.get("device") is None and func in torch.utils._device._device_constructors():
            kwargs = kwargs | {"device": scoped}
        return super().__torch_function__(func, types, args, kwargs)

    def _call(self, func: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        inputs = list(stored_tensors([*args, *kwargs.values()]))
        sides = [side_of(tensor) for tensor in inputs]
        attribute = getattr(func.__self__, "__name__", "") if name == "__get__" else name
        if attribute in _ANSWERS and sides[:1] in ([True], [None]):
            return _ANSWERS[attribute]
        _refuse_what_a_gpu_would(name, inputs, sides, kwargs)
        if name == "pin_memory":
            return mark(args[0].clone(), False)
        if func is torch.Tensor.type:
            if (wanted := args[1] if args[1:] else kwargs.get("dtype")) is None:
                return legacy_types.name_of(args[0], on_device=sides != [False])
            if target := legacy_types.target_of(wanted):
                func, args, kwargs = torch.Tensor.to, args[:1], target
        kwargs.pop("pin_memory", None)
        if kwargs.get("generator") is DEFAULT_GENERATOR:
            kwargs["generator"] = None

        side, is_move = self._side_of_results(name, sides, kwargs.get("device"))
        if side and kwargs.get("device") is not None:
            kwargs["device"] = torch.device("cpu")
        result = func(*args, **kwargs) if side is False else _on_device(func, name, args, kwargs)
        for tensor in stored_tensors([result]):
            is_numpys = name in ("as_tensor", "asarray") and not tensor.untyped_storage().resizable()
            if not any(tensor.untyped_storage() is source.untyped_storage() for source in inputs):
                mark(tensor, side and not is_numpys)
            if is_move and "out" not in kwargs and _has_to_move(tensor, side):
                result = mark(tensor.to(tensor.dtype, copy=True), side)
        return result

    def _side_of_results(self, name: str, sides: list[Side], device: Any) -> tuple[Side, bool]:
        """And whether the call asks for that side."""
        if device is not None:
            return device.type == "cuda", True
        if name in ("to", "type_as") and len(sides) == 2:
            return sides[1], True
        if not sides:
            return self.default_is_device, False
        return (True if True in sides else None if None in sides else False), False


@contextlib.contextmanager
def resumed() -> Iterator[None]:
    """torch sets a mode aside while it handles a call, and a backward pass or an operator runs within one."""
    placement = VirtualPlacement.current
    is_set_aside = placement and placement not in _get_current_function_mode_stack()
    with placement if placement and is_set_aside else contextlib.nullcontext():
        yield


def _has_to_move(tensor: torch.Tensor, side: Side) -> bool:
    if (now := side_of(tensor)) is None:  # a gradient, in a backward pass, or else torch.Tensor(...)'s work
        now = torch._C._current_graph_task_id() != -1
    return side is not None and now != side


def _is_custom_operator(func: Any) -> bool:
    if isinstance(func, torch._ops.OpOverloadPacket):
        return not func._qualified_op_name.startswith("aten::")
    return isinstance(func, torch._ops.OpOverload) and func.namespace != "aten"


def _on_device(func: Callable[..., Any], name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    try:
        if not torch.is_autocast_enabled("cuda") or name in ("backward", "grad"):
            return func(*args, **kwargs)
        with autocast.as_on_cuda():
            return func(*autocast.widened(name, args, kwargs), **kwargs)
    except NotImplementedError as error:
        if missing := _ONLY_FOR_CUDA.match(str(error)):
            raise lacking(missing[1]) from None
        raise


def _refuse_what_a_gpu_would(
    name: str, inputs: list[torch.Tensor], sides: list[Side], kwargs: dict[str, Any]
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
