"""The route that the statement asks for."""

import triton
import triton.language as tl


@triton.jit
def layer_norm_kernel(
    x_ptr, weight_ptr, bias_ptr, y_ptr, mean_ptr, rstd_ptr, row_stride, width, eps, BLOCK: tl.constexpr
):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    in_row = columns < width
    x = tl.load(x_ptr + row * row_stride + columns, mask=in_row, other=0.0)
    mean = tl.sum(x, axis=0) / width
    centred = tl.where(in_row, x - mean, 0.0)
    variance = tl.sum(centred * centred, axis=0) / width
    rstd = 1 / tl.sqrt(variance + eps)
    weight = tl.load(weight_ptr + columns, mask=in_row)
    bias = tl.load(bias_ptr + columns, mask=in_row)
    tl.store(y_ptr + row * row_stride + columns, centred * rstd * weight + bias, mask=in_row)
    tl.store(mean_ptr + row, mean)
    tl.store(rstd_ptr + row, rstd)


def solve(x, weight, bias, y, mean, rstd, eps):
    rows, width = x.shape
    block = triton.next_power_of_2(width)
    warps = min(16, max(4, block // 512))
    layer_norm_kernel[(rows,)](
        x, weight, bias, y, mean, rstd, x.stride(0), width, eps, block, num_warps=warps
    )
