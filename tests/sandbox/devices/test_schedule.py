"""Many small launches run together, against the same work run strictly in order."""

import dataclasses
import functools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from support.kernels import kernel_source, record
from warpgrade_sandbox.devices.opening import SIMULATOR
from warpgrade_sandbox.devices.sim import executor, schedule
from warpgrade_sandbox.devices.work import Address, Allocation, BoundLaunch, BoundTorchStep, Watch
from warpgrade_sandbox.faults import Fault

pytestmark = pytest.mark.internals

WIDTH = 8
BODIES = {
    "map": "tl.store(b + i, tl.load(a + i, i < n) * 0.5 + k, i < n)",
    "sum": "tl.store(b + pid, tl.sum(tl.load(a + i, i < n, 0.0)))",
    "scale": "tl.store(b + i, tl.load(b + i, i < n) * tl.load(a), i < n)",
    "add": "tl.atomic_add(b + i % 2, tl.load(a + i, i < n), i < n)",
    "loop": "for j in range(n % 3):\n    tl.store(b + 2 * pid + j, tl.load(a + j) + k)",
    "collide": "tl.store(b + i // 2, tl.load(a + i, i < n), i < n)",
    "reverse": "tl.store(b + i, k + i, i < n)\ntl.store(a + i, tl.load(b + (i ^ 1), (i ^ 1) < n), i < n)",
    "bytes": "tl.store(b.to(tl.pointer_type(tl.int8)) + 4 * i, tl.load(a + i, i < n).to(tl.int8), i < n)",
    "promise": "tl.store(b + tl.multiple_of(n + 2 * pid, 2) - n, k)",
}


@functools.cache
def kernel(name):
    body = f"pid = tl.program_id(0); i = 4 * pid + tl.arange(0, 4)\n{BODIES[name]}"
    blank_lines = "\n" * 10 * list(BODIES).index(name)  # so that each has lines of its own
    return record(blank_lines + kernel_source("a, b, n, k", body), (1,), *[torch.zeros(1)] * 2, 3, 0.5).code


class Memory:
    """A place is a row of a matrix, scratch that all rounds share, or scratch of one round's own."""

    def __init__(self, rounds):
        self.block = torch.randn((rounds + 1) * WIDTH * 6, generator=torch.Generator().manual_seed(0))
        self.allocations, self._tensors, self._rounds, self._end = {}, {}, rounds, 0

    def place(self, name, round_):
        key = (name, round_) if name.startswith("own") else (name[0], None)
        if name == "own of the round before":
            key = ("own", max(0, round_ - 1))
        rows = self._rounds + 1 if name[0] in "xy" else 1
        if key not in self.allocations:
            tensor = self._tensors[key] = self.block[self._end : self._end + rows * WIDTH]
            self.allocations[key], self._end = (
                Allocation(tensor.data_ptr(), tensor.nbytes),
                self._end + rows * WIDTH,
            )
        start = WIDTH * (round_ + name.endswith("next")) if rows > 1 else 0
        return Address(self.allocations[key], 4 * start), self._tensors[key][start : start + WIDTH]


def torch_step(name, run, sources, target):
    fields = run, frozenset(source.allocation for source in sources), frozenset([target.allocation])
    if not name.startswith("located"):
        return BoundTorchStep(*fields)
    extents = {}
    for place in (*sources, target):
        offsets = [other.offset for other in (*sources, target) if other.allocation is place.allocation]
        extents[place.allocation] = range(min(offsets), max(offsets) + 4 * WIDTH)
    return BoundTorchStep(*fields, extents)


def make_work(memory, rounds, steps, odd_round=None, odd_n=0):
    work = []
    for round_ in range(rounds):
        for name, source, target, n in steps:
            (a, read), (b, written) = memory.place(source, round_), memory.place(target, round_)
            if name.endswith("fill"):
                work.append(torch_step(name, functools.partial(written[:n].fill_, round_), [], b))
            elif name.endswith("copy"):
                work.append(torch_step(name, functools.partial(written.copy_, read), [a], b))
            else:
                count = odd_n if round_ == odd_round else n
                work.append(BoundLaunch(kernel(name), (-(-count // 4), 1, 1), [a, b, count, round_ / 3]))
    return work


def outcome(start, rounds, *plan):
    memory = Memory(rounds)
    run, seen = start(make_work(memory, rounds, *plan)), []
    for _ in range(2):  # what a first run has learnt must not spoil a second
        fault = None
        try:
            run(watch := Watch())
        except Fault as error:
            fault = error.remark
        traffic = [
            dataclasses.astuple(dataclasses.replace(a, _views={}))[2:5] for a in memory.allocations.values()
        ]
        findings = fault, [race.remark for race in watch.races], sorted(watch.warnings, key=lambda w: w.line)
        seen.append((memory.block.numpy().tobytes(), traffic, findings))
    return seen


def in_order(work):
    return functools.partial(schedule.run_in_order, work)


PLACES = st.sampled_from(["x", "y", "own", "own too", "scratch"] * 3 + ["y next", "own of the round before"])
STEPS = st.tuples(
    st.sampled_from([*BODIES, "map", "sum", "fill", "copy", "located fill", "located copy"]),
    PLACES,
    PLACES,
    st.integers(1, WIDTH),
)


@settings(max_examples=80)
@given(
    rounds=st.integers(8, 12) | st.just(35),
    steps=st.lists(STEPS, min_size=1, max_size=3),
    odd_round=st.none() | st.integers(0, 11),
    odd_n=st.integers(0, WIDTH + 2),
    chunk=st.sampled_from([5, 1000]),
)
def test_any_loop_over_rows_does_what_it_does_in_order(rounds, steps, odd_round, odd_n, chunk):
    plan = rounds, steps, odd_round, odd_n
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(executor, "CHUNK_LANES", 4 * chunk)
        assert outcome(SIMULATOR.prepare, *plan) == outcome(in_order, *plan)


@pytest.mark.parametrize(
    "steps",
    [
        [("map", "x", "y", 7)],
        [("map", "x", "y", 7), ("map", "y", "y", 7)],
        [("map", "x", "own", 7), ("map", "own", "y", 7)],
        [("sum", "x", "scratch", 4), ("scale", "scratch", "y", 7)],
        [("fill", "own", "own", 2), ("add", "x", "own", 7), ("scale", "own", "y", 7)],
        [("fill", "scratch", "scratch", 2), ("add", "x", "scratch", 7), ("scale", "scratch", "y", 7)],
        [("located fill", "y", "y", 8), ("add", "x", "y", 7), ("located copy", "y", "own", 8)],
        [("located fill", "scratch", "scratch", 2), ("add", "x", "scratch", 7), ("scale", "scratch", "y", 7)],
        [("copy", "x", "own", 8), ("map", "own", "own too", 8), ("copy", "own too", "y", 8)],
    ],
)
def test_the_usual_loops_need_no_launch_by_itself(steps, monkeypatch):
    expected = outcome(in_order, 40, steps)
    monkeypatch.delattr(executor.Executor, "launch")
    assert outcome(SIMULATOR.prepare, 40, steps) == expected


def test_allocations_that_share_memory_keep_their_order():
    x = torch.zeros(WIDTH)
    addresses = (Address(Allocation(x.data_ptr(), x.nbytes), 0) for _ in range(20))
    SIMULATOR.run([BoundLaunch(kernel("map"), (1, 1, 1), [a, a, 4, 1.0]) for a in addresses])
    assert x[0] == 2 - 0.5**19
