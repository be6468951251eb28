import torch
import triton
import triton.language as tl


@triton.jit
def get(ptr, rows, n, D: tl.constexpr):
    at = (tl.program_id(1) * n + rows[:, None]) * D + tl.arange(0, D)[None, :]
    return tl.load(ptr + at, mask=rows[:, None] < n, other=0.0)


@triton.jit
def put(ptr, rows, values, n, D: tl.constexpr):
    at = (tl.program_id(1) * n + rows[:, None]) * D + tl.arange(0, D)[None, :]
    tl.store(ptr + at, values.to(tl.float16), mask=rows[:, None] < n)


@triton.jit
def scores(q, k, i, j, n, scale, CAUSAL: tl.constexpr):
    s = tl.dot(q, tl.trans(k)) * scale
    s = tl.where(j[None, :] < n, s, -float("inf"))
    if CAUSAL:
        s = tl.where(j[None, :] <= i[:, None], s, -float("inf"))
    return s


@triton.jit
def forward_kernel(Q, K, V, O, L, n, scale, CAUSAL: tl.constexpr, D: tl.constexpr, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    q = get(Q, i, n, D)
    top = tl.full((B,), -float("inf"), tl.float32)
    total = tl.zeros((B,), tl.float32)
    acc = tl.zeros((B, D), tl.float32)
    for j0 in range(0, n, B):
        j = j0 + tl.arange(0, B)
        k = get(K, j, n, D)
        v = get(V, j, n, D)
        s = scores(q, k, i, j, n, scale, CAUSAL)
        new_top = tl.maximum(top, tl.max(s, axis=1))
        shrink = tl.exp(top - new_top)
        p = tl.exp(s - new_top[:, None])
        total = total * shrink + tl.sum(p, axis=1)
        acc = acc * shrink[:, None] + tl.dot(p.to(tl.float16), v)
        top = new_top
    put(O, i, acc / total[:, None], n, D)
    lse = top + tl.log(total)
    tl.store(L + tl.program_id(1) * n + i, lse, mask=i < n)


@triton.jit
def dq_kernel(Q, K, V, O, DO, L, Delta, DQ, n, scale, CAUSAL: tl.constexpr, D: tl.constexpr, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    q = get(Q, i, n, D)
    do = get(DO, i, n, D)
    o = get(O, i, n, D)
    delta = tl.sum(do.to(tl.float32) * o.to(tl.float32), axis=1)
    tl.store(Delta + tl.program_id(1) * n + i, delta, mask=i < n)
    lse = tl.load(L + tl.program_id(1) * n + i, mask=i < n, other=0.0)
    dq = tl.zeros((B, D), tl.float32)
    for j0 in range(0, n, B):
        j = j0 + tl.arange(0, B)
        k = get(K, j, n, D)
        v = get(V, j, n, D)
        p = tl.exp(scores(q, k, i, j, n, scale, CAUSAL) - lse[:, None])
        ds = p * (tl.dot(do, tl.trans(v)) - delta[:, None])
        dq += tl.dot(ds.to(tl.float16), k)
    put(DQ, i, dq * scale, n, D)


@triton.jit
def dkv_kernel(Q, K, V, DO, L, Delta, DK, DV, n, scale, CAUSAL: tl.constexpr, D: tl.constexpr, B: tl.constexpr):
    j = tl.program_id(0) * B + tl.arange(0, B)
    k = get(K, j, n, D)
    v = get(V, j, n, D)
    dk = tl.zeros((B, D), tl.float32)
    dv = tl.zeros((B, D), tl.float32)
    first = 0
    if CAUSAL:
        first = tl.program_id(0) * B
    for i0 in range(first, n, B):
        i = i0 + tl.arange(0, B)
        q = get(Q, i, n, D)
        do = get(DO, i, n, D)
        row_lse = tl.load(L + tl.program_id(1) * n + i, mask=i < n, other=0.0)
        row_delta = tl.load(Delta + tl.program_id(1) * n + i, mask=i < n, other=0.0)
        p = tl.exp(scores(q, k, i, j, n, scale, CAUSAL) - row_lse[:, None])
        dv += tl.dot(tl.trans(p.to(tl.float16)), do)
        ds = p * (tl.dot(do, tl.trans(v)) - row_delta[:, None])
        dk += tl.dot(tl.trans(ds.to(tl.float16)), q)
    put(DK, j, dk, n, D)
    put(DV, j, dv, n, D)


class FlashAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx, q, k, v, scale, causal):
        h, n, d = q.shape
        out = torch.empty_like(q)
        lse = torch.empty((h, n), dtype=torch.float32, device=q.device)
        forward_kernel[(triton.cdiv(n, 64), h)](q, k, v, out, lse, n, scale, causal, d, 64)
        ctx.save_for_backward(q, k, v, out, lse)
        ctx.scale = scale
        ctx.causal = causal
        return out

    @staticmethod
    def backward(ctx, dout):
        q, k, v, out, lse = ctx.saved_tensors
        h, n, d = q.shape
        dout = dout.contiguous()
        delta = torch.empty_like(lse)
        dq = torch.empty_like(q)
        dk = torch.empty_like(k)
        dv = torch.empty_like(v)
        grid = (triton.cdiv(n, 64), h)
        dq_kernel[grid](q, k, v, out, dout, lse, delta, dq, n, ctx.scale, ctx.causal, d, 64)
        dkv_kernel[grid](q, k, v, dout, lse, delta, dk, dv, n, ctx.scale, ctx.causal, d, 64)
        return dq, dk, dv, None, None
