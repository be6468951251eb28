import triton
import triton.language as tl


@triton.jit
def layer_norm_kernel(X, W, B, Y, Mean, Rstd, N, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    mask = cols < N
    x = tl.load(X + row * N + cols, mask=mask, other=0.0)
    mu = tl.sum(x, axis=0) / N
    centred = tl.where(mask, x - mu, 0.0)
    var = tl.sum(x * x, axis=0) / N - mu * mu
    r = 1.0 / tl.sqrt(var + eps)
    tl.store(Mean + row, mu)
    tl.store(Rstd + row, r)
    w = tl.load(W + cols, mask=mask)
    b = tl.load(B + cols, mask=mask)
    y = centred * r * w + b
    tl.store(Y + row * N + cols, y, mask=mask)


def solve(x, weight, bias, y, mean, rstd, eps):
    M, N = x.shape
    block = triton.next_power_of_2(N)
    layer_norm_kernel[(M,)](x, weight, bias, y, mean, rstd, N, eps, BLOCK=block)
