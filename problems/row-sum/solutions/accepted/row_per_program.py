"""A row is one block, and one tl.sum."""

import triton
import triton.language as tl


@triton.jit
def row_sum_kernel(x_ptr, out_ptr, row_stride, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    values = tl.load(x_ptr + row * row_stride + columns, mask=columns < width, other=0.0)
    tl.store(out_ptr + row, tl.sum(values, axis=0))


def solve(x, out):
    rows, width = x.shape
    row_sum_kernel[(rows,)](x, out, x.stride(0), width, BLOCK=triton.next_power_of_2(width))
