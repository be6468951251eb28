"""What is learnt of one launch without running it."""

import dataclasses
import math
import random

import pytest
import torch

from support.kernels import allocator, kernel_source, record
from warpgrade.grading.reporting.advice import Setting, advise, is_pipelined
from warpgrade.grading.reporting.roofline import roof
from warpgrade.problems.folder import find_problem
from warpgrade_sandbox.devices.calls import bind
from warpgrade_sandbox.diagnose.speed import study
from warpgrade_sandbox.kernels.instructions import build_of
from warpgrade_sandbox.protocol.cards import CARDS

pytestmark = pytest.mark.internals
H100 = CARDS["h100"]
X = torch.zeros(64)  # far too short for these kernels, which shows that nothing is read


def studied(parameters, body, grid, *arguments, build=None, helpers="", **options):
    """`build` is "capture" or "replay", which compile different texts."""
    with allocator():
        call = record(kernel_source(parameters, body, helpers), grid, *arguments, **options)
    code, built = call.code, None
    if build:
        compiled = code if build == "capture" else dataclasses.replace(code, ir=code.program.clean_text)
        built = build_of(code.program, compiled.binary, is_clean=build == "replay")
    return study(bind(call), kernel="", name="", line=1, config=None, launches=1, build=built)


def advised(found, is_large=True, **setting):
    return set(advise([found], Setting(H100, is_large, **setting)))


def sectors(found):
    return [(one.sectors_touched, one.sectors_needed, one.turns) for one in found.transfers]


TILE = """
rows, columns = tl.arange(0, 16)[:, None], tl.arange(0, 32)[None, :]
tl.store(x + tl.program_id(0) * jump + rows * down + columns * across, 1, (rows < height) & (columns < width))
"""


@pytest.mark.parametrize("seed", range(4))
def test_sectors_are_those_that_counting_gives(seed):
    rng, x = random.Random(seed), X.to((torch.float32, torch.int8)[seed % 2])
    for _ in range(20):
        # Odd numbers above 1, so that one compile serves all.
        jump, down, across, height, width = numbers = [
            rng.randrange(3, top, 2) for top in (99, 300, 12, 20, 40)
        ]
        programs = rng.randint(1, 50)
        found = studied("x, jump, down, across, height, width", TILE, (programs,), x, *numbers)
        places = {
            x.itemsize * ((programs - 1) // 2 * jump + row * down + column * across)
            for row in range(min(16, height))
            for column in range(min(32, width))
        }
        assert sectors(found) == [
            (len({at // 32 for at in places}), math.ceil(len(places) * x.itemsize / 32), 1)
        ]


def test_loops_branches_and_calls_are_followed_and_data_leave_an_address_unknown():
    body = """
    lanes = tl.arange(0, 64)
    if tl.program_id(0) >= n:
        return
    at = x + lanes
    for i in range(n):
        for j in range(2, 9, 3):
            tl.store(at, 1.0)
            at += 64
    for i in range(n, 0):
        tl.store(x + 3 * lanes, 2.0)
    if n > 7:
        spread(at + lanes)
    else:
        tl.store(x + 5 * lanes, 3.0)
    index = tl.load(x + lanes).to(tl.int32)
    k = 0
    while k < tl.max(index):
        tl.atomic_add(x + index, 1.0)
        k += 1
    tl.store(x + lanes, 1.0, lanes < 0)
    """
    helper = "@triton.jit\ndef spread(at):\n    tl.store(at, 4.0)"
    found = studied("x, n", body, (9,), X, 10, helpers=helper)
    assert sectors(found) == [(8, 8, 30), (16, 8, 1), (8, 8, 1), (None, 8, None)]
    assert [one.kind for one in found.transfers] == ["store", "store", "load", "atomic"]
    assert studied("x, n", body, (99,), X, 10, helpers=helper).transfers == []


@pytest.mark.parametrize("build", ["capture", "replay"])
def test_each_access_of_one_line_has_its_own_vector_width(build):
    body = """
    at = tl.arange(0, 1024)
    tl.store(h + at, tl.load(x + at) + tl.load(x + 3 * at) + tl.load(h + 3 * at))
    """
    found = studied("x, h", body, (1,), X, X.half(), build=build)
    assert [one.vector_bytes for one in found.build.instructions] == [16, 4, 2, 16]
    assert [one.tensor for one in found.transfers] == ["x", "x", "h", "h"]


ADD = "at = tl.program_id(0) * B * GAP + tl.arange(0, B) * GAP\ntl.store(x + at, tl.load(x + at))"


@pytest.mark.parametrize(
    ("programs", "block", "gap", "wanted"),
    [
        (4096, 1024, 1, set()),
        (4096, 1024, 2, set()),
        (4096, 1024, 4, {"uncoalesced"}),
        (32768, 128, 1, {"small-blocks"}),
        (32768, 512, 1, set()),
        (4096, 128, 1, set()),
        (64, 1024, 1, {"idle-multiprocessors"}),
        (128, 1024, 1, set()),
        (140, 1024, 1, {"idle-multiprocessors"}),
    ],
)
def test_advice_on_a_pass_over_memory(programs, block, gap, wanted):
    found = studied("x, B: tl.constexpr, GAP: tl.constexpr", ADD, (programs,), X, block, gap)
    assert advised(found) == wanted
    assert advised(found, is_large=False) == wanted & {"uncoalesced"}
    assert advised(found, has_gaps=True) == wanted - {"uncoalesced"}


def test_a_light_launch_beside_a_heavy_one_gets_no_advice():
    heavy, light = (
        studied("x, B: tl.constexpr, GAP: tl.constexpr", ADD, (n,), X, 1024, g)
        for n, g in ((4096, 1), (1, 8))
    )
    assert advised(light) == {"uncoalesced", "idle-multiprocessors"}
    assert advise([heavy, light], Setting(H100, is_large=True)) == {}


DOT = """
lanes = tl.arange(0, 64)
tile, total = lanes[:, None] * n + lanes[None, :], tl.zeros((64, 64), tl.float32)
for k in range(0, n, 64):
    a = tl.load(x + tile + k)
    total = tl.dot(a, a, total)
tl.store(x + tile, total)
"""
WHILE = DOT.replace("for k in range(0, n, 64):", "k = 0\nwhile k < n:").replace(
    "    total = tl", "    k += 64\n    total = tl"
)
DESCRIBED = DOT.replace("tl.load(x + tile + k)", "tiles.load([0, k])").replace(
    "for k", "tiles = tl.make_tensor_descriptor(x, [n, n], [n, 1], [64, 64])\nfor k"
)
IEEE = DOT.replace("a, total)", 'a, total, input_precision="ieee")')
DOTS = {
    "good": (DOT, torch.half, 3, (True, True), set()),
    "one-stage": (DOT, torch.half, 1, (True, False), {"not-pipelined"}),
    "the-loops-own-stages": (DOT.replace("range(0, n, 64)", "tl.range(0, n, 64, num_stages=1)"),
        torch.half, 3, (True, False), {"not-pipelined"}),
    "while": (WHILE, torch.half, 3, (True, False), {"not-pipelined"}),
    "described": (DESCRIBED, torch.half, 3, (True, True), set()),
    "described-one-stage": (DESCRIBED, torch.half, 1, (True, False), {"not-pipelined"}),
    "widened": (IEEE.replace("+ k)", "+ k).to(tl.float32)"), torch.half, 1, (False, False), {"no-tensor-cores"}),
    "float32": (IEEE, torch.float, 1, (False, False), set()),
}  # fmt: skip


@pytest.mark.thorough("the-loops-own-stages", "float32")
@pytest.mark.parametrize("name", DOTS)
def test_a_dot_shows_its_tensor_cores_and_its_pipeline(name):
    body, dtype, stages, facts, wanted = DOTS[name]
    found = studied("x, n", body, (1024,), X.to(dtype), 2048, build="replay", num_stages=stages)
    (dot,) = found.products
    assert (found.build.instructions[dot.number].uses_tensor_cores, is_pipelined(found, dot)) == facts
    assert (dot.tile, advised(found)) == ((64, 64, 64), wanted)


def test_spills_are_advised_on_at_the_widest_tile():
    body = "at = tl.arange(0, 4096)\nv = tl.load(x + at)\ntl.store(x + at, v / tl.sum(v))"
    found = studied("x", body, (1024,), X, build="replay", num_warps=1, maxnreg=32)
    assert advise([found], Setting(H100, is_large=True))["spills"].line == 5
    assert advised(studied("x", body, (1024,), X, build="replay")) == set()


def test_the_roofs_are_the_cards_peaks():
    def benchmark(slug):
        spec = find_problem(slug).spec
        return spec.case(spec.cases[-1], 0)

    # 3.35 TB/s; and 132 multiprocessors at 1.98 GHz, each with 4,096 FLOP a cycle.
    assert roof(benchmark("vector-add"), None, H100) == (pytest.approx(15.0, abs=0.05), "memory")
    assert roof(benchmark("matmul"), 2 * 2048**3, H100) == (pytest.approx(16.05, abs=0.05), "arithmetic")
    assert roof(benchmark("matmul"), 1, H100.model_copy(update={"capability": 999})) is None
