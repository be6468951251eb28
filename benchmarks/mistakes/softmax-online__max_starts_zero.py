import triton
import triton.language as tl


@triton.jit
def softmax_kernel(X, Y, N, STEP: tl.constexpr):
    base = tl.program_id(0) * N
    lanes = tl.arange(0, STEP)
    best = 0.0
    total = 0.0
    for lo in range(0, N, STEP):
        at = lo + lanes
        chunk = tl.load(X + base + at, mask=at < N, other=-float("inf"))
        new_best = tl.maximum(best, tl.max(chunk, axis=0))
        total = total * tl.exp(best - new_best)
        total += tl.sum(tl.exp(chunk - new_best), axis=0)
        best = new_best
    for b in range(tl.cdiv(N, STEP)):
        at = b * STEP + lanes
        chunk = tl.load(X + base + at, mask=at < N, other=0.0)
        p = tl.exp(chunk - best) / total
        tl.store(Y + base + at, p, mask=at < N)


def solve(x, y):
    M, N = x.shape
    softmax_kernel[(M,)](x, y, N, STEP=4096, num_warps=8)
