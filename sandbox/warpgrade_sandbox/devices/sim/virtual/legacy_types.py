"""torch.cuda.FloatTensor and its kin."""

from typing import Any

import torch

from warpgrade_sandbox.devices.sim.virtual.sides import DEVICE

_DTYPES = {
    "FloatTensor": torch.float32,
    "DoubleTensor": torch.float64,
    "HalfTensor": torch.float16,
    "BFloat16Tensor": torch.bfloat16,
    "LongTensor": torch.int64,
    "IntTensor": torch.int32,
    "ShortTensor": torch.int16,
    "CharTensor": torch.int8,
    "ByteTensor": torch.uint8,
    "BoolTensor": torch.bool,
}


class _CudaType(type):
    dtype: torch.dtype

    def __call__(cls, *sizes_or_data: Any, device: object = None) -> torch.Tensor:
        first = sizes_or_data[0] if sizes_or_data else 0
        if isinstance(first, int | torch.Size):
            return torch.empty(*sizes_or_data or (0,), dtype=cls.dtype, device="cuda")
        return torch.as_tensor(first, dtype=cls.dtype, device="cuda")

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch.Tensor) and value.is_cuda and value.dtype == cls.dtype


CUDA_TYPES = {
    name: _CudaType(name, (), {"dtype": dtype, "is_cuda": True, "__module__": "torch.cuda"})
    for name, dtype in _DTYPES.items()
}


def name_of(tensor: torch.Tensor, on_device: bool) -> str:
    return tensor.type().replace("torch.", "torch.cuda.") if on_device else tensor.type()


def target_of(type_: object) -> dict[str, Any] | None:
    """Such a type, or its name, as the arguments of `to`. None for anything else, such as a dtype."""
    full_name = f"{type_.__module__}.{type_.__name__}" if isinstance(type_, type) else str(type_)
    module, _, name = full_name.rpartition(".")
    if name not in _DTYPES or module not in ("torch", "torch.cuda"):
        return None
    return {"device": DEVICE if module == "torch.cuda" else torch.device("cpu"), "dtype": _DTYPES[name]}
