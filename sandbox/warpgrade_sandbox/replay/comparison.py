"""The one measure of error: |actual − expected| ÷ (|expected| + atol ÷ rtol).

It is at most rtol exactly where `allclose` holds.
"""

import math

import numpy as np
import torch

from warpgrade_sandbox.protocol.task import Tolerance

# Compared in parts: on a CPU they stay in the cache, and on a GPU within the memory limit.
_PART_ELEMENTS = {"cpu": 1 << 15, "cuda": 1 << 24}
LEAST_SCALE = 1e-6  # so that a result of zeros need not be met exactly


def widened(tensor: torch.Tensor) -> torch.Tensor:
    """torch has no arithmetic in float8, and float16 holds each of its values."""
    return tensor.half() if tensor.is_floating_point() and tensor.element_size() == 1 else tensor


def _quick_errors(actual: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance) -> torch.Tensor:
    if actual.dtype == torch.bool:  # torch will not subtract one
        actual = actual.view(torch.uint8)
    expected = expected.double()
    return torch.sub(expected, actual).abs_().div_(expected.abs().add_(tolerance.atol / tolerance.rtol))


def _quick_largest(actual: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance) -> float:
    if not actual.is_cpu:
        return _quick_errors(actual, expected, tolerance).max().item()
    # The same numbers in fewer passes, and with less to pay for each.
    if actual.dtype == torch.float16:  # torch is quick only by way of float32
        actual = actual.float()
    ratios = actual.to(torch.float64, copy=True).numpy(force=True).reshape(-1)
    wanted = expected.double().numpy(force=True).reshape(-1)
    with np.errstate(all="ignore"):
        ratios -= wanted
        scales = np.abs(wanted)
        scales += tolerance.atol / tolerance.rtol
        ratios /= scales
    return float(max(ratios.max(), -ratios.min()))


def _parts(actual: torch.Tensor, expected: torch.Tensor) -> list[tuple[torch.Tensor, torch.Tensor]]:
    count = math.ceil(actual.numel() / _PART_ELEMENTS[actual.device.type])
    if count <= 1:
        return [(actual, expected)]
    return list(zip(actual.chunk(count), expected.chunk(count), strict=True))


def _settled_errors(actual: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance) -> torch.Tensor:
    """An infinity or NaN is right where the same is expected, and infinitely wrong elsewhere."""
    same = (actual == expected) | (actual.isnan() & expected.isnan())
    return (
        _quick_errors(actual, expected, tolerance)
        .nan_to_num_(nan=math.inf, posinf=math.inf)
        .masked_fill_(same, 0)
    )


def _unscaled(tolerance: Tolerance, expected: torch.Tensor) -> Tolerance:
    if not tolerance.is_scaled:
        return tolerance
    finite = (part.double().nan_to_num(0, 0, 0) for part, _ in _parts(expected, expected))
    scale = math.sqrt(sum(part.square_().sum().item() for part in finite) / expected.numel())
    return Tolerance(rtol=tolerance.rtol, atol=tolerance.atol * max(scale, LEAST_SCALE))


def errors(actual: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance) -> torch.Tensor:
    tolerance = _unscaled(tolerance, expected)
    parts = [_settled_errors(*part, tolerance) for part in _parts(actual, expected)]
    return torch.cat(parts) if parts[1:] else parts[0]


def largest_error(actual: torch.Tensor, expected: torch.Tensor, tolerance: Tolerance) -> float:
    largest, tolerance = 0.0, _unscaled(tolerance, expected)
    for part in _parts(actual, expected):
        error = _quick_largest(*part, tolerance)
        largest = max(
            largest, error if math.isfinite(error) else _settled_errors(*part, tolerance).max().item()
        )
        if largest == math.inf:
            break
    return largest
