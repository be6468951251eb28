import torch
import triton
import triton.language as tl


@triton.jit
def forward_kernel(x_ptr, y_ptr, n, temp, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    offs = tl.program_id(0) * n + c
    x = tl.load(x_ptr + offs, mask=c < n, other=float("-inf"))
    z = x / temp
    peak = tl.max(z, axis=0)
    e = tl.exp(z - peak)
    tl.store(y_ptr + offs, e / tl.sum(e, axis=0), mask=c < n)


@triton.jit
def backward_kernel(y_ptr, dy_ptr, dx_ptr, n, temp, BLOCK: tl.constexpr):
    c = tl.arange(0, BLOCK)
    offs = tl.program_id(0) * n + c
    y = tl.load(y_ptr + offs, mask=c < n, other=0.0)
    dy = tl.load(dy_ptr + offs, mask=c < n, other=0.0)
    dot = tl.sum(y * dy, axis=0)
    dx = y * (dy - dot) / temp
    tl.store(dx_ptr + offs, dx, mask=c < n)


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, temperature):
        m, n = x.shape
        y = torch.empty_like(x)
        forward_kernel[(m,)](x, y, n, temperature, BLOCK=triton.next_power_of_2(n))
        ctx.save_for_backward(y)
        ctx.temperature = temperature
        return y

    @staticmethod
    def backward(ctx, dy):
        (y,) = ctx.saved_tensors
        m, n = y.shape
        dx = torch.empty_like(y)
        backward_kernel[(m,)](y, dy, dx, n, ctx.temperature, BLOCK=triton.next_power_of_2(n))
        return dx, None
