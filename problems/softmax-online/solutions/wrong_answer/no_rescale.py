"""Early blocks stay measured against a maximum that is no longer the row's."""

import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr, y_ptr, x_row_stride, y_row_stride, width, BLOCK: tl.constexpr):
    x_row = x_ptr + tl.program_id(0) * x_row_stride
    y_row = y_ptr + tl.program_id(0) * y_row_stride
    top = -float("inf")
    total = 0.0
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.load(x_row + columns, mask=columns < width, other=-float("inf"))
        new_top = tl.maximum(top, tl.max(values, axis=0))
        total = total + tl.sum(tl.exp(values - new_top), axis=0)
        top = new_top
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.load(x_row + columns, mask=columns < width)
        tl.store(y_row + columns, tl.exp(values - top) / total, mask=columns < width)


def solve(x, y):
    rows, width = x.shape
    softmax_kernel[(rows,)](x, y, x.stride(0), y.stride(0), width, BLOCK=4096, num_warps=16)
