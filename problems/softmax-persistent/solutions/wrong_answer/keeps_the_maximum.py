"""A high row's maximum makes every exponential of a later, low row vanish."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr, y_ptr, x_row_stride, y_row_stride, rows, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    in_row = columns < width
    top = -float("inf")
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=2):
        values = tl.load(x_ptr + row * x_row_stride + columns, mask=in_row, other=-float("inf"))
        top = tl.maximum(top, tl.max(values, axis=0))
        powers = tl.exp(values - top)
        tl.store(y_ptr + row * y_row_stride + columns, powers / tl.sum(powers, axis=0), mask=in_row)


def solve(x, y):
    rows, width = x.shape
    programs = min(rows, 4 * torch.cuda.get_device_properties(x.device).multi_processor_count)
    softmax_kernel[(programs,)](x, y, x.stride(0), y.stride(0), rows, width, triton.next_power_of_2(width))
