"""CUDA's autocast, done by the CPU's."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

# CUDA's autocast runs these in float32, and the CPU's leaves them. From ATen/autocast_mode.h.
_IN_FLOAT32 = {
    *("acos", "asin", "cosh", "sinh", "tan", "erfinv", "exp", "expm1", "log", "log10", "log2", "log1p"),
    *("reciprocal", "rsqrt", "pow", "__pow__", "__rpow__", "softplus", "softmax", "log_softmax", "logsumexp"),
    *("layer_norm", "rms_norm", "group_norm", "norm", "linalg_vector_norm", "cosine_similarity"),
    *("sum", "cumsum", "cumprod"),
}


@contextlib.contextmanager
def as_on_cuda() -> Iterator[None]:
    before = torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
    _set_for_cpu(torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda"))
    try:
        yield
    finally:
        _set_for_cpu(*before)


def _set_for_cpu(enabled: bool, dtype: torch.dtype) -> None:
    torch.set_autocast_enabled("cpu", enabled)
    torch.set_autocast_dtype("cpu", dtype)


def widened(name: str, args: list[Any], kwargs: dict[str, Any]) -> list[Any]:
    if name not in _IN_FLOAT32 or kwargs.get("dtype") or kwargs.get("out") is not None:
        return args
    narrow = (torch.float16, torch.bfloat16)
    return [arg.float() if isinstance(arg, torch.Tensor) and arg.dtype in narrow else arg for arg in args]
