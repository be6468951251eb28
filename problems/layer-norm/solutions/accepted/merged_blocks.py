"""One pass merges each block's mean and squared deviations into the row's, and a second writes."""

import triton
import triton.language as tl


@triton.jit
def layer_norm_kernel(
    x_ptr, weight_ptr, bias_ptr, y_ptr, mean_ptr, rstd_ptr, row_stride, width, eps, BLOCK: tl.constexpr
):
    row = tl.program_id(0)
    mean = 0.0
    squares = 0.0
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + row * row_stride + columns, mask=columns < width, other=0.0)
        count = tl.minimum(BLOCK, width - start)
        own_mean = tl.sum(x, axis=0) / count
        centred = tl.where(columns < width, x - own_mean, 0.0)
        gap, share = own_mean - mean, count / (start + count)
        squares += tl.sum(centred * centred, axis=0) + gap * gap * start * share
        mean += gap * share
    rstd = tl.rsqrt(squares / width + eps)
    tl.store(mean_ptr + row, mean)
    tl.store(rstd_ptr + row, rstd)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        in_row = columns < width
        x = tl.load(x_ptr + row * row_stride + columns, mask=in_row)
        weight = tl.load(weight_ptr + columns, mask=in_row)
        bias = tl.load(bias_ptr + columns, mask=in_row)
        tl.store(y_ptr + row * row_stride + columns, (x - mean) * rstd * weight + bias, mask=in_row)


def solve(x, weight, bias, y, mean, rstd, eps):
    rows, width = x.shape
    layer_norm_kernel[(rows,)](x, weight, bias, y, mean, rstd, x.stride(0), width, eps, BLOCK=256)
