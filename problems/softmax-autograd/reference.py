import torch
import triton
import triton.language as tl


@triton.jit
def forward_kernel(x_ptr, y_ptr, width, temperature, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    in_row = columns < width
    x = tl.load(x_ptr + row * width + columns, mask=in_row, other=-float("inf"))
    powers = tl.exp((x - tl.max(x, axis=0)) / temperature)
    tl.store(y_ptr + row * width + columns, powers / tl.sum(powers, axis=0), mask=in_row)


@triton.jit
def backward_kernel(y_ptr, dy_ptr, dx_ptr, dy_row, dy_column, width, temperature, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    in_row = columns < width
    y = tl.load(y_ptr + row * width + columns, mask=in_row, other=0.0)
    dy = tl.load(dy_ptr + row * dy_row + columns * dy_column, mask=in_row, other=0.0)
    dx = y * (dy - tl.sum(y * dy, axis=0)) / temperature
    tl.store(dx_ptr + row * width + columns, dx, mask=in_row)


def settings(width):
    block = triton.next_power_of_2(width)
    return {"BLOCK": block, "num_warps": min(16, max(4, block // 512))}


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, temperature):
        rows, width = x.shape
        y = torch.empty_like(x)
        forward_kernel[(rows,)](x, y, width, temperature, **settings(width))
        ctx.save_for_backward(y)
        ctx.temperature = temperature
        return y

    @staticmethod
    def backward(ctx, dy):
        (y,) = ctx.saved_tensors
        rows, width = y.shape
        dx = torch.empty_like(y)
        backward_kernel[(rows,)](y, dy, dx, *dy.stride(), width, ctx.temperature, **settings(width))
        return dx, None
