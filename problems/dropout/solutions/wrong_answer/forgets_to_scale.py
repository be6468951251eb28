"""The mask is fair, but the outputs are too small on average."""

import torch
import triton
import triton.language as tl


@triton.jit
def dropout_kernel(x_ptr, seeds_ptr, out_ptr, width, p, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    in_row = columns < width
    x = tl.load(x_ptr + row * width + columns, mask=in_row)
    seed = tl.load(seeds_ptr + row)
    is_kept = tl.rand(seed, columns) >= p
    tl.store(out_ptr + row * width + columns, tl.where(is_kept, x, 0.0), mask=in_row)


def dropout(x, seeds, p):
    rows, width = x.shape
    out = torch.empty_like(x)
    block = min(1024, triton.next_power_of_2(width))
    dropout_kernel[(rows, triton.cdiv(width, block))](x, seeds, out, width, p, BLOCK=block)
    return out
