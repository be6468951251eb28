"""Literal IR computes the same as the compiler's own, and keeps every assignment."""

import pytest

from support.submissions import problem
from warpgrade.grading.reading.entry_file import sources_for
from warpgrade.grading.reading.files import read_files
from warpgrade.grading.running.inspection import capture_literally
from warpgrade.grading.running.replay_jobs import replay_job
from warpgrade_sandbox.kernels.program import Program
from warpgrade_sandbox.protocol.cards import CARDS

pytestmark = pytest.mark.internals

SOURCE = b"""import triton
import triton.language as tl

@triton.jit
def add_kernel(a_ptr, b_ptr, out_ptr, alpha, length, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    never_used = places * 2
    tile = a_ptr + places
    a, b = tl.load(tile, places < length), tl.load(b_ptr + places, places < length)
    total += a + alpha * b
    tl.store(out_ptr + places, total, places < length)

def solve(a, b, out, alpha):
    print("called")
    add_kernel[(triton.cdiv(len(a), 1024),)](a, b, out, alpha, len(a), 1024)
"""


def test_every_assignment_is_kept_and_every_shape_has_the_same_kernel(sim):
    adding = problem("vector-add")
    sources, _ = sources_for(read_files(SOURCE, 256), adding)
    with sim._stations.reserve() as station:
        job = replay_job(adding, "full", 1, station, CARDS["h100"])
        found = capture_literally(adding, job, sources, station)
    assert (found.failure, found.output) == (None, "called\n")
    assert found.recordings.keys() == {case.name for case in job.task.cases}
    (kernel,) = found.kernels
    operations = list(Program(kernel.ir).module.walk())
    assigned = [(op.variable, op.line) for op in operations if op.variable]
    assert assigned == [
("places", 6), ("total", 7), ("never_used", 8), ("tile", 9), ("a", 10), ("b", 10), ("total", 11)
]  # fmt: skip
    assert {10, 12} <= {op.line for op in operations if op.name == "arith.cmpi"}
