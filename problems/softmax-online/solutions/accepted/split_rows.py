"""A program for each block: one launch sums the blocks up, and a second merges those and writes."""

import triton
import triton.language as tl


@triton.jit
def summary_kernel(x_ptr, tops_ptr, totals_ptr, row_stride, width, BLOCK: tl.constexpr):
    row, block = tl.program_id(0), tl.program_id(1)
    columns = block * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x_ptr + row * row_stride + columns, mask=columns < width, other=-float("inf"))
    top = tl.max(values, axis=0)
    place = row * tl.num_programs(1) + block
    tl.store(tops_ptr + place, top)
    tl.store(totals_ptr + place, tl.sum(tl.exp(values - top), axis=0))


@triton.jit
def softmax_kernel(
    x_ptr, y_ptr, tops_ptr, totals_ptr, row_stride, width, BLOCK: tl.constexpr, MOST: tl.constexpr
):
    row, blocks = tl.program_id(0), tl.num_programs(1)
    each = tl.arange(0, MOST)
    tops = tl.load(tops_ptr + row * blocks + each, mask=each < blocks, other=-float("inf"))
    totals = tl.load(totals_ptr + row * blocks + each, mask=each < blocks, other=0.0)
    top = tl.max(tops, axis=0)
    total = tl.sum(totals * tl.exp(tops - top), axis=0)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x_ptr + row * row_stride + columns, mask=columns < width)
    tl.store(y_ptr + row * row_stride + columns, tl.exp(values - top) / total, mask=columns < width)


def solve(x, y):
    rows, width = x.shape
    blocks = triton.cdiv(width, 1024)
    tops, totals = x.new_empty(rows, blocks), x.new_empty(rows, blocks)
    summary_kernel[(rows, blocks)](x, tops, totals, x.stride(0), width, 1024)
    softmax_kernel[(rows, blocks)](
        x, y, tops, totals, x.stride(0), width, 1024, triton.next_power_of_2(blocks)
    )
