"""Right, but written as for a CPU, so it gets a note."""

import triton
import triton.language as tl


@triton.jit
def fahrenheit_kernel(celsius_ptr, fahrenheit_ptr, BLOCK: tl.constexpr):
    for place in range(BLOCK):
        tl.store(fahrenheit_ptr + place, tl.load(celsius_ptr + place) * 1.8 + 32)
