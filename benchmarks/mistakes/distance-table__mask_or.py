import triton
import triton.language as tl


@triton.jit
def distance_kernel(
    home_x_ptr, home_y_ptr, shop_x_ptr, shop_y_ptr, out_ptr, M, N, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    homes = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    shops = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    hx = tl.load(home_x_ptr + homes, mask=homes < M)
    hy = tl.load(home_y_ptr + homes, mask=homes < M)
    sx = tl.load(shop_x_ptr + shops, mask=shops < N)
    sy = tl.load(shop_y_ptr + shops, mask=shops < N)
    dx = hx[:, None] - sx[None, :]
    dy = hy[:, None] - sy[None, :]
    dist = tl.sqrt(dx * dx + dy * dy)
    cells = homes[:, None] * N + shops[None, :]
    inside = (homes[:, None] < M) | (shops[None, :] < N)
    tl.store(out_ptr + cells, dist, mask=inside)
