"""The load has one address, and its value is spread over the block."""

import triton
import triton.language as tl


@triton.jit
def fahrenheit_kernel(celsius_ptr, fahrenheit_ptr, BLOCK: tl.constexpr):
    places = tl.arange(0, BLOCK)
    celsius = tl.load(celsius_ptr)
    tl.store(fahrenheit_ptr + places, celsius * 1.8 + 32)
