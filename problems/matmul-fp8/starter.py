import torch
import triton
import triton.language as tl
from tile_order import tile_of_program
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def matmul_kernel(a_tiles, c_tiles, M, N, BM: tl.constexpr, BN: tl.constexpr):
    tile_row, tile_column = tile_of_program(M, N, BM, BN)
    top, left = tile_row * BM, tile_column * BN
    # This copies a tile of a. Loop over K, add up the products of tiles, and apply the scales.
    total = a_tiles.load([top, 0]).to(tl.float32)
    c_tiles.store([top, left], total.to(tl.float16))


def scaled_matmul(a, b, a_scale, b_scale):
    M, N = a.shape[0], b.shape[1]
    c = a.new_empty(M, N, dtype=torch.float16)
    # Describe b too. Mind that a descriptor's last stride must be 1.
    a_tiles = TensorDescriptor.from_tensor(a, [128, 128])
    c_tiles = TensorDescriptor.from_tensor(c, [128, 128])
    grid = (triton.cdiv(M, 128) * triton.cdiv(N, 128),)
    matmul_kernel[grid](a_tiles, c_tiles, M, N, BM=128, BN=128, num_warps=8)
    return c
