import triton
import triton.language as tl

BLOCK_SIZE = 512


@triton.jit
def add_kernel(a_ptr, b_ptr, out_ptr, n, alpha=1.0, BLOCK: tl.constexpr = 1024):
    start = tl.program_id(axis=0) * BLOCK
    offsets = start + tl.arange(0, BLOCK)
    mask = offsets < n
    a = tl.load(a_ptr + offsets, mask=mask)
    b = tl.load(b_ptr + offsets, mask=mask)
    result = a + alpha * b
    tl.store(out_ptr + offsets, result, mask=mask)


def solve(a, b, out, alpha):
    n = a.numel()
    grid = (max(1, n // BLOCK_SIZE),)
    add_kernel[grid](a, b, out, n, alpha=alpha, BLOCK=BLOCK_SIZE)
