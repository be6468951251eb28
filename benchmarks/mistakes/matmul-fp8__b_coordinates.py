import torch
import triton
import triton.language as tl
from tile_order import tile_of_program
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def matmul_kernel(a_desc, b_desc, c_desc, sa_ptr, sb_ptr, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    pid_m, pid_n = tile_of_program(M, N, BM, BN)
    m0 = pid_m * BM
    n0 = pid_n * BN
    acc = tl.zeros((BM, BN), tl.float32)
    for k0 in range(0, K, BK):
        a = a_desc.load([m0, k0])
        b = b_desc.load([k0, n0])
        acc = tl.dot(a, b.T, acc)
    rows = m0 + tl.arange(0, BM)
    cols = n0 + tl.arange(0, BN)
    sa = tl.load(sa_ptr + rows, mask=rows < M, other=0.0)
    sb = tl.load(sb_ptr + cols, mask=cols < N, other=0.0)
    scaled = acc * sa[:, None] * sb[None, :]
    c_desc.store([m0, n0], scaled.to(tl.float16))


def scaled_matmul(a, b, a_scale, b_scale):
    M, K = a.shape
    N = b.shape[1]
    c = torch.empty((M, N), dtype=torch.float16, device=a.device)
    a_desc = TensorDescriptor.from_tensor(a, [128, 128])
    b_desc = TensorDescriptor.from_tensor(b.T, [128, 128])
    c_desc = TensorDescriptor.from_tensor(c, [128, 128])
    tiles = triton.cdiv(M, 128) * triton.cdiv(N, 128)
    matmul_kernel[(tiles,)](a_desc, b_desc, c_desc, a_scale, b_scale, M, N, K, 128, 128, 128, num_warps=8)
    return c
