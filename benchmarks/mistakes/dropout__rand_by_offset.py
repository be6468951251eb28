import torch
import triton
import triton.language as tl


@triton.jit
def dropout_kernel(x_ptr, seeds_ptr, out_ptr, n, p, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    lanes = tl.arange(0, BLOCK)
    cols = tl.program_id(1) * BLOCK + lanes
    offs = row * n + cols
    valid = cols < n
    seed = tl.load(seeds_ptr + row)
    x = tl.load(x_ptr + offs, mask=valid)
    draw = tl.rand(seed, offs)
    keep = draw >= p
    y = tl.where(keep, x / (1 - p), 0.0)
    tl.store(out_ptr + offs, y, mask=valid)


def dropout(x, seeds, p):
    m, n = x.shape
    out = torch.empty_like(x)
    grid = lambda meta: (m, triton.cdiv(n, meta["BLOCK"]))
    dropout_kernel[grid](x, seeds, out, n, p, BLOCK=1024)
    return out
