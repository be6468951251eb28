"""Many right answers, tensors changed in place, lists, and types and tolerances that vary."""

import pytest

from support.authoring import check
from support.operators import files_of, passed_cases, problem_of, source
from support.submissions import codes, outcome

ACCEPTED = ("accepted", None)
ONE_CASE = 'cases = [{ name = "example", group = "all", shape = { N = 100 }, timed = true }]\n'
ANY_ORDER = f"""
entry = {{ function = "solve" }}
inputs.x = {{ shape = ["N"] }}
outputs.order = {{ shape = ["N"], dtype = "int32" }}
outputs.values = {{ shape = ["N"] }}
{ONE_CASE}
"""
CHECKED = """
def make_inputs(draw, N):
    return torch.randn(N)

def expected(x):
    return {"order": torch.arange(len(x), device=x.device).flip(0), "values": x.flip(0)}

def check(inputs, outputs, N):
    picked = inputs["x"].cpu()[outputs["order"].cpu()].to(inputs["x"].device)
    if len(outputs["order"].unique()) < N:
        return "An index is there twice."
    return {"values": picked}
"""
SHUFFLE = """
@triton.jit
def shuffle_kernel(x_ptr, order_ptr, values_ptr, n):
    i = tl.arange(0, 128)
    j = (i + 7) % n
    tl.store(order_ptr + i, j, i < n)
    tl.store(values_ptr + i, tl.load(x_ptr + j), i < n)

def solve(x, order, values):
    shuffle_kernel[(1,)](x, order, values, len(x))
"""


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ((), None, ""),
        (
            ("(i + 7) % n", "i // 2"),
            "check-failed",
            "on normal values, the problem's check says: An index is there twice.",
        ),
        (("x_ptr + j", "x_ptr + j // 2"), "wrong-values", "`values[0]` is"),
        (
            ("j, i < n", "j, i < 9"),
            "check-failed",
            "cannot be read as an answer. Part of `order` is never written.",
        ),
    ],
    ids=["another right answer", "refused", "compared", "breaks the check"],
)
def test_a_check_judges_a_task_with_many_answers(grader, changes, code, words):
    report = grader.grade(source(SHUFFLE, *changes), problem_of(ANY_ORDER, CHECKED))
    assert outcome(report)[1] == code
    assert words in report.summary


def test_a_check_that_fails_on_the_right_answer_is_no_fault_of_the_student(sim):
    problem = problem_of(ANY_ORDER, CHECKED.replace("picked =", "picked = 1 / 0,"))
    assert outcome(sim.grade(source(SHUFFLE), problem)) == ("grader_error", "problem-broken")


def test_an_older_problems_own_function_called_check_is_left_alone(sim):
    problem = problem_of(ANY_ORDER, CHECKED.replace("check(inputs, outputs, N)", "check(x)"))
    assert outcome(sim.grade(source(SHUFFLE), problem)) == ("wrong_answer", "wrong-values")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("< N", "== N", "a refusal of what expected() gives: An index"),
        ('{"values": picked}', "None", "check() passes"),
    ],
)
def test_the_check_is_itself_checked(sim, old, new, words):
    files = files_of(ANY_ORDER, CHECKED.replace(old, new))
    del files["starter.py"], files["statement.md"]
    wanted = [("error", "problem.py", "def check", words)] * (3 if new == "None" else 1)
    check(sim, files, *wanted)


IN_PLACE = f"""
inputs.w = {{ shape = ["N"] }}
inputs.g = {{ shape = ["N"] }}
outputs.w = {{ shape = ["N"] }}
{ONE_CASE}
"""
STEP = """
def make_inputs(draw, N):
    return {"w": torch.randn(N), "g": torch.randn(N)}

def expected(w, g):
    return w * g
"""


@pytest.mark.parametrize("entry", ['function = "solve"', 'returns = "solve"'])
def test_a_tensor_may_be_changed_in_place(grader, entry):
    problem = problem_of(f"entry.{entry}" + IN_PLACE, STEP)
    report = grader.grade(source("def solve(w, g): multiply(w, g, w)"), problem)
    assert report.passed
    assert "input-changed" not in codes(report)
    assert not grader.grade(source("def solve(w, g): return multiply(w, g)"), problem).passed
    assert not grader.grade(source("def solve(w, g): multiply(multiply(w, g, w), g, w)"), problem).passed


LISTS = """
inputs.xs = { shape = ["H - 2 + 8 * i"], count = "G" }
outputs.squares = { shape = ["H - 2 + 8 * i"], count = "G" }
cases = [
    { name = "example", group = "all", shape = { G = 2, H = 9 }, timed = true },
    { name = "many", group = "all", shape = { G = 11, H = [3, 40] } },
]
"""
SQUARES = """
def make_inputs(draw, G, H):
    return [torch.randn(H - 2 + 8 * i) for i in range(G)]

def expected(xs):
    return [x * x for x in xs]
"""


@pytest.mark.parametrize(
    ("entry", "right"),
    [
        ('function = "solve"', "def solve(xs, squares): [multiply(x, x, s) for x, s in zip(xs[:], squares)]"),
        ('returns = "square"', "def square(xs): return [multiply(x, x) for x in xs[:]]"),
    ],
)
def test_tensors_may_come_in_lists(grader, entry, right):
    problem = problem_of(f"entry.{entry}" + LISTS, SQUARES)
    assert outcome(grader.grade(source(right), problem)) == ACCEPTED
    report = grader.grade(source(right, "xs[:]", "xs[:10]"), problem)
    assert passed_cases(report) == ["example"]
    assert "`squares[10]`" in report.summary


TYPES = """
entry.function = "solve"
inputs.x = { shape = ["N"] }
outputs.exact = { shape = ["N"] }
outputs.rough = { shape = ["N"], tolerance = { rtol = 0.05, atol = 1e-4 } }
cases = [
    { name = "example", group = "all", shape = { N = 100 } },
    { name = "half", group = "all", shape = { N = 100 }, dtype = "bfloat16", tolerance = { rtol = 1e-2, atol = 1e-4 } },
    { name = "mixed", group = "all", shape = { N = 100 }, dtypes = { exact = "float64" } },
]
"""
TWICE = """
def make_inputs(draw, N):
    return torch.randn(N)

def expected(x):
    return {"exact": x * x, "rough": x * x}
"""
ROUGH = """
@triton.jit
def square_kernel(x_ptr, exact_ptr, rough_ptr, n):
    i = tl.arange(0, 128)
    x = tl.load(x_ptr + i, i < n).to(tl.float32)
    tl.store(exact_ptr + i, x * x, i < n)
    tl.store(rough_ptr + i, 1.03 * x * x, i < n)

def solve(x, exact, rough):
    square_kernel[(1,)](x, exact, rough, len(x))
"""


def test_cases_have_their_own_types_and_outputs_their_own_tolerances(grader):
    problem = problem_of(TYPES, TWICE)
    assert outcome(grader.grade(source(ROUGH), problem)) == ACCEPTED
    assert passed_cases(grader.grade(source(ROUGH, "i, x * x", "i, 1.001 * x * x"), problem)) == ["half"]
    assert passed_cases(grader.grade(source(ROUGH, "1.03", "1.07"), problem)) == []
    report = grader.grade(
        source(ROUGH, "    square_kernel[", "    assert x.element_size() == 4\n    square_kernel["), problem
    )
    assert "at N=100, bfloat16" in report.summary
    assert "x = x.to(torch.bfloat16)" in report.failure.reproduce
