"""One load and one store serve every temperature."""

import triton
import triton.language as tl


@triton.jit
def fahrenheit_kernel(celsius_ptr, fahrenheit_ptr, BLOCK: tl.constexpr):
    places = tl.arange(0, BLOCK)
    celsius = tl.load(celsius_ptr + places)
    tl.store(fahrenheit_ptr + places, celsius * 9 / 5 + 32)
