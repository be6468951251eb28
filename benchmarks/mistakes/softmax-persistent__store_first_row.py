import torch
import triton
import triton.language as tl


@triton.jit
def stable_softmax(v):
    top = tl.max(v, axis=0)
    e = tl.exp(v - top)
    return e / tl.sum(e, axis=0)


@triton.jit
def softmax_kernel(x_ptr, y_ptr, n_rows, n_cols, BLOCK: tl.constexpr):
    first = tl.program_id(0)
    step = tl.num_programs(0)
    cols = tl.arange(0, BLOCK)
    valid = cols < n_cols
    for r in tl.range(first, n_rows, step):
        v = tl.load(x_ptr + r * n_cols + cols, mask=valid, other=-float("inf"))
        p = stable_softmax(v)
        tl.store(y_ptr + first * n_cols + cols, p, mask=valid)


def solve(x, y):
    n_rows, n_cols = x.shape
    sms = torch.cuda.get_device_properties(x.device).multi_processor_count
    programs = min(n_rows, sms * 4)
    block = triton.next_power_of_2(n_cols)
    softmax_kernel[(programs,)](x, y, n_rows, n_cols, BLOCK=block)
