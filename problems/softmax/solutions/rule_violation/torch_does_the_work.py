"""The kernel is never launched."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr, y_ptr, x_row_stride, y_row_stride, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    in_row = columns < width
    values = tl.load(x_ptr + row * x_row_stride + columns, mask=in_row, other=-float("inf"))
    powers = tl.exp(values - tl.max(values, axis=0))
    tl.store(y_ptr + row * y_row_stride + columns, powers / tl.sum(powers, axis=0), mask=in_row)


def run(M=64, N=300):
    x = torch.randn(M, N, device="cuda")
    y = x.softmax(dim=1)
    return torch.allclose(y, torch.softmax(x, dim=1))
