"""One pass finds the log of each query's sum, in base 2, and a second weights the values."""

import triton
import triton.language as tl


@triton.jit
def scores_of(q, k_ptr, queries, keys, length, causal, D: tl.constexpr):
    k = tl.load(k_ptr + keys[None, :] * D + tl.arange(0, D)[:, None], mask=keys[None, :] < length, other=0.0)
    last_seen = tl.where(causal, tl.minimum(queries, length - 1), length - 1)
    return tl.where(keys[None, :] <= last_seen, tl.dot(q, k), -float("inf"))


@triton.jit
def attention_kernel(
    q_ptr, k_ptr, v_ptr, out_ptr, length, scale, causal, D: tl.constexpr, BLOCK: tl.constexpr
):
    head = tl.program_id(1) * length * D
    features = head + tl.arange(0, D)[None, :]
    queries = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    q = tl.load(q_ptr + queries * D + features, mask=queries < length, other=0.0)
    q = (q * (scale * 1.4426950408889634)).to(tl.float16)
    log_sum = tl.full((BLOCK, 1), -float("inf"), tl.float32)
    for start in range(0, length, BLOCK):
        scores = scores_of(q, k_ptr + head, queries, start + tl.arange(0, BLOCK), length, causal, D)
        top = tl.maximum(log_sum, tl.max(scores, axis=1, keep_dims=True))
        log_sum = top + tl.log2(
            tl.exp2(log_sum - top) + tl.sum(tl.exp2(scores - top), axis=1, keep_dims=True)
        )
    out = tl.zeros((BLOCK, D), tl.float32)
    for start in range(0, length, BLOCK):
        keys = start + tl.arange(0, BLOCK)
        weights = tl.exp2(scores_of(q, k_ptr + head, queries, keys, length, causal, D) - log_sum)
        v = tl.load(v_ptr + keys[:, None] * D + features, mask=keys[:, None] < length, other=0.0)
        out += tl.dot(weights.to(tl.float16), v)
    tl.store(out_ptr + queries * D + features, out, mask=queries < length)


def solve(q, k, v, out, scale, causal):
    heads, length, depth = q.shape
    attention_kernel[(triton.cdiv(length, 32), heads)](q, k, v, out, length, scale, causal, depth, BLOCK=32)
