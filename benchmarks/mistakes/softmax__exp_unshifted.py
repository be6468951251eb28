import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(out_ptr, in_ptr, stride, n_cols, BLOCK_SIZE: tl.constexpr):
    row_idx = tl.program_id(0)
    cols = tl.arange(0, BLOCK_SIZE)
    mask = cols < n_cols
    row = tl.load(in_ptr + row_idx * stride + cols, mask=mask, other=float("-inf"))
    shifted = row - tl.max(row, axis=0)
    numerator = tl.exp(row)
    denominator = tl.sum(numerator, axis=0)
    probs = numerator / denominator
    tl.store(out_ptr + row_idx * stride + cols, probs, mask=mask)


def run(M=64, N=300):
    x = torch.randn(M, N, device="cuda")
    result = torch.empty_like(x)
    block = triton.next_power_of_2(N)
    softmax_kernel[(M,)](result, x, x.stride(0), N, BLOCK_SIZE=block)
    return torch.allclose(result, torch.softmax(x, dim=1))
