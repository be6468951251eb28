import triton
import triton.language as tl


@triton.jit
def matmul_kernel(
    a_ptr,
    b_ptr,
    c_ptr,
    M,
    N,
    K,
    a_m,
    a_k,
    b_k,
    b_n,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    # Programs go down a band of 8 tiles before they move right, so that neighbours share tiles in the cache.
    per_band = 8 * tl.cdiv(N, BN)
    band_top, place = tl.program_id(0) // per_band * 8, tl.program_id(0) % per_band
    band_height = tl.minimum(8, tl.cdiv(M, BM) - band_top)
    rows = (band_top + place % band_height) * BM + tl.arange(0, BM)[:, None]
    columns = place // band_height * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        terms = start + tl.arange(0, BK)
        a_tile = a_ptr + rows * a_m + terms[None, :] * a_k
        b_tile = b_ptr + terms[:, None] * b_k + columns * b_n
        a = tl.load(a_tile, mask=(rows < M) & (terms[None, :] < K), other=0.0)
        b = tl.load(b_tile, mask=(terms[:, None] < K) & (columns < N), other=0.0)
        total = tl.dot(a, b, total)
    tl.store(c_ptr + rows * N + columns, total.to(tl.float16), mask=(rows < M) & (columns < N))


def solve(a, b, c):
    (M, K), N = a.shape, b.shape[1]
    side, depth, warps = (128, 64, 8) if min(M, N) >= 1024 else (64, 32, 4)
    grid = (triton.cdiv(M, side) * triton.cdiv(N, side),)
    matmul_kernel[grid](a, b, c, M, N, K, *a.stride(), *b.stride(), side, side, depth, num_warps=warps)
