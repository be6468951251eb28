"""A kernel is compiled and timed as it was written, or the report says that it was not."""

import pytest

from support.submissions import RIGHT_ADD, codes, line_of, outcome, problem

ADD = problem("vector-add", cases=["short"])
HEAD = """
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor
"""
HOST_DESCRIPTORS = f"""{HEAD}
@triton.jit
def add_kernel(a, b, out, alpha, n, BLOCK: tl.constexpr):
    start = tl.program_id(0) * BLOCK
    i = start + tl.arange(0, BLOCK)
    tl.store(out + i, a.load([start]) + alpha * b.load([start]), mask=i < n)

def solve(a, b, out, alpha):
    described = (TensorDescriptor.from_tensor(tensor, [256]) for tensor in (a, b))
    add_kernel[(triton.cdiv(len(a), 256),)](*described, out, alpha, len(a), BLOCK=256)
"""
DEVICE_DESCRIPTORS = f"""{HEAD}
triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))

@triton.jit
def add_kernel(a, b, out, alpha, n, BLOCK: tl.constexpr):
    start = tl.program_id(0) * BLOCK
    first = tl.make_tensor_descriptor(a, [n], [1], [BLOCK]).load([start])
    second = tl.make_tensor_descriptor(b, [n], [1], [BLOCK]).load([start])
    i = start + tl.arange(0, BLOCK)
    tl.store(out + i, first + alpha * second, mask=i < n)

def solve(a, b, out, alpha):
    add_kernel[(triton.cdiv(len(a), 256),)](a, b, out, alpha, len(a), BLOCK=256)
"""
POINTER_TABLE = f"""{HEAD}
@triton.jit
def add_kernel(table, alpha, n, BLOCK: tl.constexpr):
    a = tl.load(table).to(tl.pointer_type(tl.float32))
    b = tl.load(table + 1).to(tl.pointer_type(tl.float32))
    out = tl.load(table + 2).to(tl.pointer_type(tl.float32))
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(a + i, mask=i < n) + alpha * tl.load(b + i, mask=i < n), mask=i < n)

def solve(a, b, out, alpha):
    table = torch.tensor([tensor.data_ptr() for tensor in (a, b, out)], device="cuda")
    add_kernel[(triton.cdiv(len(a), 256),)](table, alpha, len(a), BLOCK=256)
"""


@pytest.mark.internals
@pytest.mark.parametrize("source", [HOST_DESCRIPTORS, DEVICE_DESCRIPTORS], ids=["host", "device"])
def test_descriptors_stay_bulk_copies(grader, source):
    report = grader.grade(source, ADD, mode="profile")
    assert outcome(report) == ("accepted", None), report.summary
    assert "kernel-altered" not in codes(report)
    ptx = [text for line in report.profile.listing for text in line.ptx]
    assert sum("cp.async.bulk.tensor" in text for text in ptx) == 2


@pytest.mark.internals
def test_a_table_of_pointers_is_followed_to_the_graders_tensors(grader):
    report = grader.grade(POINTER_TABLE, ADD)
    assert outcome(report) == ("accepted", None), report.summary
    assert grader.grade(POINTER_TABLE.replace("(a, b, out)]", "(a, a, out)]"), ADD).verdict == "wrong_answer"


def test_an_altered_kernel_is_reported_on_its_line(grader):
    printing = RIGHT_ADD.replace(
        "    tl.store(", '    if alpha > 1e9:\n        tl.device_print("big")\n    tl.store('
    )
    report = grader.grade(printing, ADD)
    altered = [finding.line for finding in report.findings if finding.code == "kernel-altered"]
    assert report.passed
    assert altered == [line_of("device_print", printing)]
