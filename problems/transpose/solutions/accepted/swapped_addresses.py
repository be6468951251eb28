"""The tile stays as it is, and the store's addresses run down the result's columns."""

import triton
import triton.language as tl


@triton.jit
def transpose_kernel(x_ptr, out_ptr, M, N, row_stride, SIDE: tl.constexpr):
    rows = tl.program_id(0) * SIDE + tl.arange(0, SIDE)[:, None]
    columns = tl.program_id(1) * SIDE + tl.arange(0, SIDE)[None, :]
    inside = (rows < M) & (columns < N)
    tile = tl.load(x_ptr + rows * row_stride + columns, mask=inside)
    tl.store(out_ptr + columns * M + rows, tile, mask=inside)


def transpose(x):
    M, N = x.shape
    out = x.new_empty(N, M)
    transpose_kernel[(triton.cdiv(M, 64), triton.cdiv(N, 64))](x, out, M, N, x.stride(0), SIDE=64)
    return out
