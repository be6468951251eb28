"""Only the store knows which program it is in."""

import triton
import triton.language as tl


@triton.jit
def average_kernel(x_ptr, out_ptr, length, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    places = tl.program_id(0) * BLOCK + lanes
    inside = places < length - 2
    first = tl.load(x_ptr + lanes, mask=inside)
    second = tl.load(x_ptr + lanes + 1, mask=inside)
    third = tl.load(x_ptr + lanes + 2, mask=inside)
    tl.store(out_ptr + places, (first + second + third) / 3, mask=inside)
