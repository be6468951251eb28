import triton
import triton.language as tl


@triton.jit
def row_block(base, M, N, BLOCK: tl.constexpr):
    return tl.make_block_ptr(
        base,
        shape=(M, N),
        strides=(N, 1),
        offsets=(tl.program_id(0), 0),
        block_shape=(1, BLOCK),
        order=(1, 0),
    )


@triton.jit
def softmax_backward_kernel(Y, DY, DX, M, N, BLOCK: tl.constexpr):
    y_block = row_block(Y, M, N, BLOCK)
    dy_block = row_block(DY, M, N, BLOCK)
    dx_block = row_block(DX, M, N, BLOCK)
    probs = tl.load(y_block, boundary_check=(1,), padding_option="zero")
    grads = tl.load(dy_block, boundary_check=(1,), padding_option="zero")
    inner = tl.sum(grads, axis=1)
    result = probs * (grads - inner[:, None])
    tl.store(dx_block, result, boundary_check=(1,))


def solve(y, dy, dx):
    M, N = y.shape
    block = triton.next_power_of_2(N)
    softmax_backward_kernel[(M,)](y, dy, dx, M, N, BLOCK=block, num_warps=8)
