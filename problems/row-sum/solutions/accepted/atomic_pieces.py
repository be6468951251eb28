"""Several programs share a row, and each adds its piece to the output."""

import triton
import triton.language as tl


@triton.jit
def row_sum_kernel(x_ptr, out_ptr, row_stride, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x_ptr + row * row_stride + columns, mask=columns < width, other=0.0)
    tl.atomic_add(out_ptr + row, tl.sum(values, axis=0))


def solve(x, out):
    rows, width = x.shape
    out.zero_()
    row_sum_kernel[(rows, triton.cdiv(width, 256))](x, out, x.stride(0), width, BLOCK=256)
