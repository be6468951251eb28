"""Tensor descriptors, and the launch options that go with them, compiled and run as they were written."""

import dataclasses
import inspect
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from triton.tools.tensor_descriptor import TensorDescriptor

from support.kernels import allocator, as_replay_would, execute, gpu, kernel_source, launch, placed, record
from warpgrade_sandbox.devices.opening import SIMULATOR
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.program import Program, alterations
from warpgrade_sandbox.protocol.cards import CARDS

pytestmark = pytest.mark.internals
describe = TensorDescriptor.from_tensor


@pytest.fixture(autouse=True)
def with_an_allocator():
    with allocator():
        yield


def whole_numbers(*shape, dtype=torch.float32):
    return torch.randint(-8, 9, shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def replayed_ptx(call):
    assert alterations(call.code.program, call.code.options) == []
    return as_replay_would(call).kernel.binary.stages["ptx"]


def refusal(device, *launched, **options):
    with pytest.raises(Fault) as raised:
        launch(device, *launched, **options)
    return raised.value.remark.code, raised.value.remark.line


MATMUL = """
    row, column = 128 * tl.program_id(0), 128 * tl.program_id(1)
    total = tl.zeros((128, 128), tl.float32)
    for k in tl.range(0, K, 64, warp_specialize=SPECIALISE):
        total = tl.dot(a.load([row, k]), b.load([column, k]).T, total)
    c.store([row, column], total.to(tl.float16))
"""
MADE_IN_THE_KERNEL = """
    a = tl.make_tensor_descriptor(A, [M, K], [K, 1], [128, 64])
    b = tl.make_tensor_descriptor(B, [N, K], [K, 1], [128, 64])
    c = tl.make_tensor_descriptor(C, [M, N], [N, 1], [128, 128])"""


def multiply(device, where, specialise=False, **options):
    a, b = whole_numbers(200, 136, dtype=torch.half), whole_numbers(168, 136, dtype=torch.half)
    tensors = placed(device, a, b, torch.zeros(200, 168, dtype=torch.half))
    if where == "host":
        source = kernel_source("a, b, c, K, SPECIALISE: tl.constexpr", MATMUL)
        arguments = *map(describe, tensors, ([128, 64], [128, 64], [128, 128])), 136
    else:
        source = kernel_source("A, B, C, M, N, K, SPECIALISE: tl.constexpr", MADE_IN_THE_KERNEL + MATMUL)
        arguments = *tensors, 200, 168, 136
    call = launch(device, source, (2, 2), *arguments, specialise, **options)
    assert torch.equal(tensors[2].cpu(), (a.float() @ b.float().T).half())
    effects = call.code.program.flow.effects
    assert (len(effects.reads), len(effects.writes), effects.reads & effects.writes) == (2, 1, set())
    return call


@pytest.mark.parametrize("where", ["host", "kernel"])
def test_descriptors_stay_tma(device, where):
    call = multiply(device, where)
    copies = replayed_ptx(call).count("cp.async.bulk.tensor")
    assert copies == call.code.binary.stages["ptx"].count("cp.async.bulk.tensor") >= 3


@pytest.mark.parametrize("where", ["host", "kernel"])
def test_an_older_card_gets_pointers_instead(where):
    assert "cp.async.bulk" not in replayed_ptx(multiply("sim", where, card=CARDS["a100"]))


@pytest.mark.parametrize("where", ["host", "kernel"])
def test_clusters_are_kept(device, where):
    ptx = replayed_ptx(multiply(device, where, num_ctas=2))
    assert "cluster" in ptx.replace("shared::cluster", "")


def test_warp_specialisation_is_kept(device):
    call = multiply(device, "kernel", specialise=True)  # on this card, Triton fails with the host's
    assert as_replay_would(call).kernel.binary.threads == call.code.binary.threads > 128


def test_a_cooperative_launch_is_kept_and_must_fit_the_card(device):
    source, x = kernel_source("x", "tl.atomic_add(x, 1)"), torch.zeros(1, dtype=torch.int32)
    assert launch(device, source, (20,), x, launch_cooperative_grid=True).code.options.launch_cooperative_grid
    assert x.item() == 20
    assert refusal(device, source, (20_000,), x, launch_cooperative_grid=True)[0] == "out-of-resources"


WINDOW = "tl.store(out + 8 * tl.arange(0, 4)[:, None] + tl.arange(0, 8), x.load([row, column]))"


@pytest.mark.parametrize("where", ["host", "kernel"])
@pytest.mark.parametrize(("padding", "value"), [("zero", 0), ("nan", math.nan)])
def test_a_load_is_padded_on_every_side(device, where, padding, value):
    (x,), out = placed(device, whole_numbers(2, 8)), torch.ones(4, 8)
    made = f"x = tl.make_tensor_descriptor(x, [2, 3], [8, 1], [4, 8], '{padding}')\n" * (where == "kernel")
    passed = x if made else describe(x[:, :3], [4, 8], padding)
    launch(device, kernel_source("out, x, row, column", made + WINDOW), (1,), out, passed, -1, -4)
    expected = torch.nn.functional.pad(x[:, :3].cpu(), (4, 1, 1, 1), value=value)
    torch.testing.assert_close(out, expected, equal_nan=True)


@pytest.mark.skipif(
    "round_f32_to_tf32" not in inspect.signature(describe).parameters, reason="not in Triton 3.6"
)
def test_a_load_rounds_to_tf32_as_an_older_card_does_it(device):
    x, source = torch.rand(4, 8), kernel_source("out, x, row, column", WINDOW)
    out, emulated = torch.zeros(2, 4, 8)
    launch(device, source, (1,), out, describe(*placed(device, x), [4, 8], round_f32_to_tf32=True), 0, 0)
    launch(
        "sim", source, (1,), emulated, describe(x, [4, 8], round_f32_to_tf32=True), 0, 0, card=CARDS["a100"]
    )
    assert torch.equal(out, emulated)
    assert not torch.equal(out, x)


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.integers(1, 9), st.sampled_from([1, 2, 4])), min_size=1, max_size=4), st.booleans()
)
def test_a_copy_by_blocks_of_any_rank_is_whole(axes, flattened):
    shape, block = (list(figures) for figures in zip(*axes, strict=True))
    shape[-1], block[-1] = 4 * shape[-1], 4 * block[-1]
    counts = [-(-size // step) for size, step in zip(shape, block, strict=True)]
    places = (
        f"tl.program_id(0) // {math.prod(counts[:at])} % {counts[at]} * {block[at]}"
        for at in range(len(axes))
    )
    reshapes = f".reshape({[size for size in block if size > 1]}).reshape({block})" * flattened
    body = f"at = [{', '.join(places)}]\nout.store(at, x.load(at){reshapes} + 1)"
    x, out = whole_numbers(*shape), torch.zeros(shape)
    launch(
        "sim", kernel_source("out, x", body), (math.prod(counts),), describe(out, block), describe(x, block)
    )
    assert torch.equal(out, x + 1)


def test_a_load_that_drops_a_dimension_of_one(device):
    body = "tl.store(out + 8 * tl.arange(0, 4)[:, None] + tl.arange(0, 8), x.load([1, 0, 0]).reshape(4, 8))"
    x, out = whole_numbers(2, 4, 8), torch.zeros(4, 8)
    launch(device, kernel_source("out, x", body), (1,), out, describe(*placed(device, x), [1, 4, 8]))
    assert torch.equal(out, x[1])


def test_programs_choose_between_descriptors_of_both_makes():
    body = """
        source = first
        if tl.program_id(0) == 1:
            source = second
        for _ in range(tl.program_id(0) // 2):
            source = tl.make_tensor_descriptor(x + 4, [2], [1], [4])
        tl.store(out + 4 * tl.program_id(0) + tl.arange(0, 4), source.load([0]))
    """
    x, out = torch.arange(1.0, 9), torch.zeros(3, 4)
    launch(
        "sim",
        kernel_source("out, first, second, x", body),
        (3,),
        out,
        describe(x, [4]),
        describe(x[:3], [4]),
        x,
    )
    assert out.tolist() == [[1, 2, 3, 4], [1, 2, 3, 0], [5, 6, 0, 0]]


@pytest.mark.parametrize(
    ("kind", "dtype", "combine"),
    [
        ("add", torch.float32, torch.add),
        ("add", torch.int32, torch.add),
        ("min", torch.int32, torch.minimum),
        ("max", torch.uint32, lambda a, b: torch.maximum(a % 2**32, b % 2**32)),
        ("max", torch.float16, torch.maximum),
        ("min", torch.bfloat16, torch.minimum),
        ("xor", torch.int32, torch.bitwise_xor),
        ("max", torch.int64, torch.maximum),
    ],
)
def test_programs_reduce_into_one_block(device, kind, dtype, combine):
    start, first, second = numbers = whole_numbers(3, 3, 8, dtype=torch.int64)
    out, x = placed(device, start.to(dtype, copy=True), numbers[1:].to(dtype))
    body = f"out.atomic_{kind}([0, 0], x.load([tl.program_id(0), 0, 0]).reshape(4, 8))"
    call = launch(device, kernel_source("out, x", body), (2,), describe(out, [4, 8]), describe(x, [1, 4, 8]))
    assert out.cpu().long().tolist() == combine(combine(start, first), second).tolist()
    assert 0 in call.code.program.flow.effects.read_first


def test_rows_are_gathered_and_scattered():
    body = "rows = tl.arange(0, 8)\nout.scatter(x.gather(2 * rows - 2, 4), 7 - rows, 0)"
    x, out = whole_numbers(9, 12), torch.ones(8, 8)
    launch("sim", kernel_source("out, x", body), (1,), describe(out, [1, 8]), describe(x, [1, 8]))
    assert torch.equal(out.flip(0), torch.nn.functional.pad(x[::2, 4:], (0, 0, 1, 2)))


MADE_THEN_COPIED = """
    rows = tl.make_tensor_descriptor(x, [M, 8], [stride, 1], [2, 8])
    block = rows.load([0, column])
    rows.store([row, 0], block)
"""


@pytest.mark.parametrize(("start", "stride"), [(1, 8), (0, 9), (0, -8)])
def test_a_descriptor_off_the_hardwares_alignment_fails_on_its_line(device, start, stride):
    (x,), source = (
        placed(device, torch.zeros(32)),
        kernel_source("x, M, stride, row, column", MADE_THEN_COPIED),
    )
    assert refusal(device, source, (1,), x[start:], 2, stride, 0, 0) == ("misaligned-access", 4)


def test_the_stride_of_a_single_row_does_not_matter(device):
    x = torch.arange(12.0)
    launch(device, kernel_source("x, M, stride, row, column", MADE_THEN_COPIED), (1,), x, 1, 9, 0, 4)
    assert x[:8].tolist() == [4, 5, 6, 7, 0, 0, 0, 0]


# A GPU would lose its context over these.
@pytest.mark.parametrize(
    ("rows", "row", "column", "expected"),
    [
        (2, 0, 2, ("misaligned-access", 5)),
        (2, -1, 0, ("misaligned-access", 6)),
        (0, 0, 0, ("misaligned-access", 5)),
        (3, 2, 0, ("out-of-bounds", 6)),
    ],
)
def test_a_bad_access_fails_on_its_line(rows, row, column, expected):
    source = kernel_source("x, M, stride, row, column", MADE_THEN_COPIED)
    assert refusal("sim", source, (1,), torch.zeros(16), rows, 8, row, column) == expected


def test_a_store_fills_the_last_16_bytes_of_a_row(device):
    source = kernel_source("out", "out.store([0, 0], tl.full([4, 16], 1, tl.float32))")
    (out,) = placed(device, torch.zeros(3, 12))
    launch(device, source, (1,), describe(out[:2, :5], [4, 16]))
    assert out.tolist() == [[1] * 8 + [0] * 4] * 2 + [[0] * 12]
    with pytest.raises(Fault, match=r"past the end.*16 bytes at a time"):
        launch("sim", source, (1,), TensorDescriptor(torch.zeros(5), [1, 5], [8, 1], [4, 16]))


def test_the_hardware_has_no_bitwise_reduction_of_int64():
    source, x = kernel_source("x", "x.atomic_xor([0], x.load([4]))"), torch.zeros(8, dtype=torch.int64)
    assert refusal("sim", source, (1,), describe(x, [4])) == ("misaligned-access", 4)


def test_blocks_that_overlap_race():
    body = "out.store([4 * tl.program_id(0)], tl.full([8], 1, tl.float32) + tl.program_id(0))"
    assert (
        execute(record(kernel_source("out", body), (2,), describe(torch.zeros(16), [8]))).remark.code
        == "race"
    )


@pytest.mark.parametrize(
    ("position", "value"),
    [(2, 0), (2, -1), (3, 2**31), (3, 2**70), (4, 9), (4, -8), (4, 2**38), (5, 2), (5, 0)],
)
def test_forged_figures_of_a_host_descriptor_are_refused(device, position, value):
    out, x = placed(device, torch.zeros(4, 8), torch.zeros(4, 8))
    call = launch(device, kernel_source("out, x, row, column", WINDOW), (1,), out, describe(x, [4, 8]), 0, 0)
    call.arguments[position] = value
    with pytest.raises(Fault, match="tensor descriptor `x`") as raised:
        (SIMULATOR if device == "sim" else gpu()).run([as_replay_would(call)])
    assert (raised.value.remark.code, raised.value.remark.line) == ("misaligned-access", 4)


def test_a_forged_descriptor_without_its_figures_or_with_a_false_option_is_malformed():
    call = record(
        kernel_source("x", "x.store([0], x.load([4]))"),
        (1,),
        describe(torch.zeros(8, dtype=torch.int32), [4]),
    )
    with pytest.raises(Fault, match="without its shape"):
        Program(call.code.ir.replace("i64", "i32"))
    options = call.code.options.model_copy(update={"padded_with_nan": (0,)})
    with pytest.raises(Fault, match="an option that its type lacks"):
        execute(dataclasses.replace(call, code=dataclasses.replace(call.code, options=options)))
