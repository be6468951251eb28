"""The route that the statement asks for."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr, y_ptr, x_row_stride, y_row_stride, rows, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    in_row = columns < width
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=2):
        values = tl.load(x_ptr + row * x_row_stride + columns, mask=in_row, other=-float("inf"))
        powers = tl.exp(values - tl.max(values, axis=0))
        tl.store(y_ptr + row * y_row_stride + columns, powers / tl.sum(powers, axis=0), mask=in_row)


def resident_programs(compiled, warps):
    """How many programs of this kernel the card can run at once."""
    compiled._init_handles()  # fills in n_regs
    card = triton.runtime.driver.active.utils.get_device_properties(0)
    threads = warps * card["warpSize"]
    by_registers = card["max_num_regs"] // (compiled.n_regs * threads)
    by_memory = card["max_shared_mem"] // max(1, compiled.metadata.shared)
    by_threads = torch.cuda.get_device_properties(0).max_threads_per_multi_processor // threads
    return card["multiprocessor_count"] * max(1, min(by_registers, by_memory, by_threads))


def solve(x, y):
    rows, width = x.shape
    block = triton.next_power_of_2(width)
    warps = 8 if block > 2048 else 4
    arguments = (x, y, x.stride(0), y.stride(0), rows, width, block)
    compiled = softmax_kernel.warmup(*arguments, num_warps=warps, grid=(1,))
    softmax_kernel[(min(rows, resident_programs(compiled, warps)),)](*arguments, num_warps=warps)
