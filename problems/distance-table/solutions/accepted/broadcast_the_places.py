"""The places are a column and a row from the start, and so is all that is made from them."""

import triton
import triton.language as tl


@triton.jit
def distance_kernel(
    home_x_ptr, home_y_ptr, shop_x_ptr, shop_y_ptr, out_ptr, M, N, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    homes = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    shops = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    dx = tl.load(home_x_ptr + homes, mask=homes < M) - tl.load(shop_x_ptr + shops, mask=shops < N)
    dy = tl.load(home_y_ptr + homes, mask=homes < M) - tl.load(shop_y_ptr + shops, mask=shops < N)
    tl.store(out_ptr + homes * N + shops, tl.sqrt(dx * dx + dy * dy), mask=(homes < M) & (shops < N))
