"""What courses teach beside plain Triton either works, or is said not to."""

import pytest
import triton
from packaging.version import Version

from support.submissions import codes, line_of, outcome, problem

pytestmark = pytest.mark.internals

ADD = problem("vector-add", cases=["short"])
SOURCE = """
import torch
import triton
import triton.language as tl

@triton.jit
def add_kernel(a, b, out, alpha, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tile = tl.arange(0, 2) + 7
    pass
    tl.store(out + i, tl.load(a + i, mask=i < n) + alpha * tl.load(b + i, mask=i < n), mask=i < n)

def solve(a, b, out, alpha):
    n = out.numel()
    add_kernel[(1,)](a, b, out, alpha, n, BLOCK=triton.next_power_of_2(n))
"""
PRINTS = {
    "print(tile)": ["idx (0): 7", "idx (1): 8"],
    "print('tile', tile)": ["idx (0) tile: 7", "idx (1) tile: 8"],
    "print('a', tile + 2, 'b', 3, sep='')": ["idx (0) a: 9", "idx (1) a: 10", "idx () b: 3"],
    "print('shape', tile.shape, tile.dtype)": ["shape (2,) int32"],
    "print((tile + 4,), hex=True)": ["idx (0): 0x0000000b", "idx (1): 0x0000000c"],
}


def test_a_kernel_prints_as_python_would_be_asked_to(grader):
    report = grader.grade(SOURCE.replace("pass", "; ".join(PRINTS)), ADD, mode="sample")
    assert report.passed, report.summary
    lines = [f"pid (0, 0, 0) {line}" for lines in PRINTS.values() for line in lines]
    printed = report.stdout.splitlines()
    if not report.timing.simulated:  # on a GPU, each thread that holds a value prints it, in any order
        printed, lines = set(printed), set(lines)
    assert printed == lines


@pytest.mark.parametrize("call", ["tl.device_print(tile)", "print(f'tile: {tile}')"])
def test_a_print_that_cannot_compile_says_what_to_write(grader, call):
    source = SOURCE.replace("pass", call)
    (found,) = grader.grade(source, ADD, mode="sample").findings
    assert (found.code, found.line) == ("kernel-compile-error", line_of(call, source))
    assert 'print("x", x)' in found.hint


def test_a_dependent_launch_is_accepted_and_other_assembly_is_not(grader):
    source = SOURCE.replace("2(n))", "2(n), launch_pdl=True)")
    waits = "tl.extra.cuda.gdc_wait(); tl.extra.cuda.gdc_launch_dependents()"
    assert outcome(grader.grade(source.replace("pass", waits), ADD)) == ("accepted", None)
    other = 'tl.inline_asm_elementwise("griddepcontrol.wait; trap; // $0", "=r", [], tl.int32, False, 1)'
    assert "inline assembly" in grader.grade(source.replace("pass", other), ADD).summary


def test_gluon_is_said_to_be_unsupported(grader):
    source = SOURCE.replace("@triton.jit", "from triton.experimental import gluon\n@gluon.jit")
    report = grader.grade(source, ADD, mode="sample")
    assert report.verdict == "rule_violation" and "Gluon is not supported" in report.summary


@pytest.mark.parametrize("kernel", ["add_kernel", "unused"])
def test_a_function_that_is_wholly_compiled_by_torch_is_told_that_this_makes_no_kernel(grader, kernel):
    compiled = "def solve(a, b, out, alpha):\n    out.copy_(torch.compile(model=torch.add)(a, alpha * b))\n"
    source = SOURCE.replace("add_kernel", kernel) + compiled + "solve = torch.compile(solve)"
    report = grader.grade(source, ADD, mode="sample")
    assert not report.passed and "exception" not in codes(report)
    assert any("torch.compile is not supported" in found.message for found in report.findings)


@pytest.mark.parametrize(
    ("slip", "words"),
    [("tile ** 2", "x * x"), ("i < n & i < 5", "brackets"), ("a[i]", "tl.load(pointer + i)")],
)
def test_a_beginners_slip_is_told_what_to_write(grader, slip, words):
    if words == "brackets" and Version(triton.__version__) >= Version("3.9.0a0"):
        pytest.skip("Triton 3.9 compiles a chain of comparisons")
    (found,) = grader.grade(SOURCE.replace("pass", slip), ADD, mode="sample").findings
    assert (found.code, words in found.hint) == ("kernel-compile-error", True)


def test_a_librarys_assertion_is_not_called_the_files_own(grader):
    describing = "from triton.tools.tensor_descriptor import TensorDescriptor as T; T.from_tensor(a[:6].view(2, 3), [2, 4])"
    (found,) = grader.grade(SOURCE.replace("n = out.numel()", describing), ADD, mode="sample").findings
    assert found.message.startswith("AssertionError from a library in solve()") and "16 bytes" in found.hint
