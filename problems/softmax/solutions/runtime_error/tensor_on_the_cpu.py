"""The input was never put on the GPU."""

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
    x = torch.randn(M, N)
    y = torch.empty_like(x)
    softmax_kernel[(M,)](x, y, x.stride(0), y.stride(0), N, BLOCK=triton.next_power_of_2(N))
    return torch.allclose(y, torch.softmax(x, dim=1))
