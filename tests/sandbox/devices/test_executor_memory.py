"""Bounds and races, against a plain count of who touches what."""

import dataclasses
import functools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from support.kernels import execute, kernel_source, record
from warpgrade_sandbox.devices import calls
from warpgrade_sandbox.devices.opening import SIMULATOR
from warpgrade_sandbox.devices.sim import executor
from warpgrade_sandbox.devices.work import Watch
from warpgrade_sandbox.faults import Fault

pytestmark = pytest.mark.internals


@functools.cache
def strided_store():
    body = """
        lanes = tl.arange(0, 128)
        pid = tl.program_id(0)
        tl.store(out + start + pid * row_step + lanes * lane_step, pid * differs + 1, mask=lanes < n - pid * ragged)
    """
    source = kernel_source("out, start, row_step, lane_step, n, ragged, differs", body)
    return record(source, (1,), torch.zeros(1, dtype=torch.int32), 2, 2, 2, 2, 2, 2)


@settings(max_examples=400)
@given(
    programs=st.integers(1, 9),
    start=st.integers(-2, 40),
    row_step=st.integers(-3, 3) | st.integers(90, 140),
    lane_step=st.integers(-1, 9),
    n=st.integers(0, 128) | st.integers(90, 128),
    ragged=st.integers(0, 1),
    differs=st.integers(0, 1),
    slack=st.integers(-1, 1),
    chunk=st.sampled_from([1, 4, 100]),
)
def test_any_strided_store(programs, start, row_step, lane_step, n, ragged, differs, slack, chunk):
    written = {}
    for pid in range(programs):
        for lane in range(n - pid * ragged):
            written.setdefault(start + pid * row_step + lane * lane_step, set()).add(pid * differs + 1)
    out = torch.zeros(max(1, max(written, default=0) + 1 + slack), dtype=torch.int32)
    arguments = [out, start, row_step, lane_step, n, ragged, differs]
    call = dataclasses.replace(strided_store(), grid=(programs, 1, 1), arguments=arguments)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(executor, "CHUNK_LANES", 128 * chunk)
        run = functools.partial(execute, call)

    if any(not 0 <= place < len(out) for place in written):
        with pytest.raises(Fault, match="of its buffer"):
            run()
    elif any(len(values) > 1 for values in written.values()):
        assert run().remark.code == "race"
    else:
        assert run() is None
        assert out.tolist() == [min(written.get(place, {0})) for place in range(len(out))]


@pytest.mark.parametrize(
    ("access", "expected"),
    [
        ("tl.load(x + pid + 1)", "load reads past the end of its buffer: program 3 touches element 4 of `x`"),
        ("tl.load(x + pid - 1)", "before the start of its buffer: program 0 touches element -1 of `x`"),
        ("tl.load(x + pid.to(tl.int64) * 2**61)", "program 1"),
        ("tl.atomic_add(x + 4, 1.0)", "past the end"),
    ],
)
def test_an_access_outside_names_the_argument_program_and_line(access, expected):
    source = kernel_source("out, x", f"pid = tl.program_id(0)\ntl.store(out + pid, {access})")
    with pytest.raises(Fault, match=expected) as raised:
        execute(record(source, (4,), torch.zeros(4), torch.zeros(4)))
    assert (raised.value.remark.code, raised.value.remark.line) == ("out-of-bounds", 5)


def test_the_bounds_are_the_allocations_and_not_the_views():
    whole = torch.arange(8.0)
    source = kernel_source("x", "tl.store(x, tl.load(x - 2) + tl.load(x + 5))")
    assert execute(record(source, (1,), whole[2:4])) is None
    assert whole[2] == 7


@pytest.mark.parametrize("chunk_lanes", [1, 1000])
@pytest.mark.parametrize(
    ("body", "races"),
    [
        ("tl.store(x + pid, 1.0); tl.store(out + pid, tl.load(x + (pid + 1) % 4))", True),
        ("tl.store(out + pid, tl.load(x + (pid + 3) % 4)); tl.store(x + pid, 1.0)", True),
        ("tl.atomic_add(x, 1.0); tl.store(out + pid, tl.load(x))", True),
        ("tl.store(x.to(tl.pointer_type(tl.int8)) + pid, 1); tl.store(out + pid, tl.load(x))", True),
        ("tl.store(x + pid, 1.0); tl.store(out + pid, tl.load(x + pid))", False),
        ("tl.store(x, 1.0)", False),
        ("tl.atomic_add(x, pid * 1.0)", False),
        ("tl.store(out + pid, tl.load(x))", False),
    ],
)
def test_a_race_is_found_whichever_program_runs_first(body, races, chunk_lanes, monkeypatch):
    monkeypatch.setattr(executor, "CHUNK_LANES", chunk_lanes)
    source = kernel_source("out, x", f"pid = tl.program_id(0)\n{body}")
    assert (execute(record(source, (4,), torch.zeros(4), torch.zeros(4))) is not None) == races


def test_two_arguments_in_one_allocation_share_their_history():
    x = torch.zeros(5)
    source = kernel_source("out, x", "tl.store(out + tl.program_id(0), tl.load(x + tl.program_id(0)) + 1)")
    assert execute(record(source, (4,), x[1:], x)).remark.code == "race"


@pytest.mark.parametrize("programs", [1, 3])
@pytest.mark.parametrize(
    ("store", "races"),
    [
        ("tl.store(out + lanes // 2, lanes)", True),
        ("tl.store(out + lanes * 0, lanes, lanes < 2)", True),
        ("tl.store(out + lanes // 2, lanes // 2)", False),
        ("tl.store(out + lanes // 2, lanes, lanes % 2 == 0)", False),
    ],
)
def test_lanes_of_one_store_race_if_they_put_different_values_at_one_address(store, races, programs):
    source = kernel_source("out", f"lanes = tl.arange(0, 8); out += 8 * tl.program_id(0)\n{store}")
    race = execute(record(source, (programs,), torch.zeros(24)))
    assert (race and (race.remark.message[:18], race.remark.line)) == (
        ("Lanes of one store", 5) if races else None
    )


@pytest.mark.parametrize("programs", [1, 3])
@pytest.mark.parametrize(
    ("first", "load", "warns"),
    [
        ("tl.store(x + lanes, lanes)", "tl.load(x + 7 - lanes)", True),
        ("tl.store(x + lanes, lanes, lanes <= pid + 3)", "tl.load(x + 3)", True),
        ("tl.debug_barrier(); tl.store(x + lanes, lanes)", "tl.load(x + 3)", True),
        ("tl.store(x + lanes, lanes); tl.debug_barrier()", "tl.load(x + 7 - lanes)", False),
        ("tl.store(x + lanes, lanes)", "tl.load(x + lanes, lanes <= pid)", False),
        ("tl.store(x + lanes // 2, lanes // 2)", "tl.load(x + lanes // 2)", False),
        ("tl.store(x + lanes, lanes, lanes < 4)", "tl.load(x + 5)", False),
        ("tl.store(x + 3, 1.0)", "tl.load(x + 3)", False),
    ],
)
def test_reading_what_another_lane_stored_needs_a_barrier(first, load, warns, programs):
    body = f"pid = tl.program_id(0); lanes = tl.arange(0, 8); x += 8 * pid\n{first}\n"
    source = kernel_source("out, x", f"{body}tl.store(out + 8 * pid + lanes, {load})")
    call = record(source, (programs,), torch.zeros(24), torch.zeros(24))
    SIMULATOR.run([calls.bind(call)] * 2, watch := Watch())
    assert not watch.races
    assert [(remark.code, remark.line) for remark in watch.warnings] == [("missing-barrier", 6)] * warns
