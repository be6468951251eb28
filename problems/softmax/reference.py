import triton
import triton.language as tl


@triton.jit
def one_row(x_row, y_row, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    in_row = columns < width
    values = tl.load(x_row + columns, mask=in_row, other=-float("inf"))
    powers = tl.exp(values - tl.max(values, axis=0))
    tl.store(y_row + columns, powers / tl.sum(powers, axis=0), mask=in_row)


@triton.jit
def softmax_kernel(x_ptr, y_ptr, x_row_stride, y_row_stride, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    one_row(x_ptr + row * x_row_stride, y_ptr + row * y_row_stride, width, BLOCK)


@triton.jit
def persistent_kernel(
    x_ptr, y_ptr, x_row_stride, y_row_stride, rows, width, BLOCK: tl.constexpr, STAGES: tl.constexpr
):
    for row in tl.range(tl.program_id(0), rows, tl.num_programs(0), num_stages=STAGES):
        one_row(x_ptr + row * x_row_stride, y_ptr + row * y_row_stride, width, BLOCK)


def _block_and_warps(width):
    block = triton.next_power_of_2(width)
    return block, min(16, max(4, block // 512))


def solve(x, y):
    rows, width = x.shape
    block, warps = _block_and_warps(width)
    softmax_kernel[(rows,)](x, y, x.stride(0), y.stride(0), width, BLOCK=block, num_warps=warps)


def solve_persistent(x, y):
    """As many programs as the card holds at once, each looping over rows."""
    rows, width = x.shape
    block, warps = _block_and_warps(width)
    card = triton.runtime.driver.active.utils.get_device_properties(0)
    stages = 2 if 4 * block < card["max_shared_mem"] else 1  # a second stage holds a row in shared memory
    arguments = (x, y, x.stride(0), y.stride(0), rows, width, block, stages)
    compiled = persistent_kernel.warmup(*arguments, num_warps=warps, grid=(1,))
    threads = warps * card["warpSize"]
    by_registers = card["max_num_regs"] // (compiled.n_regs * threads)
    by_memory = card["max_shared_mem"] // max(1, compiled.metadata.shared)
    resident = card["multiprocessor_count"] * min(by_registers, by_memory, 2048 // threads)
    compiled[min(rows, resident), 1, 1](*arguments)
