"""The store follows the loop, and the load does not."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr, y_ptr, x_row_stride, y_row_stride, rows, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    in_row = columns < width
    x_row = x_ptr + tl.program_id(0) * x_row_stride
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=2):
        values = tl.load(x_row + columns, mask=in_row, other=-float("inf"))
        powers = tl.exp(values - tl.max(values, axis=0))
        tl.store(y_ptr + row * y_row_stride + columns, powers / tl.sum(powers, axis=0), mask=in_row)


def solve(x, y):
    rows, width = x.shape
    programs = min(rows, 4 * torch.cuda.get_device_properties(x.device).multi_processor_count)
    softmax_kernel[(programs,)](x, y, x.stride(0), y.stride(0), rows, width, triton.next_power_of_2(width))
