"""One pass, which treats each block as a row."""

import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr, y_ptr, row_stride, width, BLOCK: tl.constexpr):
    first = tl.program_id(0) * row_stride
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.load(x_ptr + first + columns, mask=columns < width, other=-float("inf"))
        powers = tl.exp(values - tl.max(values, axis=0))
        tl.store(y_ptr + first + columns, powers / tl.sum(powers, axis=0), mask=columns < width)


def solve(x, y):
    rows, width = x.shape
    softmax_kernel[(rows,)](x, y, x.stride(0), width, BLOCK=4096, num_warps=16)
