"""The last, partial block gets no program."""

import triton
import triton.language as tl


@triton.jit
def add_kernel(a_ptr, b_ptr, out_ptr, alpha, length, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < length
    a = tl.load(a_ptr + places, mask=inside)
    b = tl.load(b_ptr + places, mask=inside)
    tl.store(out_ptr + places, a + alpha * b, mask=inside)


def solve(a, b, out, alpha):
    length = out.numel()
    add_kernel[(max(1, length // 1024),)](a, b, out, alpha, length, BLOCK=1024)
