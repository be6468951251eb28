import torch
import triton
import triton.language as tl

TILE = 32


@triton.jit
def transpose_kernel(src, dst, M, N, src_stride, dst_stride, T: tl.constexpr):
    rm = tl.program_id(0) * T + tl.arange(0, T)
    rn = tl.program_id(1) * T + tl.arange(0, T)
    read_mask = (rm[:, None] < M) & (rn[None, :] < N)
    tile = tl.load(src + rm[:, None] * src_stride + rn[None, :], mask=read_mask)
    flipped = tl.trans(tile)
    write_mask = (rn[:, None] < N) & (rm[None, :] < M)
    targets = dst + rn[:, None] * dst_stride + rm[None, :]
    tl.store(targets, flipped, mask=read_mask)


def transpose(x):
    M, N = x.shape
    out = torch.empty((N, M), dtype=x.dtype, device=x.device)
    grid = (triton.cdiv(M, TILE), triton.cdiv(N, TILE))
    transpose_kernel[grid](x, out, M, N, x.stride(0), out.stride(0), T=TILE)
    return out
