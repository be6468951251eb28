import torch
import triton
import triton.language as tl


@triton.jit
def forward_kernel(x_ptr, w_ptr, y_ptr, r_ptr, n, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    j = tl.arange(0, BLOCK)
    keep = j < n
    x = tl.load(x_ptr + row * n + j, mask=keep, other=0.0).to(tl.float32)
    w = tl.load(w_ptr + j, mask=keep, other=0.0)
    mean_square = tl.sum(x * x, axis=0) / BLOCK
    r = tl.rsqrt(mean_square + eps)
    tl.store(r_ptr + row, r)
    tl.store(y_ptr + row * n + j, x * r * w, mask=keep)


@triton.jit
def backward_kernel(x_ptr, w_ptr, r_ptr, dy_ptr, dx_ptr, dw_ptr, dy_row, dy_col, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    j = tl.arange(0, BLOCK)
    keep = j < n
    x = tl.load(x_ptr + row * n + j, mask=keep, other=0.0).to(tl.float32)
    dy = tl.load(dy_ptr + row * dy_row + j * dy_col, mask=keep, other=0.0).to(tl.float32)
    w = tl.load(w_ptr + j, mask=keep, other=0.0)
    r = tl.load(r_ptr + row)
    u = x * r
    g = dy * w
    projection = tl.sum(g * u, axis=0) / n
    dx = r * (g - u * projection)
    tl.store(dx_ptr + row * n + j, dx, mask=keep)
    tl.atomic_add(dw_ptr + j, dy * u, mask=keep)


class RMSFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, eps):
        m, n = x.shape
        y = torch.empty_like(x)
        r = torch.empty(m, dtype=torch.float32, device=x.device)
        forward_kernel[(m,)](x, weight, y, r, n, eps, BLOCK=triton.next_power_of_2(n))
        ctx.save_for_backward(x, weight, r)
        return y

    @staticmethod
    def backward(ctx, dy):
        x, weight, r = ctx.saved_tensors
        m, n = x.shape
        dx = torch.empty_like(x)
        dw = torch.zeros_like(weight)
        block = triton.next_power_of_2(n)
        backward_kernel[(m,)](x, weight, r, dy, dx, dw, dy.stride(0), dy.stride(1), n, BLOCK=block)
        return dx, dw, None


class RMSNorm(torch.nn.Module):
    def __init__(self, width, eps=1e-5):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(width))
        self.eps = eps

    def forward(self, x):
        flat = x.view(-1, x.shape[-1])
        return RMSFunction.apply(flat, self.weight, self.eps).view(x.shape)
