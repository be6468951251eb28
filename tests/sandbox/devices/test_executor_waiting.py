"""Programs that wait for each other: they finish, their races are seen, and a deadlock is named."""

import dataclasses
import functools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from support.kernels import execute, kernel_source, record
from warpgrade_sandbox.devices.sim import executor
from warpgrade_sandbox.faults import Fault

pytestmark = pytest.mark.internals

PROLOGUE = "pid, n, lanes = tl.program_id(0), tl.num_programs(0), tl.arange(0, 8)\n"
FIRST_LINE = 5
HELPERS = """
@triton.jit(noinline=True)
def take(lock):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
"""


@functools.cache
def recorded(body):
    source = kernel_source("out, data, flags", PROLOGUE + body.strip("\n"), HELPERS)
    return record(source, (1,), *(torch.zeros(1, dtype=torch.int32) for _ in range(3)))


def run(body, programs):
    """Gives `out`, and the race."""
    tensors = [torch.zeros(8 * programs + 8, dtype=torch.int32) for _ in range(3)]
    race = execute(dataclasses.replace(recorded(body), grid=(programs, 1, 1), arguments=tensors))
    return tensors[0].tolist(), race


@pytest.fixture(params=[1, 3, 1000])
def _in_step(request, monkeypatch):
    monkeypatch.setattr(executor, "CHUNK_LANES", 8 * request.param)


SPIN = "while tl.atomic_cas(flags, 0, 1) == 1:\n    pass\n"
ADD = "tl.store(out + lanes, tl.load(out + lanes) + pid)\ntl.debug_barrier()\n"
UNLOCK = "tl.atomic_xchg(flags, 0)\n"


def indented(body):
    return "".join(f"    {line}\n" for line in body.splitlines())


# Each leaves the sum of the programs' numbers in out[0].
SUMS = {
    "lock": SPIN + ADD + UNLOCK,
    "lock by exchange": "while tl.atomic_xchg(flags, 1, sem='acquire') == 1:\n    pass\n"
    + ADD
    + "tl.atomic_xchg(flags, 0, sem='release')",
    "lock freed by a store": SPIN + ADD + "tl.store(flags, 0)",
    "lock in a call": "take(flags)\n" + ADD + UNLOCK,
    "lock after an early return": "if pid == 0:\n    return\n" + SPIN + ADD + UNLOCK,
    "lock in a loop": "for _ in range(pid):\n" + indented(SPIN + ADD.replace("pid", "1") + UNLOCK),
    "test, then test and set": """
while tl.atomic_cas(flags, 0, 1) == 1:
    while tl.load(flags, volatile=True) == 1:
        pass
"""
    + ADD
    + UNLOCK,
    "work inside the loop": """
done = False
while not done:
    if tl.atomic_cas(flags, 0, 1) == 0:
        tl.store(out, tl.load(out) + pid)
        tl.atomic_xchg(flags, 0)
        done = True
""",
    "lock with a count, as in the layer norm tutorial": SPIN
    + """
mine = tl.full((8,), 0, tl.int32) + pid
if tl.load(flags + 1) == 0:
    tl.atomic_xchg(flags + 1, 1)
else:
    mine += tl.load(out + lanes)
tl.store(out + lanes, mine)
"""
    + UNLOCK,
    "tickets": "ticket = tl.atomic_add(flags, 1)\nwhile tl.atomic_add(flags + 1, 0) != ticket:\n    pass\n"
    + ADD
    + "tl.atomic_add(flags + 1, 1)",
    "turnstile, backwards": "while tl.load(flags, volatile=True) != n - 1 - pid:\n    pass\n"
    + ADD
    + "tl.atomic_xchg(flags, n - pid)",
    "turnstile read past the cache": """
turn = tl.load(flags, cache_modifier='.cg')
while turn != n - 1 - pid:
    turn = tl.load(flags, cache_modifier='.cg')
"""
    + ADD
    + "tl.atomic_xchg(flags, turn + 1)",
    "turn read under a lock": "turn = -1\nwhile turn != n - 1 - pid:\n"
    + indented(SPIN + "turn = tl.load(data)\n" + UNLOCK)
    + SPIN
    + ADD
    + "tl.store(data, turn + 1)\n"
    + UNLOCK,
    "relaxed spin, then a fence": """
while tl.atomic_add(flags, 0, sem='relaxed') != pid:
    pass
tl.atomic_add(flags, 0, sem='acquire')
"""
    + ADD
    + "tl.atomic_add(flags, 1, sem='release')",
    "compare and swap": """
old = tl.load(out)
while tl.atomic_cas(out, old, old + pid) != old:
    old = tl.load(out)
""",
    "chain of flags": """
total = pid
if pid < n - 1:
    while tl.load(flags + pid + 1, volatile=True) == 0:
        pass
    total += tl.load(data + pid + 1)
tl.store(data + pid, total)
tl.store(out + pid, total)
tl.debug_barrier()
tl.store(flags + pid, 1)
""",
    "stream-K": """
if pid == 0:
    total = 0
    for other in range(1, n):
        while tl.atomic_cas(flags + other, 1, 1) != 1:
            pass
        total += tl.load(data + other)
    tl.store(out, total)
else:
    tl.store(data + pid, pid)
    tl.atomic_xchg(flags + pid, 1)
""",
    "look back": """
tl.store(data + 2 * pid, pid)
tl.atomic_xchg(flags + pid, 1)
total, back = pid, pid - 1
while back >= 0:
    state = tl.atomic_add(flags + back, 0)
    if state > 0:
        total += tl.load(data + 2 * back + state - 1)
        back = tl.where(state == 2, -1, back - 1)
tl.store(data + 2 * pid + 1, total)
tl.atomic_xchg(flags + pid, 2)
tl.store(out, total, pid == n - 1)
""",
    "barriers across the grid": """
total = 0
for lap in range(n):
    tl.store(data + pid, pid + lap)
    for half in range(2):
        tl.atomic_add(flags, 1)
        while tl.atomic_add(flags, 0) < n * (2 * lap + half + 1):
            pass
        if half == 0:
            total += tl.load(data + (pid + lap) % n) - lap
tl.store(out + pid, total)
""",
    "the last one finishes": """
tl.store(data + pid, pid)
if tl.atomic_add(flags, 1) == n - 1:
    total = 0
    for other in range(n):
        total += tl.load(data + other)
    tl.store(out, total)
    tl.store(flags, 0)
""",
    "queue of work": """
task = tl.atomic_add(flags, 1, sem='relaxed')
while task < n:
    tl.store(data + task, task)
    tl.atomic_add(out, tl.load(data + task), sem='relaxed')
    task = tl.atomic_add(flags, 1, sem='relaxed')
""",
    "a spinner that keeps writing": """
if pid == 0:
    while tl.atomic_add(flags, 0) < n - 1:
        tl.store(data, tl.load(data) + 1)
else:
    tl.atomic_add(out, pid)
    tl.atomic_add(flags, 1)
""",
}


@pytest.mark.usefixtures("_in_step")
@pytest.mark.parametrize("name", SUMS)
def test_programs_that_wait_for_each_other_finish_without_a_race(name):
    out, race = run(SUMS[name], 11)
    assert (out[0], race) == (55, None)


@pytest.mark.parametrize("name", ["lock", "turnstile, backwards", "chain of flags", "the last one finishes"])
def test_so_do_many(name):
    out, race = run(SUMS[name], 700)
    assert (out[0], race) == (700 * 699 // 2, None)


RACES = {
    "unlock before the store": SPIN + "total = tl.load(out) + pid\n" + UNLOCK + "tl.store(out, total)",
    "load before the lock": "total = tl.load(out) + pid\n" + SPIN + "tl.store(out, total)\n" + UNLOCK,
    "two locks for one sum": (SPIN + ADD + UNLOCK).replace("flags", "flags + pid % 2"),
    "a lock that is tried only once": "tl.atomic_cas(flags, 0, 1)\n" + ADD + UNLOCK,
    "a relaxed lock": SPIN.replace("1)", "1, sem='relaxed')") + ADD + UNLOCK,
    "a relaxed unlock": SPIN + ADD + "tl.atomic_xchg(flags, 0, sem='relaxed')",
    "an unlock for one program's eyes": SPIN + ADD + "tl.atomic_xchg(flags, 0, scope='cta')",
    "flag before the data": SUMS["stream-K"].replace("tl.store(data + pid, pid)", "pass")
    + "    tl.store(data + pid, pid)",
    "the first one finishes": SUMS["the last one finishes"].replace("== n - 1", "== 0"),
    "a barrier that nobody waits at": """
tl.store(data + pid, pid + 1)
tl.atomic_add(flags, 1)
tl.store(out + pid, tl.load(data + (pid + 1) % n))
""",
    "one barrier where two are needed": SUMS["barriers across the grid"]
    .replace("range(2)", "range(1)")
    .replace("2 * lap", "lap"),
    "one clears what the others add to": "tl.store(out, 0, pid == 0)\ntl.atomic_add(out, 1)",
    "slots that overlap": "tl.store(out + tl.atomic_add(flags, 7) + lanes, pid)",
}


@pytest.mark.usefixtures("_in_step")
@pytest.mark.parametrize("name", RACES)
def test_a_race_is_seen_among_locks_and_flags(name):
    assert run(RACES[name], 11)[1].remark.code == "race"


DEADLOCKS = {
    "never unlocked": (SPIN + ADD, 0),
    "taken twice": (SPIN + SPIN + UNLOCK, None),
    "a flag that nobody raises": ("while tl.load(flags, volatile=True) == 0:\n    tl.store(out + pid, 1)", 0),
    "counting its spins": (
        "spins = 0\n" + SPIN.replace("pass", "spins += 1") + "tl.store(out + pid, spins)",
        1,
    ),
    "a barrier for one too many": (
        "tl.atomic_add(flags, 1)\nwhile tl.atomic_add(flags, 0) <= n:\n    pass",
        1,
    ),
    "locking to look": (
        "seen = 0\nwhile seen == 0:\n" + indented(SPIN + "seen = tl.load(data)\n" + UNLOCK),
        1,
    ),
}


@pytest.mark.usefixtures("_in_step")
@pytest.mark.parametrize("name", DEADLOCKS)
def test_a_deadlock_is_named_on_the_line_that_spins(name):
    body, line = DEADLOCKS[name]
    with pytest.raises(Fault) as raised:
        run(body, 11)
    assert raised.value.remark.code == "deadlock"
    assert raised.value.remark.line - FIRST_LINE == (2 if line is None else line)


def test_a_deadlock_in_a_vast_grid_is_named_without_starting_it_all():
    call = dataclasses.replace(recorded(SPIN), grid=(2**31 - 1, 9, 1))
    with pytest.raises(Fault, match="more programs than a GPU can hold"):
        execute(call)


UPDATES = {
    "add(p, v)": lambda old, v: old + v,
    "max(p, v)": max,
    "xor(p, v)": lambda old, v: old ^ v,
    "xchg(p, v)": lambda old, v: v,
    "cas(p, v % 2, v)": lambda old, v: v if old == v % 2 else old,
}


@settings(max_examples=150)
@given(
    update=st.sampled_from(list(UPDATES)),
    lanes=st.lists(st.tuples(st.integers(0, 2), st.integers(0, 5)), min_size=1, max_size=20),
)
def test_atomics_that_meet_take_turns_in_order(update, lanes):
    memory, found = [0, 0, 0], []
    for place, value in lanes:
        found.append(memory[place])
        memory[place] = UPDATES[update](memory[place], value)
    body = "p, v = flags + tl.load(data + 2 * pid), tl.load(data + 2 * pid + 1)\n"
    call = recorded(f"{body}tl.store(out + pid, tl.atomic_{update})")
    out, data, flags = (torch.tensor(x, dtype=torch.int32) for x in ([0] * len(lanes), lanes, [0, 0, 0]))
    assert execute(dataclasses.replace(call, grid=(len(lanes), 1, 1), arguments=[out, data, flags])) is None
    assert (out.tolist(), flags.tolist()) == (found, memory)
