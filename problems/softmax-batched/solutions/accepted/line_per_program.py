"""The route that the statement asks for."""

import triton
import triton.language as tl


@triton.jit
def softmax_kernel(
    x_ptr, y_ptr, x_outer, x_inner, x_along, y_outer, y_inner, y_along, length, BLOCK: tl.constexpr
):
    outer, inner = tl.program_id(0), tl.program_id(1)
    along = tl.arange(0, BLOCK)
    x_line = x_ptr + outer * x_outer + inner * x_inner + along * x_along
    y_line = y_ptr + outer * y_outer + inner * y_inner + along * y_along
    values = tl.load(x_line, mask=along < length, other=-float("inf"))
    powers = tl.exp(values - tl.max(values, axis=0))
    tl.store(y_line, powers / tl.sum(powers, axis=0), mask=along < length)


def solve(x, y, dim):
    x, y = x.movedim(dim, 2), y.movedim(dim, 2)
    outers, inners, length = x.shape
    softmax_kernel[(outers, inners)](x, y, *x.stride(), *y.stride(), length, triton.next_power_of_2(length))
