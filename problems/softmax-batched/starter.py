import triton
import triton.language as tl


@triton.jit
def softmax_kernel(x_ptr, y_ptr, length, BLOCK: tl.constexpr):
    along = tl.arange(0, BLOCK)
    # These places suit only dim=2 of a contiguous tensor. Work them out from each tensor's strides.
    places = tl.program_id(0) * length + along
    values = tl.load(x_ptr + places, mask=along < length)
    # Store the line's softmax in place of the values themselves.
    tl.store(y_ptr + places, values, mask=along < length)


def solve(x, y, dim):
    length = x.shape[dim]
    softmax_kernel[(x.numel() // length,)](x, y, length, BLOCK=triton.next_power_of_2(length))
