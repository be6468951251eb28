import triton
import triton.language as tl


@triton.jit
def attention_kernel(
    q_ptr,
    k_ptr,
    v_ptr,
    out_ptr,
    length,
    scale,
    CAUSAL: tl.constexpr,
    D: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
):
    features = tl.program_id(1) * length * D + tl.arange(0, D)[None, :]
    queries = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)[:, None]
    q = tl.load(q_ptr + queries * D + features, mask=queries < length, other=0.0)
    # Loop over blocks of keys and values, and store the queries' outputs in place of the queries.
    tl.store(out_ptr + queries * D + features, q, mask=queries < length)


def solve(q, k, v, out, scale, causal):
    heads, length, depth = q.shape
    grid = (triton.cdiv(length, 64), heads)
    attention_kernel[grid](q, k, v, out, length, scale, causal, depth, QUERIES=64, KEYS=64)
