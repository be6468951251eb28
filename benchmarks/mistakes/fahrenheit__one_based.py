import triton
import triton.language as tl


@triton.jit
def fahrenheit_kernel(celsius_ptr, fahrenheit_ptr, BLOCK: tl.constexpr):
    idx = tl.arange(0, BLOCK) + 1
    c = tl.load(celsius_ptr + idx)
    scaled = c * 1.8
    f = scaled + 32.0
    tl.store(fahrenheit_ptr + idx, f)
