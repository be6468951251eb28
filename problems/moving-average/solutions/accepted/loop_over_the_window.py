"""Each load has a mask of its own, and the loop would serve a wider window too."""

import triton
import triton.language as tl


@triton.jit
def average_kernel(x_ptr, out_ptr, length, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for step in range(3):
        total += tl.load(x_ptr + places + step, mask=places + step < length, other=0.0)
    tl.store(out_ptr + places, total / 3, mask=places + 2 < length)
