"""Another mask, as good as the first: each call of the generator serves four columns."""

import triton
import triton.language as tl


@triton.jit
def dropout_kernel(x_ptr, seeds_ptr, out_ptr, width, p, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    fours = tl.program_id(1) * (BLOCK // 4) + tl.arange(0, BLOCK // 4)
    a, b, c, d = tl.rand4x(tl.load(seeds_ptr + row), fours)
    chances = tl.interleave(tl.interleave(a, b), tl.interleave(c, d))
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * width + columns, mask=columns < width)
    tl.store(out_ptr + row * width + columns, x * (chances < 1 - p) / (1 - p), mask=columns < width)


def solve(x, seeds, out, p):
    rows, width = x.shape
    dropout_kernel[(rows, triton.cdiv(width, 512))](x, seeds, out, width, p, BLOCK=512)
