"""Each operation against torch. On a GPU the same tests show that the expectations are the hardware's."""

import math

import pytest
import torch

from support.kernels import TRITON, as_replay_would, execute, kernel_source, launch, record
from warpgrade_sandbox.devices.sim import executor
from warpgrade_sandbox.devices.sim.frame import BUILDERS
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.ir import allowed
from warpgrade_sandbox.protocol.cards import CARDS

pytestmark = pytest.mark.internals

NAN, INF = math.nan, math.inf


def test_the_executor_has_every_allowed_operation_and_no_other():
    assert BUILDERS.keys() | executor.STRUCTURE | {"tt.map_elementwise.return"} == allowed.OPERATIONS


def evaluate(device, expression, a, b, dtype):
    body = f"""
        lanes = tl.arange(0, {len(a)})
        a = tl.load(a_ptr + lanes)
        b = tl.load(b_ptr + lanes)
        tl.store(out + lanes, {expression})
    """
    out = torch.zeros(len(a), dtype=dtype)
    launch(device, kernel_source("out, a_ptr, b_ptr", body), (1,), out, a, b)
    return out


def random(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(len(shape)))


def unsigned(tensor):
    return tensor.long() % 2**32


INTEGER_CASES = {
    "a + b": lambda a, b: a + b,
    "a - b": lambda a, b: a - b,
    "a * b": lambda a, b: a * b,
    "a // b": lambda a, b: torch.div(a, b, rounding_mode="trunc"),
    "a % b": torch.fmod,
    "(a & b) + (a | b) * (a ^ b)": lambda a, b: (a & b) + (a | b) * (a ^ b),
    "(a << (b & 7)) + (a >> (b & 7))": lambda a, b: (a << (b & 7)) + (a >> (b & 7)),
    "tl.maximum(a, b) - tl.minimum(a, b) + tl.abs(a)": lambda a, b: a.maximum(b) - a.minimum(b) + a.abs(),
    "a.to(tl.uint32) // b.to(tl.uint32)": lambda a, b: unsigned(a) // unsigned(b),
    "a.to(tl.uint32) % b.to(tl.uint32)": lambda a, b: unsigned(a) % unsigned(b),
    "a.to(tl.uint32) >> 3": lambda a, b: unsigned(a) >> 3,
    "a.to(tl.uint32) < b.to(tl.uint32)": lambda a, b: unsigned(a) < unsigned(b),
    "tl.maximum(a.to(tl.uint32), b.to(tl.uint32))": lambda a, b: unsigned(a).maximum(unsigned(b)),
    "tl.minimum(a.to(tl.uint32), b.to(tl.uint32))": lambda a, b: unsigned(a).minimum(unsigned(b)),
    "tl.umulhi(a.to(tl.uint32), (b & 255).to(tl.uint32))": lambda a, b: unsigned(a) * (b & 255) >> 32,
    "a.to(tl.int8)": lambda a, b: a.to(torch.int8),
    "a.to(tl.uint8)": lambda a, b: a.to(torch.uint8),
    "(a.to(tl.int64) * b) >> 20": lambda a, b: (a.long() * b) >> 20,
    "(a < b) + (a >= 0)": lambda a, b: (a < b) ^ (a >= 0),
    "tl.where(a > b, 1, 2)": lambda a, b: torch.where(a > b, 1, 2),
    "tl.argmax(a, 0) + tl.min(b, 0) + tl.xor_sum(a & 1, 0)": lambda a, b: a.argmax() + b.min() + a.sum() % 2,
    "tl.cumsum(b, 0, reverse=True)": lambda a, b: b.flip(0).cumsum(0).flip(0),
    "tl.sort(a)": lambda a, b: a.sort().values,
    "tl.sort(a, descending=True)": lambda a, b: a.sort(descending=True).values,
    "tl.sum(tl.topk(b, 2))": lambda a, b: b.topk(2).values.sum(),
    "tl.reduce_or(b & 12, 0)": lambda a, b: torch.tensor(12),
    "tl.sum(tl.interleave(a, b).reshape(8, 2), 1)": lambda a, b: a + b,
    "tl.sum(tl.cat(a, b, can_reorder=True))": lambda a, b: a.sum() + b.sum(),
    "tl.histogram(a & 7, 8)": lambda a, b: (a & 7).bincount(minlength=8),
    "tl.histogram(a & 7, 8, mask=b > 0)": lambda a, b: (a & 7)[b > 0].bincount(minlength=8),
    "tl.histogram(b, 8)": lambda a, b: b[(b >= 0) & (b < 8)].bincount(minlength=8),
    "tl.gather(a, b & 7, 0)": lambda a, b: a[(b & 7).long()],
}


@pytest.mark.parametrize("expression", INTEGER_CASES)
def test_integers_wrap_and_divide_as_on_a_gpu(device, expression):
    a = torch.tensor([7, -7, 7, -7, 2**31 - 1, -(2**31) + 1, 0, 300], dtype=torch.int32)
    b = torch.tensor([2, 2, -2, -2, 5, 3, 9, -1000], dtype=torch.int32)
    expected = INTEGER_CASES[expression](a, b).to(torch.int32).expand(8)
    assert evaluate(device, expression, a, b, torch.int32).tolist() == expected.tolist()


FLOAT_CASES = {
    "-a * b + a / b - a % b": lambda a, b: -a * b + a / b - torch.fmod(a, b),
    "tl.exp(a) + tl.exp2(a) + tl.log(b) + tl.log2(b)": lambda a, b: a.exp() + a.exp2() + b.log() + b.log2(),
    "tl.sqrt(b) + tl.rsqrt(b) + tl.sqrt_rn(b) + tl.div_rn(a, b)": lambda a, b: (
        2 * b.sqrt() + b.rsqrt() + a / b
    ),
    "tl.sin(a) + tl.cos(a) + tl.erf(a) + tl.sigmoid(a)": lambda a, b: (
        a.sin() + a.cos() + a.erf() + a.sigmoid()
    ),
    "tl.floor(a) + 10 * tl.ceil(a) + tl.fma(a, b, a)": lambda a, b: a.floor() + 10 * a.ceil() + a * b + a,
    "tl.clamp(a, -0.5, 0.25)": lambda a, b: a.clamp(-0.5, 0.25),
    "(a * 10).to(tl.int32) + (b * 10).to(tl.uint32).to(tl.float32)": lambda a, b: (
        (a * 10).int() + (b * 10).int()
    ),
    "a.to(tl.float16)": lambda a, b: a.half(),
    "a.to(tl.bfloat16) * b.to(tl.bfloat16)": lambda a, b: a.bfloat16() * b.bfloat16(),
    "(a.to(tl.float64) + 1e9) - 1e9": lambda a, b: a,
    "(a.to(tl.int32, bitcast=True) >> 23) & 255": lambda a, b: (a.view(torch.int32) >> 23) & 255,
    "tl.softmax(a)": lambda a, b: a.softmax(0),
    "tl.cumprod(a, 0)": lambda a, b: a.cumprod(0),
    "tl.flip(a, 0)": lambda a, b: a.flip(0),
    "tl.trans(a.reshape(4, 16)).reshape(64)": lambda a, b: a.view(4, 16).T.flatten(),
    "tl.sum(tl.join(a, b), 1) + tl.split(tl.join(a, b))[1]": lambda a, b: a + 2 * b,
    "tl.max(a[:, None] * b[None, :], 1)": lambda a, b: torch.outer(a, b).amax(1),
}


@pytest.mark.parametrize("expression", FLOAT_CASES)
def test_floats_match_torch(device, expression):
    a, b = random(2, 64)
    b = b.abs() + 0.5
    expected = FLOAT_CASES[expression](a, b).float()
    torch.testing.assert_close(
        evaluate(device, expression, a, b, torch.float32), expected, rtol=1e-5, atol=1e-5
    )


SPECIAL_CASES = {
    "tl.maximum(a, b)": [1, 1, INF, 2],
    "tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)": [NAN, NAN, INF, 2],
    "tl.max(a, 0)": [INF] * 4,
    "tl.min(b, 0)": [-INF] * 4,
    "a != b": [1, 1, 1, 0],
    "a == b": [0, 0, 0, 1],
    "a >= b": [0, 0, 1, 1],
    "tl.exp(b - a)": [NAN, NAN, 0, 1],
    "1.0 / (a - 2)": [NAN, -1, 0, INF],
}


@pytest.mark.parametrize("expression", SPECIAL_CASES)
def test_nan_and_infinity(device, expression):
    a, b = torch.tensor([NAN, 1, INF, 2]), torch.tensor([1, NAN, -INF, 2])
    expected = torch.tensor(SPECIAL_CASES[expression], dtype=torch.float32)
    torch.testing.assert_close(evaluate(device, expression, a, b, torch.float32), expected, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64, torch.int64, torch.bool])
def test_each_type_passes_through_memory(device, dtype):
    a = (random(16) * 3).to(dtype)
    assert torch.equal(evaluate(device, "tl.where(lanes % 2 == 0, a, b)", a, a, dtype), a)


def test_a_masked_lane_with_no_other_reads_as_zero(device):
    ones = torch.ones(4)
    assert evaluate(device, "tl.load(a_ptr + lanes, mask=lanes < 3)", ones, ones, torch.float32).tolist() == [
        1,
        1,
        1,
        0,
    ]


@pytest.mark.parametrize(
    ("precision", "tolerance"),
    [("ieee", 1e-5), ("tf32", 2e-2), ("tf32x3", 2e-5), ("bf16x3", 3e-4), ("bf16x6", 2e-5)],
)
def test_dot(device, precision, tolerance):
    body = f"""
        tile = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :] + 256 * tl.program_id(0)
        tl.store(out + tile, tl.dot(tl.load(a + tile), tl.load(b + tile), input_precision="{precision}"))
    """
    (a, b), out = random(2, 3, 16, 16), torch.zeros(3, 16, 16)
    launch(device, kernel_source("out, a, b", body), (3,), out, a, b)
    torch.testing.assert_close(out, a @ b, rtol=0, atol=tolerance)


@pytest.mark.parametrize("precision", ["ieee", "tf32", "bf16x3"])
def test_rows_and_columns_that_repeat_in_a_dot_do_not_race(device, precision):
    body = f"""
        folded, depth = tl.arange(0, 64) % 5, tl.arange(0, 32)
        left = tl.load(a + 32 * folded[:, None] + depth[None, :])
        right = tl.load(b + 5 * depth[:, None] + folded[None, :])
        tl.store(out + 5 * folded[:, None] + folded[None, :], tl.dot(left, right, input_precision="{precision}"))
    """
    a, b, out = random(5, 32), random(32, 5), torch.zeros(5, 5)
    launch(device, kernel_source("out, a, b", body), (1,), out, a, b)
    torch.testing.assert_close(out, a @ b, rtol=0, atol=0.05)


@pytest.mark.skipif(TRITON >= (3, 9), reason="Triton 3.9 has no block pointers")
@pytest.mark.filterwarnings("ignore:tl.make_block_ptr is deprecated")
def test_block_pointers_pad_and_advance(device):
    body = """
        start = (2 * tl.program_id(0), 0)
        source = tl.make_block_ptr(x, (5, 11), (11, 1), start, (2, 8), (1, 0))
        target = tl.make_block_ptr(out, (5, 11), (11, 1), start, (2, 8), (1, 0))
        for _ in range(2):
            tile = tl.load(source, boundary_check=(0, 1), padding_option="zero")
            tl.store(target, tile + tl.sum(tile, 1)[:, None], boundary_check=(0, 1))
            source, target = tl.advance(source, (0, 8)), tl.advance(target, (0, 8))
    """
    x, out = random(5, 11), torch.zeros(5, 11)
    launch(device, kernel_source("out, x", body), (3,), out, x)
    torch.testing.assert_close(
        out, torch.cat([part + part.sum(1, keepdim=True) for part in x.split(8, 1)], 1)
    )


def test_atomics_from_many_programs(device):
    body = """
        value = tl.load(x + tl.program_id(0))
        tl.atomic_add(floats, value)
        tl.atomic_max(floats + 1, value)
        tl.atomic_min(floats + 2, value)
        tl.atomic_or(counts + 1, 1 << (tl.program_id(0) % 5))
        tl.store(tickets + tl.program_id(0), tl.atomic_add(counts, 1))
    """
    x, floats = random(50), torch.tensor([0, -INF, INF])
    counts, tickets = torch.zeros(2, dtype=torch.int32), torch.zeros(50, dtype=torch.int32)
    launch(device, kernel_source("floats, counts, tickets, x", body), (50,), floats, counts, tickets, x)
    torch.testing.assert_close(floats, torch.stack([x.sum(), x.max(), x.min()]))
    assert (counts.tolist(), sorted(tickets.tolist())) == ([50, 31], list(range(50)))


def test_a_spin_lock_lets_every_program_through(device):
    body = """
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(total, tl.load(total, volatile=True) + 1)
        tl.debug_barrier()
        tl.atomic_xchg(lock, 0)
    """
    lock, total = torch.zeros(1, dtype=torch.int32), torch.zeros(1)
    launch(device, kernel_source("lock, total", body), (20,), lock, total, num_warps=1)
    assert total.item() == 20


def test_programs_choose_between_buffers_and_call_a_real_function(device):
    helpers = """
        @triton.jit(noinline=True)
        def pick(a, b, pid):
            if pid % 3 == 0:
                return tl.load(a)
            return tl.load(b) + pid

        @triton.jit
        def keep_larger(a, a_at, b, b_at):
            return tl.maximum(a, b), tl.where(a >= b, a_at, b_at)
    """
    body = """
        pid = tl.program_id(0)
        lanes = tl.arange(0, 4)
        source = a
        if pid % 2 == 1:
            source = b
        _, at = tl.reduce((tl.load(source + lanes), lanes), 0, keep_larger)
        tl.store(out + pid, 100 * at + pick(a, b, pid))
    """
    out = torch.zeros(4)
    a, b = torch.tensor([1.0, 9, 2, 3]), torch.tensor([5.0, 1, 2, 8])
    launch(device, kernel_source("out, a, b", body, helpers), (4,), out, a, b)
    assert out.tolist() == [101, 306, 107, 301]


def test_scalar_arguments_of_each_kind_arrive_whole(device):
    body = (
        "tl.store(out, big + 1); tl.store(out + 1, small); tl.store(out + 2, flag); tl.store(out + 3, x * 4)"
    )
    out = torch.zeros(4, dtype=torch.int64)
    launch(device, kernel_source("out, big, small, flag, x", body), (1,), out, 2**40, -5, True, 2.25)
    assert out.tolist() == [2**40 + 1, -5, 1, 9]


def test_device_print_shows_each_lane():
    source = kernel_source("x", 'tl.device_print("x", tl.load(x + 2 * tl.program_id(0) + tl.arange(0, 2)))')
    printed = []
    execute(record(source, (2,), torch.tensor([1.0, 2, 3, 4.5])), printed.append)
    lines = "".join(printed).splitlines()
    assert (len(lines), lines[-1]) == (4, "pid (1, 0, 0) idx (1) x: 4.500000")


def test_device_assert_names_the_program_and_line():
    source = kernel_source("x", 'tl.device_assert(tl.load(x + tl.program_id(0)) > 0, "not positive")')
    with pytest.raises(Fault, match="failed in program 2: not positive") as raised:
        execute(record(source, (3,), torch.tensor([1.0, 2, -3]), debug=True))
    assert (raised.value.remark.code, raised.value.remark.line) == ("device-assert", 4)


@pytest.mark.parametrize(("card", "has_tf32"), [("t4", False), ("a100", True)])
def test_only_a_card_with_tf32_drops_bits_in_a_dot(card, has_tf32):
    body = """
        tile = x + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
        tl.store(tile, tl.dot(tl.load(tile), tl.full((16, 16), 1, tl.float32)))
    """
    x = torch.eye(16) * (1 + 2**-12)
    call = launch("sim", kernel_source("x", body), (1,), x, card=CARDS[card])
    assert ("tf32" in call.code.binary.stages["ptx"]) == has_tf32
    assert x.unique().tolist() == [1 if has_tf32 else 1 + 2**-12]


def test_each_program_has_its_own_histogram(device):
    body = """
        at = 64 * tl.program_id(0) + tl.arange(0, 64)
        tl.store(out + 32 * tl.program_id(0) + tl.arange(0, 32), tl.histogram(tl.load(x + at), 32, mask=at < 150))
    """
    x, out = (random(3, 64).abs() * 9).int() % 32, torch.zeros(3, 32, dtype=torch.int32)
    launch(device, kernel_source("out, x", body), (3,), out, x)
    assert out.tolist() == [row.bincount(minlength=32).tolist() for row in x.flatten()[:150].split(64)]


def test_a_function_with_branches_and_loops_is_mapped_over_lanes(device):
    helpers = """
        @triton.jit
        def steps_and_sum(a, b):
            if a < 0:
                return -1, b
            steps = 0
            while a > 0:
                a //= 2
                steps += 1
            return steps, b + steps

        @triton.jit
        def in_pairs(a0, a1, b0, b1):
            return a0 - b0, a1 - b1
    """
    body = """
        at = 256 * tl.program_id(0) + tl.arange(0, 256)
        steps, total = tl.map_elementwise(steps_and_sum, tl.load(x + at), at)
        tl.store(x + at, 1000 * steps + tl.map_elementwise(in_pairs, total, at, pack=2)[0])
    """
    x = (random(512) * 50).int()
    expected = [-1000 if value < 0 else 1001 * value.bit_length() for value in x.tolist()]
    launch(device, kernel_source("x", body, helpers), (2,), x)
    assert x.tolist() == expected


def test_random_numbers_are_those_of_philox(device):
    body = """
        lanes = tl.arange(0, 1024)
        tl.store(words + lanes, tl.randint(0, lanes))
        tl.store(out + lanes, tl.rand(7, lanes))
        tl.store(out + 1024 + lanes, tl.randn(7, lanes))
    """
    words, out = torch.zeros(1024, dtype=torch.int32), torch.zeros(2, 1024)
    launch(device, kernel_source("words, out", body), (1,), words, out)
    assert unsigned(words)[0] == 0x6627E8D5  # the known answer for a key and a counter of zero
    torch.testing.assert_close(out.mean(1), torch.tensor([0.5, 0]), rtol=0, atol=0.08)
    torch.testing.assert_close(out.var(1), torch.tensor([1 / 12, 1]), rtol=0.15, atol=0)


def test_the_assembly_in_tritons_own_library_runs(device):
    body = """
        tl.extra.cuda.gdc_wait()
        began = tl.extra.cuda.globaltimer()
        tl.extra.cuda.gdc_launch_dependents()
        tl.store(out + 3 * tl.program_id(0), tl.extra.cuda.smid())
        tl.store(out + 3 * tl.program_id(0) + 1, tl.extra.cuda.num_threads())
        tl.store(out + 3 * tl.program_id(0) + 2, (began > 0) & (tl.extra.cuda.globaltimer() >= began))
    """
    out = torch.zeros(300, 3, dtype=torch.int64)
    call = launch(device, kernel_source("out", body), (300,), out, launch_pdl=True)
    assert 1 < len(out[:, 0].unique()) <= call.code.card.multiprocessors
    assert out[:, 1:].unique(dim=0).tolist() == [[128, 1]]
    assert call.code.options.launch_pdl


def test_a_const_pointer_and_hints_to_the_cache_reach_the_compiler(device):
    body = """
        lanes = tl.arange(0, 4)
        values = tl.load(x + lanes, eviction_policy="evict_last")
        tl.store(out + lanes, values + tl.load(y + lanes, cache_modifier=".cg"), cache_modifier=".wt")
    """
    x, y, out = random(4), random(4), torch.zeros(4)
    call = launch(device, kernel_source("out, x: tl.const, y", body), (1,), out, x, y)
    assert torch.equal(out, x + y)
    ptx = as_replay_would(call).kernel.binary.stages["ptx"]
    assert [hint for hint in ("evict_last", ".cg", ".wt") if hint not in ptx] == []


@pytest.mark.skipif(TRITON < (3, 9), reason="new in Triton 3.9")
def test_a_division_may_be_approximate(device):
    x, out = random(4), torch.zeros(4)
    body = "tl.store(out + tl.arange(0, 4), tl.fdiv(tl.load(x + tl.arange(0, 4)), 3.0, approx=True))"
    launch(device, kernel_source("out, x", body), (1,), out, x)
    torch.testing.assert_close(out, x / 3)
