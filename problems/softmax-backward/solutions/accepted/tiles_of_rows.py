"""Several rows to a program, and two passes over blocks of their columns."""

import triton
import triton.language as tl


@triton.jit
def softmax_backward_kernel(y_ptr, dy_ptr, dx_ptr, height, width, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    totals = tl.zeros((ROWS, 1), tl.float32)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)[None, :]
        places, inside = rows * width + columns, (rows < height) & (columns < width)
        y = tl.load(y_ptr + places, mask=inside, other=0.0)
        dy = tl.load(dy_ptr + places, mask=inside, other=0.0)
        totals += tl.sum(y * dy, axis=1, keep_dims=True)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)[None, :]
        places, inside = rows * width + columns, (rows < height) & (columns < width)
        y = tl.load(y_ptr + places, mask=inside)
        dy = tl.load(dy_ptr + places, mask=inside)
        tl.store(dx_ptr + places, y * dy - y * totals, mask=inside)


def solve(y, dy, dx):
    height, width = y.shape
    softmax_backward_kernel[(triton.cdiv(height, 4),)](y, dy, dx, height, width, ROWS=4, BLOCK=256)
