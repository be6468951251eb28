"""A 2-D tile, whose last rows may lie past the end."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr, y_ptr, x_row_stride, y_row_stride, height, width, BLOCK: tl.constexpr):
    rows = 2 * tl.program_id(0) + tl.arange(0, 2)[:, None]
    columns = tl.arange(0, BLOCK)[None, :]
    inside = (rows < height) & (columns < width)
    values = tl.load(x_ptr + rows * x_row_stride + columns, mask=inside, other=-float("inf"))
    powers = tl.exp(values - tl.max(values, axis=1)[:, None])
    tl.store(y_ptr + rows * y_row_stride + columns, powers / tl.sum(powers, axis=1)[:, None], mask=inside)


def run(M=64, N=300):
    x = torch.randn(M, N, device="cuda")
    y = torch.empty_like(x)
    softmax_kernel[(triton.cdiv(M, 2),)](
        x, y, x.stride(0), y.stride(0), M, N, BLOCK=triton.next_power_of_2(N)
    )
    return torch.allclose(y, torch.softmax(x, dim=1))
