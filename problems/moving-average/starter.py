import triton
import triton.language as tl


@triton.jit
def average_kernel(x_ptr, out_ptr, length, BLOCK: tl.constexpr):
    # Every program has the same places here. Give each its own.
    places = tl.arange(0, BLOCK)
    # Only the first lane is on. Turn on every lane that has a window.
    inside = places < 1
    first = tl.load(x_ptr + places, mask=inside)
    # Load the other two values of each window, and store the mean of the three.
    tl.store(out_ptr + places, first, mask=inside)
