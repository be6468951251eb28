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
def forward_kernel(
    q_ptr, k_ptr, v_ptr, out_ptr, lse_ptr, length, scale,
    CAUSAL: tl.constexpr, D: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    queries = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    q = load_rows(q_ptr, queries, length, D)
    # Loop over blocks of keys and values. Store the outputs in place of the queries, and lse in place of 0.
    store_rows(out_ptr, queries, q, length, D)
    tl.store(lse_ptr + tl.program_id(1) * length + queries, 0.0, mask=queries < length)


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
        q, k, v = ctx.saved_tensors[:3]
        # Fill these with kernels of your own, which will need out and lse too.
        dq, dk, dv = torch.zeros_like(q), torch.zeros_like(k), torch.zeros_like(v)
        return dq, dk, dv, None, None
