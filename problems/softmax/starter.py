import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr, y_ptr, row_stride, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    # Load this program's row, turn it into its softmax, and store that in place of the zeros.
    tl.store(y_ptr + row * row_stride + columns, 0.0, mask=columns < width)


def run(M=64, N=300):
    x = torch.randn(M, N, device="cuda")
    y = torch.empty_like(x)
    softmax_kernel[(M,)](x, y, x.stride(0), N, BLOCK=triton.next_power_of_2(N))
    return torch.allclose(y, torch.softmax(x, dim=1))
