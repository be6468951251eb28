"""Triton takes for a pointer any object that has `data_ptr` and `dtype`."""

from support.submissions import outcome, problem

SOURCE = """
import triton
import triton.language as tl

class Shifted:
    def __init__(self, base, elements):
        self.base, self.dtype = base, base.dtype
        self.address = base.data_ptr() + elements * base.element_size()

    def data_ptr(self):
        return self.address

@triton.jit
def add_kernel(a, b, out, alpha, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(a + i, mask=i < n) + alpha * tl.load(b + i - 2, mask=i < n), mask=i < n)

def solve(a, b, out, alpha):
    add_kernel[(triton.cdiv(len(a), 256),)](Shifted(a, 0), Shifted(b, 2), out, alpha, len(a), BLOCK=256)
"""


def test_an_object_that_points_into_a_tensor_is_a_pointer(grader):
    add = problem("vector-add", cases=["short"])
    report = grader.grade(SOURCE, add)
    assert outcome(report) == ("accepted", None), report.summary
    assert grader.grade(SOURCE.replace("(b, 2)", "(b, 3)"), add).verdict == "out_of_bounds"
