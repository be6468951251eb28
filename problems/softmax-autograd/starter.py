import torch
import triton
import triton.language as tl


@triton.jit
def forward_kernel(x_ptr, y_ptr, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * width + columns, mask=columns < width)
    # Store the softmax of x / temperature in place of x.
    tl.store(y_ptr + row * width + columns, x, mask=columns < width)


@triton.jit
def backward_kernel(dx_ptr, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    # Take what the gradient needs as arguments, and store it in place of the zeros.
    tl.store(dx_ptr + row * width + columns, 0.0, mask=columns < width)


class Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, temperature):
        rows, width = x.shape
        y = torch.empty_like(x)
        forward_kernel[(rows,)](x, y, width, BLOCK=triton.next_power_of_2(width))
        # Keep in ctx what the backward will need.
        return y

    @staticmethod
    def backward(ctx, dy):
        rows, width = dy.shape
        dx = dy.new_empty(rows, width)
        backward_kernel[(rows,)](dx, width, BLOCK=triton.next_power_of_2(width))
        return dx, None
