import triton
import triton.language as tl


@triton.jit
def cross_entropy_kernel(logits, targets, losses, stride, V, ignore_index, BLOCK: tl.constexpr):
    i = tl.program_id(0)
    row = logits + i * stride
    m = -float("inf")
    s = 0.0
    for start in range(0, V, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        z = tl.load(row + cols, mask=cols < V, other=-float("inf")).to(tl.float32)
        m_next = tl.maximum(m, tl.max(z, axis=0))
        s = s * tl.exp(m - m_next) + tl.sum(tl.exp(z - m_next), axis=0)
        m = m_next
    lse = tl.log(s)
    t = tl.load(targets + i)
    counted = t != ignore_index
    picked = tl.load(row + t, mask=counted, other=0.0).to(tl.float32)
    value = tl.where(counted, lse - picked, 0.0)
    tl.store(losses + i, value)


def solve(logits, targets, loss, ignore_index):
    M, V = logits.shape
    block = min(4096, triton.next_power_of_2(V))
    cross_entropy_kernel[(M,)](logits, targets, loss, logits.stride(0), V, ignore_index, BLOCK=block)
