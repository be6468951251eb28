"""Kernels whose settings can make them slow in each of the ways that a report gives advice on.

Each public function makes its tensors, and returns the launch.
"""

from collections.abc import Callable

import torch
import triton
import triton.language as tl

Launch = Callable[[], object]
_TYPES = {"f16": torch.float16, "f32": torch.float32}


def _random(*shape: int, dtype: str = "f32") -> torch.Tensor:
    return torch.randn(shape, dtype=_TYPES[dtype], device="cuda")


@triton.jit
def _add(X, Y, OUT, n, BLOCK: tl.constexpr, GAP: tl.constexpr):
    program = tl.program_id(0)
    at = program // GAP * (BLOCK * GAP) + program % GAP + tl.arange(0, BLOCK) * GAP
    tl.store(OUT + at, tl.load(X + at, at < n) + tl.load(Y + at, at < n), at < n)


def add(n: int = 1 << 22, block: int = 1024, gap: int = 1, dtype: str = "f32") -> Launch:
    x, y, out = (_random(n, dtype=dtype) for _ in range(3))
    return lambda: _add[(triton.cdiv(n, block),)](x, y, out, n, block, gap)


@triton.jit
def _looping_add(X, Y, OUT, n, BLOCK: tl.constexpr):
    for start in range(tl.program_id(0) * BLOCK, n, tl.num_programs(0) * BLOCK):
        at = start + tl.arange(0, BLOCK)
        tl.store(OUT + at, tl.load(X + at, at < n) + tl.load(Y + at, at < n), at < n)


def looping_add(programs: int, n: int = 1 << 22) -> Launch:
    x, y, out = (_random(n) for _ in range(3))
    return lambda: _looping_add[(programs,)](x, y, out, n, 1024)


@triton.jit
def _transpose(X, OUT, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    tl.store(OUT + columns * n + rows, tl.load(X + rows * n + columns))


def transpose(rows: int, columns: int, n: int = 2048) -> Launch:
    x, out = _random(n, n), _random(n, n)
    return lambda: _transpose[n // rows, n // columns](x, out, n, rows, columns)


@triton.jit
def _row_sum(X, OUT, row_step, step, length, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows, part = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1)
    total = tl.zeros((ROWS, BLOCK), tl.float32)
    for start in range(part * length, (part + 1) * length, BLOCK):
        total += tl.load(X + rows[:, None] * row_step + (start + tl.arange(0, BLOCK))[None, :] * step)
    tl.atomic_add(OUT + rows, tl.sum(total, 1), sem="relaxed")


def row_sum(m: int, n: int, rows: int = 1, block: int = 1024, parts: int = 1, turned: bool = False) -> Launch:
    x, out = _random(n, m).T if turned else _random(m, n), _random(m)
    return lambda: _row_sum[m // rows, parts](x, out, *x.stride(), n // parts, rows, block)


@triton.jit
def _softmax(X, OUT, ROWS: tl.constexpr, N: tl.constexpr):
    at = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None] * N + tl.arange(0, N)[None, :]
    x = tl.load(X + at)
    weights = tl.exp(x - tl.max(x, 1, keep_dims=True))
    tl.store(OUT + at, weights / tl.sum(weights, 1, keep_dims=True))


def softmax(m: int, n: int, rows: int = 1, warps: int = 4) -> Launch:
    x, out = _random(m, n), _random(m, n)
    return lambda: _softmax[(m // rows,)](x, out, rows, n, num_warps=warps)


@triton.jit
def _add_product(A, B, n, terms, total, PRECISION: tl.constexpr):
    a = tl.load(A + terms[None, :], terms[None, :] < n, 0.0)
    b = tl.load(B + terms[:, None] * n, terms[:, None] < n, 0.0)
    if PRECISION is not None:
        a, b = a.to(tl.float32), b.to(tl.float32)
    return tl.dot(a, b, total, input_precision=PRECISION)


@triton.jit
def _matmul(
    A,
    B,
    C,
    n,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    PRECISION: tl.constexpr,
    LOOP: tl.constexpr,
):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    if LOOP == "for":
        for start in range(0, n, BK):
            total = _add_product(A + rows * n, B + columns, n, start + tl.arange(0, BK), total, PRECISION)
    else:
        start = 0
        while start < n:
            total = _add_product(A + rows * n, B + columns, n, start + tl.arange(0, BK), total, PRECISION)
            start += BK
    tl.store(C + rows * n + columns, total)


def matmul(
    tile: tuple[int, int, int],
    n: int = 2048,
    warps: int = 4,
    stages: int = 3,
    dtype: str = "f16",
    precision: str | None = None,
    loop: str = "for",
) -> Launch:
    a, b, c = (_random(n, n, dtype=dtype) for _ in range(3))
    grid = (n // tile[0], n // tile[1])
    return lambda: _matmul[grid](a, b, c, n, *tile, precision, loop, num_warps=warps, num_stages=stages)


@triton.jit
def _attention(Q, K, V, OUT, n, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr, PRECISION: tl.constexpr):
    head = tl.program_id(1) * n * D + tl.arange(0, D)[None, :]
    queries = head + (tl.program_id(0) * BM + tl.arange(0, BM))[:, None] * D
    q = tl.load(Q + queries)
    top, total = tl.full((BM,), float("-inf"), tl.float32), tl.zeros((BM,), tl.float32)
    out = tl.zeros((BM, D), tl.float32)
    for start in range(0, n, BN):
        keys = head + (start + tl.arange(0, BN))[:, None] * D
        scores = tl.dot(q, tl.load(K + keys).T, input_precision=PRECISION)
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, shrink = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        out = tl.dot(weights.to(q.dtype), tl.load(V + keys), out * shrink[:, None], input_precision=PRECISION)
        top, total = new_top, total * shrink + tl.sum(weights, 1)
    tl.store(OUT + queries, out / total[:, None])


def attention(
    tile: tuple[int, int],
    heads: int = 16,
    warps: int = 4,
    stages: int = 3,
    dtype: str = "f16",
    precision: str | None = None,
) -> Launch:
    n, depth = 2048, 64
    tensors = [_random(heads, n, depth, dtype=dtype) for _ in range(4)]
    grid = (n // tile[0], heads)
    return lambda: _attention[grid](*tensors, n, *tile, depth, precision, num_warps=warps, num_stages=stages)
