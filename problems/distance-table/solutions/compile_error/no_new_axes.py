"""A block of 16 cannot be paired, lane by lane, with one of 64."""

import triton
import triton.language as tl


@triton.jit
def distance_kernel(
    home_x_ptr, home_y_ptr, shop_x_ptr, shop_y_ptr, out_ptr, M, N, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    homes = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    shops = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    is_home, is_shop = homes < M, shops < N
    home_x = tl.load(home_x_ptr + homes, mask=is_home)
    home_y = tl.load(home_y_ptr + homes, mask=is_home)
    shop_x = tl.load(shop_x_ptr + shops, mask=is_shop)
    shop_y = tl.load(shop_y_ptr + shops, mask=is_shop)
    dx = home_x - shop_x
    dy = home_y[:, None] - shop_y[None, :]
    places = homes[:, None] * N + shops[None, :]
    tl.store(out_ptr + places, tl.sqrt(dx * dx + dy * dy), mask=is_home[:, None] & is_shop[None, :])
