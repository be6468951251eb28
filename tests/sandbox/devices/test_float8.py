"""float8, and products of scaled blocks. On a GPU the same tests hold the expectations to the hardware."""

import math

import pytest
import torch
import triton
import triton.language as tl

from support.kernels import execute, gpu, kernel_source, launch, placed, record
from warpgrade_sandbox.protocol.cards import CARDS

pytestmark = pytest.mark.internals

TYPES = {"float8e4nv": torch.float8_e4m3fn, "float8e5": torch.float8_e5m2}
EVERY_BYTE = torch.arange(256, dtype=torch.uint8)
EVERY_HALF = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(torch.float16)


def convert(device, x, dtype, expression="x", **options):
    lanes = min(len(x), 1024)
    body = f"""
        at = {lanes} * tl.program_id(0) + tl.arange(0, {lanes})
        x = tl.load(x_ptr + at)
        tl.store(out + at, {expression})
    """
    out = torch.zeros(len(x), dtype=dtype)
    launch(device, kernel_source("out, x_ptr", body), (len(x) // lanes,), out, x, **options)
    return out


def assert_same(actual, expected):
    torch.testing.assert_close(actual.double(), expected.double(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", TYPES)
def test_every_float8_widens_exactly_and_is_copied_whole(device, name):
    x = EVERY_BYTE.view(TYPES[name])
    assert_same(convert(device, x, torch.float32), x)
    assert torch.equal(convert(device, x, x.dtype).view(torch.uint8), EVERY_BYTE)
    assert torch.equal(convert(device, x, torch.uint8, "x.to(tl.uint8, bitcast=True)"), EVERY_BYTE)


@pytest.mark.parametrize("source", [torch.float16, torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("name", TYPES)
def test_narrowing_rounds_to_even_and_saturates(device, name, source):
    x = EVERY_HALF.to(source) if source.itemsize == 2 else EVERY_HALF.float() * (1 + 2**-20)
    largest = torch.finfo(TYPES[name]).max
    assert_same(convert(device, x, TYPES[name]), x.float().clamp(-largest, largest).to(TYPES[name]))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("float8e5", [1.75, -1.75, 57344, math.inf]),
        ("float16", [2 - 2**-10, -2 + 2**-10, 65504, math.inf]),
        ("bfloat16", [2 - 2**-7, -2 + 2**-7, 999424, math.inf]),
    ],
)
def test_narrowing_towards_zero(device, name, expected):
    x, expression = (
        torch.tensor([1.9999, -1.9999, 1e6, math.inf]),
        f'x.to(tl.{name}, fp_downcast_rounding="rtz")',
    )
    assert convert(device, x, torch.float32, expression).tolist() == expected


@pytest.mark.parametrize(
    ("card", "expected"),
    [("h100", [1, 1.25, 57344, -1]), ("l4", [1, 1, 57344, -1]), ("a100", [1.25, 1.25, math.inf, -1.25])],
)
def test_older_cards_narrow_by_way_of_float16_or_in_software(card, expected):
    x = torch.tensor([1.125, 1.125 + 2**-20, 1e6, -1.125])
    assert convert("sim", x, torch.float8_e5m2, card=CARDS[card]).tolist() == expected


def test_a_reinterpreted_tensor_of_fp8e4b15(device):
    body = """
        lanes = tl.arange(0, 256)
        tl.store(wide + lanes, tl.load(bytes_ + lanes).to(tl.float16))
        tl.store(bytes_ + lanes, tl.load(x + lanes))
    """
    sizes = EVERY_BYTE & 127
    values = torch.where(sizes < 8, sizes / 8 * 2**-14, (1 + sizes % 8 / 8) * 2.0 ** (sizes.int() // 8 - 15))
    values = torch.where(EVERY_BYTE < 128, values, -values)
    wide, (bytes_,) = torch.zeros(256), placed(device, EVERY_BYTE.clone())
    passed = triton.reinterpret(bytes_, tl.float8e4b15)
    launch(device, kernel_source("wide, bytes_, x", body), (1,), wide, passed, values * 0.97)
    assert_same(wide, values)
    assert torch.equal(bytes_.cpu(), torch.where(sizes == 127, EVERY_BYTE - 1, EVERY_BYTE))  # 1.75 at most


def small_integers(*shape, seed=0):
    return torch.randint(-4, 5, shape, generator=torch.Generator().manual_seed(seed)).float()


TILE = """
    @triton.jit
    def tile(at, rows: tl.constexpr, columns: tl.constexpr):
        return at + rows * columns * tl.program_id(0) + columns * tl.arange(0, rows)[:, None] + tl.arange(0, columns)
"""


def test_a_product_of_two_kinds_of_float8(device):
    body = "tl.store(tile(out, 64, 32), tl.dot(tl.load(tile(a, 64, 32)), tl.load(tile(b, 32, 32))))"
    a, b, out = small_integers(2, 64, 32), small_integers(2, 32, 32, seed=1), torch.zeros(2, 64, 32)
    narrow = a.to(torch.float8_e4m3fn), b.to(torch.float8_e5m2)
    launch(device, kernel_source("out, a, b", body, TILE), (2,), out, *narrow)
    assert torch.equal(out, a @ b)


def encode(values, format_, axis):
    if format_ != "e2m1":
        types = {
            "e4m3": torch.float8_e4m3fn,
            "e5m2": torch.float8_e5m2,
            "bf16": torch.bfloat16,
            "fp16": torch.half,
        }
        return values.to(types[format_])
    codes = (torch.tensor([0, 2, 4, 5, 6])[values.abs().long()] + 8 * (values < 0)).movedim(axis, -1)
    return (codes[..., 0::2] + 16 * codes[..., 1::2]).movedim(-1, axis).to(torch.uint8).contiguous()


@pytest.mark.parametrize(
    ("left", "right", "scaled", "along_k"),
    [
        ("e4m3", "e5m2", "ab", True),
        ("e2m1", "e2m1", "ab", True),
        ("e2m1", "bf16", "a", True),
        ("fp16", "e2m1", "b", True),
        ("e2m1", "e2m1", "ab", False),
    ],
)
def test_a_scaled_product(device, left, right, scaled, along_k):
    if device == "cuda" and not along_k and gpu().real_card.capability < 100:
        pytest.skip("Triton 3.6 cannot compile this for Hopper")
    a, b = small_integers(2, 128, 64), small_integers(2, 64, 32, seed=1)
    powers = {"a": small_integers(2, 128, 2, seed=2) // 2, "b": small_integers(2, 32, 2, seed=3) // 2}
    packed = encode(a, left, 2 if along_k else 1), encode(b, right, 1 if along_k else 2)
    operands = [
        f"tl.load(tile({name}, {tensor.shape[1]}, {tensor.shape[2]})), "
        + (f"tl.load(tile({name}_scale, {powers[name].shape[1]}, 2))" if name in scaled else "None")
        + f", '{format_}'"
        for name, tensor, format_ in zip("ab", packed, (left, right), strict=True)
    ]
    others = f"tl.full((128, 32), 1, tl.float32), lhs_k_pack={along_k}, rhs_k_pack={along_k}"
    body = f"tl.store(tile(out, 128, 32), tl.dot_scaled({', '.join(operands)}, {others}))"
    out, scales = torch.zeros(2, 128, 32), [(127 + power).to(torch.uint8) for power in powers.values()]
    launch(device, kernel_source("out, a, b, a_scale, b_scale", body, TILE), (2,), out, *packed, *scales)
    a_scale, b_scale = (2 ** (powers[name] * (name in scaled)).repeat_interleave(32, 2) for name in "ab")
    assert torch.equal(out, 1 + (a * a_scale) @ (b * b_scale.mT))


def test_a_masked_load_of_float8_takes_its_other():
    body = "lanes = tl.arange(0, 4)\ntl.store(out + lanes, tl.load(x + lanes, lanes < 2, other=-1.5))"
    out = torch.zeros(4)
    execute(record(kernel_source("out, x", body), (1,), out, torch.ones(2).to(torch.float8_e4m3fn)))
    assert out.tolist() == [1, 1, -1.5, -1.5]
