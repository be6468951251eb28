"""The mask counts the values of x, and there are two windows fewer."""

import triton
import triton.language as tl


@triton.jit
def average_kernel(x_ptr, out_ptr, length, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < length
    first = tl.load(x_ptr + places, mask=inside)
    second = tl.load(x_ptr + places + 1, mask=inside)
    third = tl.load(x_ptr + places + 2, mask=inside)
    tl.store(out_ptr + places, (first + second + third) / 3, mask=inside)
