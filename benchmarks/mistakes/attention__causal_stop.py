import triton
import triton.language as tl


@triton.jit
def attention_kernel(Q, K, V, O, N, scale, D: tl.constexpr, BQ: tl.constexpr, BK: tl.constexpr, CAUSAL: tl.constexpr = False):
    head = tl.program_id(1) * N * D
    qi = tl.program_id(0) * BQ + tl.arange(0, BQ)
    d = tl.arange(0, D)
    q = tl.load(Q + head + qi[:, None] * D + d[None, :], mask=qi[:, None] < N, other=0.0)
    m_i = tl.full((BQ,), -float("inf"), tl.float32)
    l_i = tl.zeros((BQ,), tl.float32)
    acc = tl.zeros((BQ, D), tl.float32)
    stop = N
    if CAUSAL:
        stop = tl.minimum(N, (tl.program_id(0) + 1) * BK)
    for start in range(0, stop, BK):
        kj = start + tl.arange(0, BK)
        k = tl.load(K + head + kj[:, None] * D + d[None, :], mask=kj[:, None] < N, other=0.0)
        v = tl.load(V + head + kj[:, None] * D + d[None, :], mask=kj[:, None] < N, other=0.0)
        s = tl.dot(q, tl.trans(k)) * scale
        s = tl.where(kj[None, :] < N, s, -float("inf"))
        if CAUSAL:
            s = tl.where(kj[None, :] <= qi[:, None], s, -float("inf"))
        m_new = tl.maximum(m_i, tl.max(s, axis=1))
        alpha = tl.exp(m_i - m_new)
        p = tl.exp(s - m_new[:, None])
        l_i = l_i * alpha + tl.sum(p, axis=1)
        acc = acc * alpha[:, None]
        acc += tl.dot(p.to(tl.float16), v)
        m_i = m_new
    result = acc / l_i[:, None]
    tl.store(O + head + qi[:, None] * D + d[None, :], result.to(tl.float16), mask=qi[:, None] < N)


def solve(q, k, v, out, scale, causal):
    H, N, D = q.shape
    grid = (triton.cdiv(N, 128), H)
    attention_kernel[grid](q, k, v, out, N, scale, D=D, BQ=128, BK=64, CAUSAL=causal)
