import triton
import triton.language as tl


@triton.jit
def average_kernel(x_ptr, out_ptr, length, BLOCK: tl.constexpr):
    pid = tl.program_id(0)
    i = pid + tl.arange(0, BLOCK)
    ok = i < length - 2
    left = tl.load(x_ptr + i, mask=ok)
    middle = tl.load(x_ptr + i + 1, mask=ok)
    right = tl.load(x_ptr + i + 2, mask=ok)
    avg = (left + middle + right) / 3
    tl.store(out_ptr + i, avg, mask=ok)
