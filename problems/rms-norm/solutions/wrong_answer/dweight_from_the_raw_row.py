"""The weight multiplies x * r, not x."""

import torch
import triton
import triton.language as tl


@triton.jit
def forward_kernel(x_ptr, weight_ptr, y_ptr, r_ptr, width, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    in_row = columns < width
    x = tl.load(x_ptr + row * width + columns, mask=in_row, other=0.0).to(tl.float32)
    weight = tl.load(weight_ptr + columns, mask=in_row)
    r = tl.rsqrt(tl.sum(x * x, axis=0) / width + eps)
    tl.store(y_ptr + row * width + columns, x * r * weight, mask=in_row)
    tl.store(r_ptr + row, r)


@triton.jit
def backward_kernel(x_ptr, weight_ptr, r_ptr, dy_ptr, dx_ptr, parts_ptr, rows, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    in_row = columns < width
    weight = tl.load(weight_ptr + columns, mask=in_row, other=0.0)
    part = tl.zeros((BLOCK,), tl.float32)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        x = tl.load(x_ptr + row * width + columns, mask=in_row, other=0.0).to(tl.float32)
        dy = tl.load(dy_ptr + row * width + columns, mask=in_row, other=0.0).to(tl.float32)
        r = tl.load(r_ptr + row)
        unit, g = x * r, dy * weight
        dx = r * (g - unit * (tl.sum(g * unit, axis=0) / width))
        tl.store(dx_ptr + row * width + columns, dx, mask=in_row)
        part += dy * x
    tl.store(parts_ptr + tl.program_id(0) * width + columns, part, mask=in_row)


def settings(width):
    block = triton.next_power_of_2(width)
    return {"BLOCK": block, "num_warps": max(4, block // 256)}


class Normalise(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, eps):
        rows, width = x.shape
        y, r = torch.empty_like(x), x.new_empty(rows, dtype=torch.float32)
        forward_kernel[(rows,)](x, weight, y, r, width, eps, **settings(width))
        ctx.save_for_backward(x, weight, r)
        return y

    @staticmethod
    def backward(ctx, dy):
        x, weight, r = ctx.saved_tensors
        rows, width = x.shape
        programs = min(rows, 512)
        dx, parts = torch.empty_like(x), r.new_empty(programs, width)
        backward_kernel[(programs,)](x, weight, r, dy.contiguous(), dx, parts, rows, width, **settings(width))
        return dx, parts.sum(dim=0), None


class RMSNorm(torch.nn.Module):
    def __init__(self, width, eps=1e-5):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(width))
        self.eps = eps

    def forward(self, x):
        return Normalise.apply(x.view(-1, x.shape[-1]), self.weight, self.eps).view(x.shape)
