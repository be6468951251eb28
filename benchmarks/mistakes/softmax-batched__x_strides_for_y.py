import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr, y_ptr, inner, length, xs0, xs1, xs2, ys0, ys1, ys2, BLOCK: tl.constexpr):
    line = tl.program_id(0)
    i = line // inner
    j = line % inner
    k = tl.arange(0, BLOCK)
    live = k < length
    x_at = i * xs0 + j * xs1 + k * xs2
    y_at = i * xs0 + j * xs1 + k * xs2
    v = tl.load(x_ptr + x_at, mask=live, other=-float("inf"))
    e = tl.exp(v - tl.max(v, axis=0))
    tl.store(y_ptr + y_at, e / tl.sum(e, axis=0), mask=live)


def solve(x, y, dim):
    xv = x.movedim(dim, 2)
    yv = y.movedim(dim, 2)
    outer, inner, length = xv.shape
    block = triton.next_power_of_2(length)
    softmax_kernel[(outer * inner,)](xv, yv, inner, length, *xv.stride(), *yv.stride(), BLOCK=block)
