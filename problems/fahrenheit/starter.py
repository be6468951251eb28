import triton
import triton.language as tl


@triton.jit
def fahrenheit_kernel(celsius_ptr, fahrenheit_ptr, BLOCK: tl.constexpr):
    places = tl.arange(0, BLOCK)
    # Load the temperatures at these places, convert them, and store them in place of the zeros.
    tl.store(fahrenheit_ptr + places, 0.0)
