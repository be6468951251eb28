import triton
import triton.language as tl


@triton.jit
def distance_kernel(
    home_x_ptr, home_y_ptr, shop_x_ptr, shop_y_ptr, out_ptr, M, N, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    homes = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    home_x = tl.load(home_x_ptr + homes, mask=homes < M)
    # Find this program's shops too, and load the other three vectors.
    # Then store a whole tile of distances. This store reaches only the table's first column.
    tl.store(out_ptr + homes * N, home_x, mask=homes < M)
