"""The last block runs past the end."""

import triton
import triton.language as tl


@triton.jit
def add_kernel(a_ptr, b_ptr, out_ptr, alpha, length, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    a = tl.load(a_ptr + places)
    b = tl.load(b_ptr + places)
    tl.store(out_ptr + places, a + alpha * b)


def solve(a, b, out, alpha):
    length = out.numel()
    add_kernel[(triton.cdiv(length, 1024),)](a, b, out, alpha, length, BLOCK=1024)
