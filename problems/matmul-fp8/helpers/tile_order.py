"""Which tile of a product each program takes."""

import triton
import triton.language as tl


@triton.jit
def tile_of_program(M, N, BM: tl.constexpr, BN: tl.constexpr):
    """The tile's row and column, counted in tiles, on a grid of (cdiv(M, BM) * cdiv(N, BN),).

    Programs go down a band of 8 tiles before they move right, so that neighbours share inputs in the cache.
    """
    per_band = 8 * tl.cdiv(N, BN)
    band_top, place = tl.program_id(0) // per_band * 8, tl.program_id(0) % per_band
    band_height = tl.minimum(8, tl.cdiv(M, BM) - band_top)
    return band_top + place % band_height, place // band_height
