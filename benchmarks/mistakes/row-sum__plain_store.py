import triton
import triton.language as tl


@triton.jit
def row_sum_kernel(src, dst, stride, n_cols, CHUNK: tl.constexpr):
    r = tl.program_id(0)
    cols = tl.program_id(1) * CHUNK + tl.arange(0, CHUNK)
    vals = tl.load(src + r * stride + cols, mask=cols < n_cols, other=0.0)
    part = tl.sum(vals, axis=0)
    tl.store(dst + r, part)


def solve(x, out):
    n_rows, n_cols = x.shape
    chunk = min(2048, triton.next_power_of_2(n_cols))
    out.zero_()
    grid = (n_rows, triton.cdiv(n_cols, chunk))
    row_sum_kernel[grid](x, out, x.stride(0), n_cols, CHUNK=chunk)
