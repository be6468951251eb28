import torch
import triton
import triton.language as tl
from tile_order import tile_of_program
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def matmul_kernel(
    a_tiles, b_tiles, c_tiles, a_scale_ptr, b_scale_ptr, M, N, K,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    tile_row, tile_column = tile_of_program(M, N, BM, BN)
    top, left = tile_row * BM, tile_column * BN
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        a = a_tiles.load([top, start])
        b = b_tiles.load([left, start])
        total = tl.dot(a, tl.trans(b), total)
    rows, columns = top + tl.arange(0, BM), left + tl.arange(0, BN)
    a_scale = tl.load(a_scale_ptr + rows, mask=rows < M)
    b_scale = tl.load(b_scale_ptr + columns, mask=columns < N)
    c_tiles.store([top, left], (total * a_scale[:, None] * b_scale[None, :]).to(tl.float16))


def scaled_matmul(a, b, a_scale, b_scale):
    (M, K), N = a.shape, b.shape[1]
    c = a.new_empty(M, N, dtype=torch.float16)
    tiles = [TensorDescriptor.from_tensor(matrix, [128, 128]) for matrix in (a, b.T, c)]
    grid = (triton.cdiv(M, 128) * triton.cdiv(N, 128),)
    matmul_kernel[grid](*tiles, a_scale, b_scale, M, N, K, BM=128, BN=128, BK=128, num_warps=8)
    return c
