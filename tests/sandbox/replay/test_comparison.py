"""The quick look for the largest error, against the error of every element."""

import math

import pytest
import torch

from warpgrade_sandbox.protocol.task import Tolerance
from warpgrade_sandbox.replay import comparison

pytestmark = pytest.mark.internals

ODD = (math.nan, math.inf, -math.inf, 0.0)


@pytest.mark.parametrize(
    "dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.int32, torch.bool]
)
@pytest.mark.parametrize("atol", [0.0, 1e-6])
def test_the_largest_error_is_the_largest_of_the_errors(dtype, atol):
    tolerance, generator = Tolerance(rtol=1e-3, atol=atol), torch.Generator().manual_seed(0)
    values = 9 * torch.randn(300, 250, dtype=torch.float64, generator=generator)
    for held, wanted in [(1.0, 1.0), (-50.0, 1.0), (50.0, 1.0), *((a, b) for a in ODD for b in ODD)]:
        actual, expected = values.T.clone(), values.T.contiguous()
        actual[200, 7], expected[200, 7] = held, wanted
        actual = actual.to(dtype)
        before = actual.clone()
        largest = comparison.largest_error(actual, expected, tolerance)
        assert largest == comparison.errors(actual, expected, tolerance).max().item()
        torch.testing.assert_close(actual, before, rtol=0, atol=0, equal_nan=True)
