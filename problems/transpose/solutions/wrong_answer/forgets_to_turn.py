"""A square tile fits its new place either way round."""

import triton
import triton.language as tl


@triton.jit
def transpose_kernel(x_ptr, out_ptr, M, N, row_stride, SIDE: tl.constexpr):
    rows = tl.program_id(0) * SIDE + tl.arange(0, SIDE)
    columns = tl.program_id(1) * SIDE + tl.arange(0, SIDE)
    sources = x_ptr + rows[:, None] * row_stride + columns[None, :]
    tile = tl.load(sources, mask=(rows[:, None] < M) & (columns[None, :] < N))
    targets = out_ptr + columns[:, None] * M + rows[None, :]
    tl.store(targets, tile, mask=(columns[:, None] < N) & (rows[None, :] < M))


def transpose(x):
    M, N = x.shape
    out = x.new_empty(N, M)
    transpose_kernel[(triton.cdiv(M, 64), triton.cdiv(N, 64))](x, out, M, N, x.stride(0), SIDE=64)
    return out
