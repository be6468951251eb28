"""The entries beside `run` and `solve`."""

import pytest

from support.authoring import check
from support.operators import files_of, passed_cases, problem_of, source
from support.submissions import codes, line_of, outcome
from warpgrade import scoring

ACCEPTED = ("accepted", None)
CASES = """
cases = [
    { name = "example", group = "all", shape = { M = 5, N = 30 }, timed = true },
    { name = "other", group = "all", shape = { M = 9, N = 17 } },
]
"""
TENSORS = """
inputs.a = { shape = ["M", "N"] }
inputs.b = { shape = ["M", "N"] }
outputs.out = { shape = ["M", "N"] }
"""
PRODUCT = """
def make_inputs(draw, M, N):
    return {"a": torch.randn(M, N), "b": torch.randn(M, N)}

def expected(a, b):
    return a * b
"""
RETURNS = problem_of('entry = { returns = "product", kernel = "multiply_kernel" }' + TENSORS + CASES, PRODUCT)
LAZY = """
class Lazy(torch.Tensor):
    pass
"""


@pytest.mark.parametrize(
    ("body", "wanted", "words"),
    [
        ("return multiply(a, b)", None, "right on all 2 cases"),
        ("return multiply(a, b, a)", None, ""),
        ("return {'out': multiply(a, b), 'note': 1}", None, ""),
        ("return multiply(a, b), 'more'", None, ""),
        ("out = multiply(a, b); assert not out.isnan().any(); return out", None, ""),
        ("out = multiply(a, b); assert len(a) == 5; return out", "exception", "in product() at M=9, N=17"),
        ("multiply(a, b)", "wrong-result", "product() returned None"),
        (
            "return multiply(a, b).flatten()",
            "wrong-result",
            "shape (150,), and must be a float32 tensor of the",
        ),
        ("return multiply(a, b).view(torch.int32)", "wrong-result", "int32 tensor"),
        ("return multiply(a, b).cpu()", "wrong-result", "on the GPU"),
        ("return multiply(a, b).as_subclass(Lazy)", "wrong-result", "of the type Lazy"),
        ("return multiply(a, a)", "wrong-values", ""),
        ("multiply(a, b); return a * b", "torch-step", "`mul` runs in torch"),
    ],
)
def test_a_function_that_returns(grader, body, wanted, words):
    report = grader.grade(source(f"{LAZY}\ndef product(a, b):\n    {body}\n"), RETURNS)
    assert outcome(report)[1] == wanted, report.summary
    assert words in report.summary


def test_a_file_that_lacks_the_entry_is_told_each_that_would_do(sim):
    problem = problem_of('entry = { returns = "product", module = "Net" }' + TENSORS + CASES, PRODUCT)
    report = sim.grade(source("Net = 3"), problem)
    assert report.summary == (
        "The file has no top-level function `product(a, b)`, nor a torch.nn.Module `Net`, with `forward(self, a, b)`."
    )


GRADIENTS = """
entry = { autograd = "Product", kernel = "multiply_kernel" }
allow_torch = ["move"]
inputs.a = { shape = ["M", "N"] }
inputs.b = { shape = ["M", "N"] }
inputs.dout = { shape = ["M", "N"], upstream = true }
outputs.out = { shape = ["M", "N"] }
outputs.da = { shape = ["M", "N"], gradient_of = "a" }
outputs.db = { shape = ["M", "N"], gradient_of = "b" }
groups.forward = { outputs = ["out"] }
groups.da = { outputs = ["da"] }
groups.db = { outputs = ["db"], weight = 2 }
cases = [
    { name = "forward", group = "forward", shape = { M = 5, N = 30 } },
    { name = "da", group = "da", shape = { M = 5, N = 30 }, timed = true },
    { name = "db", group = "db", shape = { M = 9, N = 17 } },
]
"""
AUTOGRAD = problem_of(GRADIENTS, PRODUCT)
FUNCTION = """
class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return multiply(a, b)

    @staticmethod
    def backward(ctx, dout):
        a, b = ctx.saved_tensors
        dout = dout.contiguous()
        return multiply(dout, b), multiply(dout, a)
"""
BOTH = "multiply(dout, b), multiply(dout, a)"
DA, DB = ([name, f"{name}-transposed", f"{name}-broadcast"] for name in ("da", "db"))


@pytest.mark.parametrize(
    ("changes", "code", "right", "share"),
    [
        ((), None, ["forward", *DA, *DB], 1),
        ((BOTH, "multiply(dout, a), multiply(dout, b)"), "wrong-values", ["forward"], 0.25),
        ((BOTH, "multiply(dout, b), None"), "wrong-result", ["forward", *DA], 0.5),
        ((BOTH, "multiply(b, b), multiply(dout, a)"), "wrong-values", ["forward", *DB], 0.75),
        (("dout.contiguous()", "1 / 0"), "exception", ["forward"], 0.25),
        ((".contiguous()", ""), "out-of-bounds", ["forward", "da", "db"], 0.25),
    ],
    ids=["right", "swapped", "none", "ignores the upstream", "no backward", "assumes contiguous"],
)
def test_the_forward_and_each_gradient_are_marked_apart(grader, changes, code, right, share):
    report = grader.grade(source(FUNCTION, *changes), AUTOGRAD)
    assert (code in codes(report)) if code else report.passed, report.summary
    assert sorted(passed_cases(report)) == sorted(right)
    assert scoring.share(report, AUTOGRAD.spec, "groups") == share


def test_an_exception_in_the_backward_is_said_to_be_there(sim):
    report = sim.grade(source(FUNCTION, BOTH, "multiply(dout, b)"), AUTOGRAD)
    assert "RuntimeError in the backward of Product at" in report.summary


def test_a_decorated_function_keeps_its_own_names(sim):
    text = "def inner(p, q): return multiply(p, q)\nproduct = lambda *args, **named: inner(*args, **named)"
    assert outcome(sim.grade(source(text), RETURNS)) == ACCEPTED


def test_a_flat_walk_over_a_matrix_is_not_blamed_on_a_stride(sim):
    assert codes(sim.grade(source("", "* tl.load", "+ tl.load"), KERNEL)) == ["wrong-values"]


def test_a_failure_says_which_upstream_gradient_shows_it(sim):
    report = sim.grade(source(FUNCTION, ".contiguous()", ""), AUTOGRAD)
    assert "with a broadcast upstream gradient" in report.summary
    assert "dout = dout.flatten()[0].clone().expand(" in report.failure.reproduce
    assert "torch.autograd.grad(result, [a, b], [dout])" in report.failure.reproduce


def test_a_backward_may_be_left_to_torch_and_the_forward_not(grader):
    toml = GRADIENTS + 'allow_torch_in_backward = ["move", "pointwise"]'
    lenient, in_torch = problem_of(toml, PRODUCT), source(FUNCTION, BOTH, "dout * b, dout * a")
    assert outcome(grader.grade(in_torch, lenient)) == ACCEPTED
    assert outcome(grader.grade(in_torch, AUTOGRAD)) == ("rule_violation", "torch-step")
    all_torch = source(FUNCTION, "return multiply(a, b)", "return a * b")
    report = grader.grade(all_torch, lenient)
    assert (outcome(report), report.findings[0].line) == (
        ("rule_violation", "torch-step"),
        line_of("return a * b", all_torch),
    )


def test_a_function_with_no_backward_is_told_so(sim):
    problem = problem_of(GRADIENTS.replace('autograd = "Product"', 'returns = "multiply"'), PRODUCT)
    assert "has no backward" in sim.grade(source(""), problem).summary


SAVED = problem_of(
    'entry = { autograd = "Product" }\noutputs.square = { shape = ["M", "N"], saved = true }'
    + TENSORS
    + CASES,
    PRODUCT.replace("return a * b", 'return {"out": a * b, "square": a * a}'),
)


@pytest.mark.parametrize(
    ("saved", "code"),
    [
        ("a, multiply(b, b), multiply(a, a)", None),
        ("a, multiply(b, b)", "wrong-values"),
        ("a", "wrong-result"),
    ],
)
def test_an_output_may_be_one_that_the_forward_saves(grader, saved, code):
    report = grader.grade(source(FUNCTION, "backward(a, b)", f"backward({saved})"), SAVED)
    assert outcome(report)[1] == code, report.summary


WEIGHTS = """
entry = { module = "Net", init = "M, N, gain=2.0" }
allow_torch = ["move", "add"]
inputs.x = { shape = ["M", "N"] }
inputs.scale = { shape = ["M", "N"], weight = "scale" }
inputs.shift = { shape = ["N"], weight = "inner.bias" }
outputs.out = { shape = ["M", "N"] }
"""
AFFINE = """
def make_inputs(draw, shapes, **dimensions):
    return {name: torch.randn(shape) for name, shape in shapes.items()}

def expected(x, scale, shift):
    return x * scale + shift
"""
MODULE = problem_of(WEIGHTS + CASES, AFFINE)
NET = """
class Net(torch.nn.Module):
    def __init__(self, rows, width, gain):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(rows, width))
        self.inner = torch.nn.Linear(3, width)

    def forward(self, x):
        return multiply(x, self.scale) + self.inner.bias
"""
INNER = "self.inner = torch.nn.Linear(3, width)"


@pytest.mark.parametrize(
    ("changes", "wanted"),
    [
        ((), []),
        (("self.scale =", "self.gain =", "x, self.scale", "x, self.gain"), []),
        ((INNER, "self.b = torch.nn.Parameter(torch.randn(1, width))", "self.inner.bias", "self.b"), []),
        ((INNER, INNER + "; self.copy = self.scale.detach().clone()", "x, self.scale", "x, self.copy"), []),
        (("x, self.scale", "x, torch.ones_like(x)"), ["wrong-values"]),
        (
            (INNER, "self.b = torch.randn(2, width)", "self.inner.bias", "self.b[0]"),
            ["wrong-values", "weight-not-found"],
        ),
        (("width, gain", "width"), ["bad-signature"]),
        (("multiply(x, self.scale)", "x * self.scale"), ["kernel-not-launched", "torch-step"]),
    ],
    ids=[
        "right",
        "renamed",
        "reshaped",
        "derived",
        "ignores a weight",
        "lacks one",
        "other arguments",
        "no Triton",
    ],
)
def test_a_module_is_given_the_graders_weights(grader, changes, wanted):
    report = grader.grade(source(NET, *changes), MODULE)
    assert sorted(codes(report, "error") + codes(report, "warning")) == sorted(wanted), report.summary


def test_a_modules_weights_have_gradients(grader):
    toml = WEIGHTS.replace('"add"]', '"add", "sum"]') + (
        'inputs.dout = { shape = ["M", "N"], upstream = true }\n'
        'outputs.dscale = { shape = ["M", "N"], gradient_of = "scale" }\n'
    )
    problem, net = problem_of(toml + CASES, AFFINE), FUNCTION + NET.replace("multiply(x", "Product.apply(x")
    assert outcome(grader.grade(source(net), problem)) == ACCEPTED
    assert (
        outcome(grader.grade(source(net, "multiply(dout, a)", "multiply(a, a)"), problem))[1]
        == "wrong-values"
    )


LAUNCH = """
entry.kernel = "multiply_kernel"
entry.launch = { grid = ["cdiv(M * N, B)"], arguments = ["a", "b", "out", "M * N"], constants = { B = 32 } }
"""
KERNEL = problem_of(LAUNCH + TENSORS + CASES, PRODUCT)
OWN_GRID = """
class Own(type(multiply_kernel)):
    def __getitem__(self, grid):
        return lambda *tensors_and_size, **constants: type(self).__mro__[1].__getitem__(self, (1,))(*tensors_and_size[:4], 256)

multiply_kernel.__class__ = Own
"""


@pytest.mark.parametrize(
    ("text", "changes", "code", "words"),
    [
        ("", (), None, ""),
        ("def solve(a, b, out): multiply(a, b, out)", ("tl.program_id(0)", "0"), "unwritten-output", ""),
        (
            "",
            ("n, BLOCK", "n, more, BLOCK"),
            "bad-signature",
            "`multiply_kernel[(5, 1, 1)](a, b, out, 150, B=32)`",
        ),
        (OWN_GRID, (), "forbidden-operation", "on the grid (5, 1, 1)"),
    ],
    ids=["right", "its own launcher is not called", "other arguments", "takes another grid"],
)
def test_a_kernel_alone_is_launched_as_the_problem_says(grader, text, changes, code, words):
    report = grader.grade(source(text, *changes), KERNEL)
    assert (code in codes(report)) if code else report.passed, report.summary
    assert words in report.summary


COPY = """
@triton.jit
def copy_kernel(a_ptr, out_ptr, n):
    i = tl.arange(0, 256)
    tl.store(out_ptr + i, tl.load(a_ptr + i, i < n), i < n)

def product(a, b):
    copy = torch.empty_like(a)
    copy_kernel[(1,)](a, copy, a.numel())
    return multiply(copy, b)
"""


def test_each_of_several_kernels_must_have_a_part(grader):
    entry = 'entry = { returns = "product", kernel = ["multiply_kernel", "copy_kernel"] }'
    problem = problem_of(entry + TENSORS + CASES, PRODUCT)
    assert outcome(grader.grade(source(COPY), problem)) == ACCEPTED
    report = grader.grade(source(COPY, "multiply(copy, b)", "multiply(a, b)"), problem)
    assert report.summary == "`copy_kernel` has no part in the result of any case."


def test_where_no_kernel_is_named_some_kernel_must_have_a_part(grader):
    problem = problem_of('entry = { returns = "product" }\nallow_torch = ["mul"]' + TENSORS + CASES, PRODUCT)
    assert outcome(grader.grade(source(COPY, "multiply(copy, b)", "copy * b"), problem)) == ACCEPTED
    report = grader.grade(source(COPY, "multiply(copy, b)", "a * b"), problem)
    assert report.summary == "No Triton kernel has a part in the result of any case."


@pytest.mark.parametrize(
    ("toml", "code", "right"),
    [(GRADIENTS, PRODUCT, FUNCTION), (WEIGHTS + CASES, AFFINE, NET), (LAUNCH + TENSORS + CASES, PRODUCT, "")],
    ids=["autograd", "module", "launch"],
)
def test_a_reference_may_be_written_as_a_solution_is(grader, toml, code, right):
    files = files_of(toml, code, reference=source(right))
    files |= {
        "solutions/accepted/right.py": source(right),
        "background.md": "None.",
        "walkthrough.md": "None.",
    }
    files |= {
        "statement.md": "multiply_kernel or Net.",
        "starter.py": source(right, "* tl.load", "+ tl.load"),
    }
    assert check(grader, files).solutions[0].actual == "accepted"
    report = grader.grade(source(right), problem_of(toml, code, reference=source(right)))
    assert report.cases[0].reference_error == 0
