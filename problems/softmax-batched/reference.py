import triton
import triton.language as tl


@triton.jit
def softmax_kernel(
    x_ptr, y_ptr, x_strides, y_strides, inners, length, LINES: tl.constexpr, BLOCK: tl.constexpr
):
    outer = tl.program_id(0)
    inner = tl.program_id(1) * LINES + tl.arange(0, LINES)[:, None]
    along = tl.arange(0, BLOCK)[None, :]
    inside = (inner < inners) & (along < length)
    x_tile = x_ptr + outer * x_strides[0] + inner * x_strides[1] + along * x_strides[2]
    y_tile = y_ptr + outer * y_strides[0] + inner * y_strides[1] + along * y_strides[2]
    values = tl.load(x_tile, mask=inside, other=-float("inf"))
    powers = tl.exp(values - tl.max(values, axis=1, keep_dims=True))
    tl.store(y_tile, powers / tl.sum(powers, axis=1, keep_dims=True), mask=inside)


def solve(x, y, dim):
    x, y = x.movedim(dim, 2), y.movedim(dim, 2)
    outers, inners, length = x.shape
    block = triton.next_power_of_2(length)
    # Where a line is strided, its neighbours lie beside it in memory, so a program takes several.
    lines = 1 if x.stride(2) == 1 else min(16, max(1, 8192 // block))
    warps = 8 if lines * block > 2048 else 4
    grid = (outers, triton.cdiv(inners, lines))
    softmax_kernel[grid](x, y, x.stride(), y.stride(), inners, length, lines, block, num_warps=warps)
