"""The cheap bounds on a kernel's shared and tensor memory, against what the compiler allocates."""

import random

import pytest
import torch

from support.kernels import allocator, kernel_source, record
from warpgrade_sandbox.faults import Unfit
from warpgrade_sandbox.kernels.compiler import compile_ir, needs_of
from warpgrade_sandbox.kernels.ir.shared_memory import most_shared_bytes
from warpgrade_sandbox.protocol.cards import CARDS

pytestmark = pytest.mark.internals

PARAMETERS = "x, out, n, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr"
TILE = """
    @triton.jit
    def tile(at, n, rows: tl.constexpr, columns: tl.constexpr):
        return at + n * tl.arange(0, rows)[:, None] + tl.arange(0, columns)[None, :]
"""


def summed(*lines):
    inner = "".join(f"    {line}\n" for line in lines)
    ending = "tl.store(tile(out, n, M, N), total)"
    return f"total = tl.zeros((M, N), tl.float32)\nfor k in range(0, n, K):\n{inner}{ending}"


LEFT, RIGHT = "tl.load(tile(x + k, n, M, K))", "tl.load(tile(x + k * n, n, K, N))"
BYTES = "tl.load(tile(x.to(tl.pointer_type(tl.uint8)) + k, n, {}))"
DESCRIBED = "".join(
    f"{name} = tl.make_tensor_descriptor(x, [n, n], [n, 1], [{block}])\n"
    for name, block in (("a", "M, K"), ("b", "K, N"), ("c", "M, N"))
)
BODIES = {
    "matmul": summed(f"total = tl.dot({LEFT}, {RIGHT}, total)"),
    "transposed": summed(f"total = tl.dot({LEFT}, tl.load(tile(x + k, n, N, K)).T, total)"),
    "converted": summed(f"total = tl.dot({LEFT}.to(tl.float32) * 2, {RIGHT}.to(tl.float32), total)"),
    "tf32x3": summed(f"total = tl.dot({LEFT}, {RIGHT}, total, 'tf32x3')"),
    "attention": "q = tl.load(tile(x, n, M, N))\n"
    + summed(
        "p = tl.exp(tl.dot(q, tl.load(tile(x + k, n, N, K))))",
        f"total = tl.dot((p / tl.sum(p, 1)[:, None]).to(q.dtype), {RIGHT}, total)",
    ),
    "persistent": "for _ in tl.range(n, flatten=True):\n    "
    + summed(f"total = tl.dot({LEFT}, {RIGHT}, total)").replace("\n", "\n    "),
    "scaled": summed(
        f"a, b, scales = {BYTES.format('M, K // 2')}, {BYTES.format('K, N')}, {BYTES.format('M, K // 32')}",
        "total = tl.dot_scaled(a, scales, 'e2m1', b, None, 'e5m2', total)",
    ),
    "descriptors": DESCRIBED
    + summed("total = tl.dot(a.load([0, k]), b.load([k, 0]), total)")
    + "\nc.store([0, 0], total.to(x.dtype.element_ty))",
    "copy by descriptors": DESCRIBED
    + "for k in range(n):\n    c.store([k, 0], c.load([0, k]) + c.load([k, 16]))",
    "transpose": "tl.store(tile(out, n, N, M), tl.load(tile(x, n, M, N)).T)",
    "pipelined rows": "for k in tl.range(n, num_stages=3):\n"
    "    tl.store(out + tl.arange(0, M * N), tl.softmax(tl.load(x + k * n + tl.arange(0, M * N)).to(tl.float32)))",
    "row": "at = tl.arange(0, M * N)\ntl.store(out + 3 * at, tl.load(x + at) + tl.load(out + at, at < n - 1))",
    "histogram": "at = tl.arange(0, 8 * K)\ntl.store(out + at, tl.histogram(tl.load(x + at).to(tl.int32), 8 * K))",
    "scan": "tl.store(tile(out, n, M, N), tl.cumsum(tl.load(tile(x, n, M, N)), 0))",
    "gather": "at = tl.arange(0, M * N)\ntl.store(out + at, tl.gather(tl.load(x + at), at * n % M, 0))",
    "argmax": "tl.store(out + tl.arange(0, N), tl.argmax(tl.load(tile(x, n, M, N)), 0))",
}


def code_of(name, sizes, dtype=torch.float16, **options):
    x = torch.zeros(1, dtype=dtype)
    with allocator():
        return record(kernel_source(PARAMETERS, BODIES[name], TILE), (1,), x, x, 4096, *sizes, **options).code


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", BODIES)
def test_the_bound_is_never_too_low(name, seed):
    choose = random.Random(f"{name}{seed}").choice
    code = code_of(
        name,
        [choose([32, 64, 128, 256]), choose([32, 64, 128]), choose([32, 64, 128])],
        choose([torch.float16, torch.float32]),
        card=CARDS[choose(["h100", "h100", "a100", "l4"])],
        num_stages=choose([1, 2, 3, 5]),
        num_warps=choose([2, 4, 8]),
    )
    bound = most_shared_bytes(code.program.module, code.options)
    assert bound >= needs_of(code.ir, code.options, code.card).shared_bytes


@pytest.mark.parametrize(
    ("sizes", "stages", "fits"),
    [
        ((128, 256, 64), 3, True),
        ((64, 256, 32), 4, True),
        ((128, 64, 64), 4, True),
        ((128, 256, 128), 3, False),
    ],
)
def test_the_usual_tiles_of_a_matmul_are_spared_the_compiler(sizes, stages, fits):
    code = code_of("matmul", sizes, num_stages=stages, num_warps=8)
    assert (
        (not code.may_not_fit)
        == fits
        == (needs_of(code.ir, code.options, code.card).shared_bytes <= code.card.shared_bytes)
    )


def test_blackwell_refuses_tiles_that_overflow_its_tensor_memory():
    b200 = CARDS["h100"].model_copy(update={"name": "B200", "capability": 100})
    body = f"""
        first, second = tl.zeros((M, N), tl.float32), tl.zeros((M, N), tl.float32)
        for k in range(0, n, K):
            first = tl.dot({LEFT}, {RIGHT}, first)
            second = tl.dot({LEFT}, tl.load(tile(out + k * n, n, K, N)), second)
        tl.store(tile(out, n, M, N), first * second)
    """
    source, x = kernel_source(PARAMETERS, body, TILE), torch.zeros(1, dtype=torch.float16)
    small, large = (
        record(source, (1,), x, x, 4096, side, side, 16, card=b200, num_stages=1, num_warps=8).code
        for side in (128, 256)
    )
    small.check_fit()
    assert small.needs.tensor_columns == small.binary.metadata["tmem_size"] > 0
    assert large.may_not_fit
    with pytest.raises(Unfit, match="1,024 columns of tensor memory, and the B200 has 512"):
        large.check_fit()
    with pytest.raises(Unfit, match="tensor memory"):
        compile_ir(large.ir, large.options, b200)
