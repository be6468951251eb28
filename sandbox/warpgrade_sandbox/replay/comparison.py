"""The one measure of error."""

import math

import torch

from warpgrade_sandbox.protocol import Draw


def relative_errors(actual: torch.Tensor, expected: torch.Tensor, draw: Draw) -> torch.Tensor:
    """|actual − expected| ÷ (|expected| + atol ÷ rtol): at most rtol exactly where `allclose` holds."""
    expected = expected.double()
    return torch.sub(expected, actual).abs_().div_(expected.abs().add_(draw.atol / draw.rtol))


def settle_non_finite(errors: torch.Tensor, actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    """An infinity or NaN is right where the same is expected, and infinitely wrong elsewhere."""
    same = (actual == expected) | (actual.isnan() & expected.isnan())
    return errors.nan_to_num_(nan=math.inf, posinf=math.inf).masked_fill_(same, 0)


def largest_error(actual: torch.Tensor, expected: torch.Tensor, draw: Draw) -> float:
    errors = relative_errors(actual, expected, draw)
    largest = errors.max().item()
    return largest if math.isfinite(largest) else settle_non_finite(errors, actual, expected).max().item()
