"""Each of the executor's quick ways, against the general one."""

import contextlib
import dataclasses
import functools
import random

import numpy as np
import pytest
import torch

from support.kernels import kernel_source, launch, record
from warpgrade_sandbox.devices import calls
from warpgrade_sandbox.devices.opening import SIMULATOR
from warpgrade_sandbox.devices.sim import atomics, executor, marks, memory, pointers, products, tiles
from warpgrade_sandbox.devices.sim.arithmetic import rounding_to
from warpgrade_sandbox.devices.sim.memory import Access
from warpgrade_sandbox.devices.sim.through_torch import converted, reduced
from warpgrade_sandbox.devices.sim.values import Pointers
from warpgrade_sandbox.devices.work import Address, Watch
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.ir.model import Type

pytestmark = pytest.mark.internals

ROWS, COLUMNS = 8, 32
FIGURES = (
    "start",
    "program_step",
    "jump",
    "row_step",
    "step",
    "turn_step",
    "height",
    "first",
    "width",
    "hole",
)
PLACES = f"""
    pid = tl.program_id(0)
    rows, columns = tl.arange(0, {ROWS})[:, None], tl.arange(0, {COLUMNS})[None, :]
    for turn in range(2):
        at = start + pid * program_step + pid % 2 * jump + rows * row_step + columns * step + turn * turn_step
        live = (pid * {ROWS} + rows < height) & (columns >= first) & (columns < width) & (columns != hole)
        own = out + ((pid * 2 + turn) * {ROWS} + rows) * {COLUMNS} + columns
"""
ACCESSES = {
    "load": "tl.store(own, tl.load(x + at, mask=live, other=pid.to(tl.float32)))",
    "unmasked-load": "tl.store(own, tl.load(x + at))",
    "store": "tl.store(x + at, tl.load(own), mask=live)",
    "in-place": "tl.store(x + at, tl.load(x + at, mask=live) + 1, mask=live)",
    "read-back": "tl.store(x + at, 1.0, mask=live); tl.store(own, tl.load(x + at + 1, mask=live))",
    "atomic": "tl.store(own, tl.atomic_add(x + at, tl.load(own), mask=live, sem='relaxed'), mask=live)",
    "signalling": "tl.store(x + at, tl.atomic_xchg(own, 1.0), mask=live)",
    "in-a-line": "tl.store(own, tl.load(x + at.reshape(256), mask=live.reshape(256)).reshape(8, 32))",
}


@contextlib.contextmanager
def lane_by_lane():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "tile_of", lambda *arguments: None)
        patch.setattr(pointers, "separated", lambda offsets: None)
        patch.setattr(marks, "MAX_UNMARKED", 0)
        patch.setattr(atomics, "LONG_STRETCH", 1 << 40)
        yield


@functools.cache
def call_of(access):
    source = kernel_source(", ".join(("x", "out", *FIGURES)), f"{PLACES}        {ACCESSES[access]}")
    return record(source, (1,), torch.zeros(1), torch.zeros(1), *[2] * len(FIGURES))


def outcome(access, programs, size, figures):
    generator = torch.Generator().manual_seed(0)
    tensors = [torch.randn(n, generator=generator) for n in (size, programs * 2 * ROWS * COLUMNS)]
    call = dataclasses.replace(call_of(access), grid=(programs, 1, 1), arguments=[*tensors, *figures])
    bound, watch, fault = calls.bind(call), Watch(), None
    try:
        SIMULATOR.run([bound], watch)
    except Fault as error:
        fault = error.remark
    allocations = [one.allocation for one in bound.arguments if isinstance(one, Address)]
    return {
        "fault": fault,
        "races": [race.remark for race in watch.races],
        "warnings": watch.warnings,
        "counts": [(one.loaded_bytes, one.stored_bytes, one.lane_bytes) for one in allocations],
        "values": [tensor.numpy().tobytes() for tensor in tensors],
    }


def draw_launch(rng):
    """A tidy layout with a slip or two, in a buffer that just holds it, or just does not."""

    def mostly(usual, *others):
        return usual if rng.random() < 0.8 else rng.choice(others)

    programs, width = rng.randint(1, 6), mostly(COLUMNS, 0, 1, 20, 31)
    program_step, row_step, step, turn_step = rng.choice(
        [
            (ROWS * 2 * width, 2 * width, 1, width),
            (ROWS * width, width, 1, programs * ROWS * width),
            (ROWS, 1, programs * ROWS, programs * ROWS * width),
            (width, programs * width, 1, 0),
        ]
    )
    steps = [mostly(one, 0, one - 1, one + 1, -one) for one in (program_step, row_step, step, turn_step)]
    figures = [mostly(0, -1, 5, 3000), steps[0], mostly(0, 1, -program_step, 700), *steps[1:]]
    figures += [programs * ROWS - rng.choice([0, 0, 3, 9]), mostly(0, 1, 7), width, mostly(-1, 0, 9)]
    start, program_step, jump, row_step, step, turn_step, height, *_ = figures
    turn, pid, row, column = np.ogrid[:2, :programs, :ROWS, : max(1, width)]
    at = start + pid * program_step + pid % 2 * jump + row * row_step + column * step + turn * turn_step
    last = np.where(pid * ROWS + row < height, at, 0).max()
    return programs, max(1, int(last) + rng.choice([0, 1, 1, 2, 2, 50_000])), figures


@pytest.mark.parametrize("access", ACCESSES)
def test_tiles_give_what_single_lanes_give(access, monkeypatch):
    rng, found, endings = random.Random(access), [], set()
    monkeypatch.setattr(memory, "tile_of", lambda *given: found.append(tiles.tile_of(*given)) or found[-1])
    for _ in range(250):
        monkeypatch.setattr(executor, "CHUNK_LANES", ROWS * COLUMNS * rng.choice([2, 3, 100]))
        drawn = draw_launch(rng)
        quick = outcome(access, *drawn)
        with lane_by_lane():
            assert quick == outcome(access, *drawn), drawn
        endings.add(quick["fault"] is None)
    assert endings == {True, False}
    assert {tile is None for tile in found} == {True, False}


@pytest.mark.parametrize("n", [0, 1, 127, 128])
def test_a_choice_that_every_lane_makes_alike(n):
    body = "at = tl.program_id(0) * 64 + tl.arange(0, 64); tl.store(out + at, tl.where(at < n, 7, -at))"
    out, at = torch.zeros(128, dtype=torch.int32), torch.arange(128)
    launch("sim", kernel_source("out, n", body), (2,), out, n)
    assert out.tolist() == torch.where(at < n, 7, -at).tolist()


def tile_of(bases, lanes, nbytes=1 << 20):
    parts = (np.array(part, np.int64) for part in ([[0]], np.reshape(bases, (-1, 1)), [lanes]))
    return tiles.tile_of(Pointers(*parts), None, Type("f32", (len(lanes),), True), len(bases), nbytes)


LINE = 4 * np.arange(512)


@pytest.mark.parametrize(
    ("bases", "lanes"),
    [
        ([2], LINE),
        ([0, 4098], LINE),
        ([0, 4096, 8194], LINE),
        ([0, 4096, -4], LINE),
        ([0], LINE // 2),
        ([0], LINE + (LINE == 400) * 4),
        ([0], LINE << 61),
        ([0, 1 << 62, -(1 << 63), -(1 << 62), 0], LINE),
        ([(1 << 63) - 4], LINE),
        ([(1 << 20) - 2044], LINE),
    ],
)
def test_what_is_misaligned_uneven_or_wraps_is_no_tile(bases, lanes):
    assert tile_of([0, (1 << 20) - 2048], LINE)
    assert tile_of(bases, lanes) is None


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_offsets_that_wrap_keep_their_values_when_they_are_separated(dtype):
    rng, limits, answers = np.random.default_rng(0), np.iinfo(dtype), set()
    for _ in range(300):
        firsts = rng.choice(np.array([limits.min, -5, 0, 9, limits.max - 7, limits.max], dtype), (3, 1))
        offsets = firsts + rng.choice(np.array([-2, 0, 3, 8, limits.max], dtype), (1, 3))
        offsets[1:2, 1] += dtype(rng.random() < 0.2)
        if parts := tiles.separated(offsets):
            assert (parts[0] + parts[1] == offsets).all()
        answers.add(parts is None)
    assert answers == {True, False}


def draw_access(rng, programs):
    lanes, step = rng.choice([1, 4]), rng.choice([12, 12, 12, 13, 4])
    start = rng.choice([0, 0, 36, 72]) + rng.choice([0, 4, 8, 9])
    window = (start, (len(programs), lanes), (step, 1))
    if rng.random() < 0.2:
        return Access(None, 4, None, programs, tiles.places(window) // rng.choice([1, 2]))
    return Access(None, 4, None, programs, window=window)


def test_marks_that_are_put_off_find_the_same_clashes(monkeypatch):
    rng, granules = random.Random(0), marks.Granules(4, 200, is_sparse=False)
    groups = [np.array(group)[:, None] for group in ([0, 1, 2], [0, 1, 2], [3, 4, 5], [2, 1, 0], [1])]
    for _ in range(1500):
        monkeypatch.setattr(marks, "MAX_UNMARKED", rng.choice([300, 10_000]))
        late = marks.Marks(granules)
        monkeypatch.setattr(marks, "MAX_UNMARKED", 0)
        prompt = marks.Marks(granules)
        for _ in range(5):
            access = draw_access(rng, rng.choice(groups))
            if rng.random() < 0.6:
                one, other = (each.clashes(access) for each in (late, prompt))
                assert np.all((False if one is None else one) == (False if other is None else other))
            if rng.random() < 0.8:
                late.add(access)
                prompt.add(access)


def test_programs_that_keep_to_their_rows_are_marked_only_once_too_much_is_put_off(monkeypatch):
    blanks, blank = [], marks.Granules.blank
    monkeypatch.setattr(marks.Granules, "blank", lambda self: blanks.append(self) or blank(self))
    history, programs = marks.Marks(marks.Granules(4, 20_000, is_sparse=False)), np.array([[0], [1]])
    for column in range(10_000):
        access = Access(None, 4, None, programs, window=(column, (2, 1), (10_000, 1)))
        assert history.clashes(access) is None
        history.add(access)
        assert column > 100 or not blanks
    assert blanks


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


@pytest.mark.parametrize("with_nans", [False, True])
def test_float16_is_converted_and_computed_as_numpy_does(with_nans):
    rng = np.random.default_rng(0)
    halves = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        exact = halves.astype(np.float32).view(np.int32)
        around_ties = [exact + beside for beside in (0, 0xFFF, 0x1000, 0x1001)]
        singles = np.concatenate([*around_ties, rng.integers(-(1 << 31), 1 << 31, 1 << 16, np.int32)])
        singles = singles.view(np.float32)
        if not with_nans:
            halves, singles = halves[np.isfinite(halves) & (halves != 0)], singles[~np.isnan(singles)]
        for array, other in ((halves, np.dtype("f4")), (singles, np.dtype("f2"))):
            turned, repeated = array[:6000].reshape(60, 100).T, np.broadcast_to(array, (2, len(array)))
            for seen in (array, array[::-3], turned, repeated):
                assert_same_bits(converted(seen, other), seen.astype(other))
        for function in (np.add, np.subtract, np.multiply, np.divide):
            others = rng.permutation(halves)
            assert_same_bits(rounding_to("f16", function)(halves, others), function(halves, others))


@pytest.mark.parametrize("ufunc", [np.fmax, np.fmin, np.maximum, np.minimum, np.add])
@pytest.mark.parametrize("row", [2, 16, 64, 512])
@pytest.mark.parametrize("odd_ones", [(), (np.inf, -np.inf), (np.nan, -np.nan), (0.0, -0.0)])
def test_reductions_have_numpys_bits(ufunc, row, odd_ones):
    rng = np.random.default_rng(0)
    array = rng.standard_normal((9, 128, row), np.float32)
    if odd_ones:
        array[0] = rng.choice(odd_ones, array[0].shape)
        array[1, :, 1] = odd_ones[0]
    with np.errstate(all="ignore"):
        for axis in (1, 2):
            assert_same_bits(reduced(ufunc, array, axis), ufunc.reduce(array, axis))


@pytest.mark.parametrize("programs", [(1, 1), (19, 1), (1, 19), (19, 19)])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_a_product_in_parts_is_the_whole(programs, batch):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, (count, *batch, 64, 64)).astype(np.float32) for count in programs)
    assert_same_bits(products._product(a, b.swapaxes(-1, -2)), a @ b.swapaxes(-1, -2))
