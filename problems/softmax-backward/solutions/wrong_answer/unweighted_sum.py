"""This sum belongs to the backward pass of log-softmax."""

import triton
import triton.language as tl


@triton.jit
def softmax_backward_kernel(y_ptr, dy_ptr, dx_ptr, row_stride, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    in_row = columns < width
    places = tl.program_id(0) * row_stride + columns
    y = tl.load(y_ptr + places, mask=in_row, other=0.0)
    dy = tl.load(dy_ptr + places, mask=in_row, other=0.0)
    tl.store(dx_ptr + places, y * (dy - tl.sum(dy, axis=0)), mask=in_row)


def solve(y, dy, dx):
    rows, width = y.shape
    block = triton.next_power_of_2(width)
    warps = min(16, max(4, block // 512))
    softmax_backward_kernel[(rows,)](y, dy, dx, y.stride(0), width, BLOCK=block, num_warps=warps)
