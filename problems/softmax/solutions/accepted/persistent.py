"""As many programs as the card can hold at once, each looping over rows."""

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


def run(M=64, N=300):
    x = torch.randn(M, N, device="cuda")
    y = torch.empty_like(x)
    arguments = (x, y, x.stride(0), y.stride(0), M, N, triton.next_power_of_2(N))
    compiled = softmax_kernel.warmup(*arguments, num_warps=8, grid=(1,))
    compiled._init_handles()
    card = triton.runtime.driver.active.utils.get_device_properties(x.device.index)
    by_registers = card["max_num_regs"] // (compiled.n_regs * card["warpSize"] * 8)
    by_memory = card["max_shared_mem"] // max(1, compiled.metadata.shared)
    programs = min(M, card["multiprocessor_count"] * min(by_registers, by_memory))
    compiled[(programs, 1, 1)](*arguments)
    return torch.allclose(y, torch.softmax(x, dim=1))
