import triton
import triton.language as tl


@triton.jit
def transpose_kernel(x_ptr, out_ptr, M, N, row_stride, SIDE: tl.constexpr):
    # This moves one value. Move a tile of SIDE rows and SIDE columns.
    tl.store(out_ptr, tl.load(x_ptr))


def transpose(x):
    M, N = x.shape
    out = x.new_empty(N, M)
    # Start a program for each tile.
    transpose_kernel[(1, 1)](x, out, M, N, x.stride(0), SIDE=64)
    return out
