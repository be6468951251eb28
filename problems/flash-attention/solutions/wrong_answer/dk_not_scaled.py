"""Only dq gets the scores' factor."""

import torch
import triton
import triton.language as tl


@triton.jit
def load_rows(ptr, rows, length, D: tl.constexpr):
    """Some rows of this program's head."""
    places = (tl.program_id(1) * length + rows[:, None]) * D + tl.arange(0, D)[None, :]
    return tl.load(ptr + places, mask=rows[:, None] < length, other=0.0)


@triton.jit
def store_rows(ptr, rows, values, length, D: tl.constexpr):
    places = (tl.program_id(1) * length + rows[:, None]) * D + tl.arange(0, D)[None, :]
    tl.store(ptr + places, values, mask=rows[:, None] < length)


@triton.jit
def hide(scores, queries, keys, length, CAUSAL: tl.constexpr):
    is_seen = keys < length
    if CAUSAL:
        is_seen = is_seen & (keys <= queries)
    return tl.where(is_seen, scores, -float("inf"))


@triton.jit
def forward_kernel(
    q_ptr, k_ptr, v_ptr, out_ptr, lse_ptr, length, scale,
    CAUSAL: tl.constexpr, D: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    queries = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    q = load_rows(q_ptr, queries, length, D)
    top = tl.full((BLOCK,), -float("inf"), tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    out = tl.zeros((BLOCK, D), tl.float32)
    end = (tl.program_id(0) + 1) * BLOCK if CAUSAL else length
    for start in range(0, end, BLOCK):
        keys = start + tl.arange(0, BLOCK)
        k, v = load_rows(k_ptr, keys, length, D), load_rows(v_ptr, keys, length, D)
        scores = hide(tl.dot(q, tl.trans(k)) * scale, queries[:, None], keys[None, :], length, CAUSAL)
        new_top = tl.maximum(top, tl.max(scores, axis=1))
        powers = tl.exp(scores - new_top[:, None])
        shrink = tl.exp(top - new_top)
        total = total * shrink + tl.sum(powers, axis=1)
        out = tl.dot(powers.to(tl.float16), v, out * shrink[:, None])
        top = new_top
    store_rows(out_ptr, queries, out / total[:, None], length, D)
    tl.store(lse_ptr + tl.program_id(1) * length + queries, top + tl.log(total), mask=queries < length)


@triton.jit
def dq_kernel(
    q_ptr, k_ptr, v_ptr, out_ptr, dout_ptr, lse_ptr, delta_ptr, dq_ptr, length, scale,
    CAUSAL: tl.constexpr, D: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    queries = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    q, dout = load_rows(q_ptr, queries, length, D), load_rows(dout_ptr, queries, length, D)
    lse = tl.load(lse_ptr + tl.program_id(1) * length + queries, mask=queries < length, other=0.0)
    delta = tl.sum(dout.to(tl.float32) * load_rows(out_ptr, queries, length, D), axis=1)
    tl.store(delta_ptr + tl.program_id(1) * length + queries, delta, mask=queries < length)
    dq = tl.zeros((BLOCK, D), tl.float32)
    end = (tl.program_id(0) + 1) * BLOCK if CAUSAL else length
    for start in range(0, end, BLOCK):
        keys = start + tl.arange(0, BLOCK)
        k, v = load_rows(k_ptr, keys, length, D), load_rows(v_ptr, keys, length, D)
        scores = hide(tl.dot(q, tl.trans(k)) * scale, queries[:, None], keys[None, :], length, CAUSAL)
        p = tl.exp(scores - lse[:, None])
        ds = p * (tl.dot(dout, tl.trans(v)) - delta[:, None])
        dq = tl.dot(ds.to(tl.float16), k, dq)
    store_rows(dq_ptr, queries, dq * scale, length, D)


@triton.jit
def dk_dv_kernel(
    q_ptr, k_ptr, v_ptr, dout_ptr, lse_ptr, delta_ptr, dk_ptr, dv_ptr, length, scale,
    CAUSAL: tl.constexpr, D: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    keys = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    k, v = load_rows(k_ptr, keys, length, D), load_rows(v_ptr, keys, length, D)
    dk = tl.zeros((BLOCK, D), tl.float32)
    dv = tl.zeros((BLOCK, D), tl.float32)
    first = tl.program_id(0) * BLOCK if CAUSAL else 0
    for start in range(first, length, BLOCK):
        queries = start + tl.arange(0, BLOCK)
        q, dout = load_rows(q_ptr, queries, length, D), load_rows(dout_ptr, queries, length, D)
        lse = tl.load(lse_ptr + tl.program_id(1) * length + queries, mask=queries < length, other=0.0)
        delta = tl.load(delta_ptr + tl.program_id(1) * length + queries, mask=queries < length, other=0.0)
        # These tiles have a row for each key.
        scores = hide(tl.dot(k, tl.trans(q)) * scale, queries[None, :], keys[:, None], length, CAUSAL)
        p = tl.exp(scores - lse[None, :])
        ds = p * (tl.dot(v, tl.trans(dout)) - delta[None, :])
        dv = tl.dot(p.to(tl.float16), dout, dv)
        dk = tl.dot(ds.to(tl.float16), q, dk)
    store_rows(dk_ptr, keys, dk, length, D)
    store_rows(dv_ptr, keys, dv, length, D)


class FlashAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx, q, k, v, scale, causal):
        heads, length, depth = q.shape
        out, lse = torch.empty_like(q), q.new_empty(heads, length, dtype=torch.float32)
        grid = (triton.cdiv(length, 64), heads)
        forward_kernel[grid](q, k, v, out, lse, length, scale, causal, depth, BLOCK=64)
        ctx.save_for_backward(q, k, v, out, lse)
        ctx.scale, ctx.causal = scale, causal
        return out

    @staticmethod
    def backward(ctx, dout):
        q, k, v, out, lse = ctx.saved_tensors
        heads, length, depth = q.shape
        dout, delta = dout.contiguous(), torch.empty_like(lse)
        dq, dk, dv = torch.empty_like(q), torch.empty_like(k), torch.empty_like(v)
        grid, shared = (triton.cdiv(length, 64), heads), (length, ctx.scale, ctx.causal, depth)
        dq_kernel[grid](q, k, v, out, dout, lse, delta, dq, *shared, BLOCK=64)
        dk_dv_kernel[grid](q, k, v, dout, lse, delta, dk, dv, *shared, BLOCK=64)
        return dq, dk, dv, None, None
