"""Right, and not persistent."""

import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr, y_ptr, x_row_stride, y_row_stride, rows, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    in_row = columns < width
    row = tl.program_id(0)
    values = tl.load(x_ptr + row * x_row_stride + columns, mask=in_row, other=-float("inf"))
    powers = tl.exp(values - tl.max(values, axis=0))
    tl.store(y_ptr + row * y_row_stride + columns, powers / tl.sum(powers, axis=0), mask=in_row)


def solve(x, y):
    rows, width = x.shape
    softmax_kernel[(rows,)](x, y, x.stride(0), y.stride(0), rows, width, triton.next_power_of_2(width))
