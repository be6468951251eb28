"""The search for a mistake's line, and what the grade may say before it."""

import pytest

from support.submissions import LAUNCH, RIGHT_ADD, codes, edit, line_of, problem
from warpgrade import CaseResult, UsageError
from warpgrade.debug_text import shrunk_shape, typed_request
from warpgrade.grading.reporting.apart import setting_apart
from warpgrade.grading.running.debugging import FOR_A_SERVER
from warpgrade.paths import BUNDLED_PROBLEMS

pytestmark = [pytest.mark.slow, pytest.mark.internals]

ADD = problem("vector-add", cases=["short", "whole-blocks", "scaled"])
SOFTMAX = problem(cases=["full-block", "one-past-a-block"])
HEADER = "import torch\nimport triton\nimport triton.language as tl\n"


def adding(old, new):
    return edit(old, new, source=RIGHT_ADD), ADD


def searched(grader, source, problem):
    graded = grader.grade(source, problem)
    assert graded.search == "pending"
    found = grader.find_mistake(source, problem, graded)
    assert (found.search, found.verdict, found.cases) == ("done", graded.verdict, graded.cases)
    return graded, found


# The file and its problem, a text on the line to blame, and the code.
MISTAKES = {
    "a mask on the lane": (
        *adding("places < length", "tl.arange(0, BLOCK) < length"),
        "inside =",
        "faulty-line",
    ),
    "an operator": (*adding("a + alpha * b", "a - alpha * b"), "a - alpha", "faulty-line"),
    "two variables": (*adding("a + alpha * b", "b + alpha * a"), "b + alpha", "faulty-line"),
    "a constant": (*adding("a + alpha * b", "a + 1.37 * alpha * b"), "1.37", "faulty-line"),
    "blocks that overlap": (
        *adding("tl.program_id(0) * BLOCK", "tl.program_id(0)"),
        "places =",
        "faulty-line",
    ),
    "two arguments": (*adding("](a, b, out", "](b, a, out"), "](b, a", "faulty-host-line"),
    "a size": (*adding("out.numel()", "out.numel() - 1"), "out.numel()", "faulty-host-line"),
    "a block size": (
        edit(
            LAUNCH,
            "block = triton.next_power_of_2(M)\n" + LAUNCH.replace("triton.next_power_of_2(N)", "block"),
        ),
        SOFTMAX,
        "block =",
        "block-too-small",
    ),
    "a forgotten step, in blocks of several sizes": (
        edit("values - tl.max(values, axis=0)", "values"),
        SOFTMAX,
        "powers =",
        "no-maximum",
    ),
}


@pytest.mark.thorough("*an operator*", "*a size*", "*forgotten*", "*overlap*")
@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_put_on_its_line_and_the_repair_is_not_told(grader, name):
    source, problem, text, code = MISTAKES[name]
    _, report = searched(grader, source, problem)
    first = report.findings[0]
    assert (first.code, first.line) == (code, line_of(text, source))
    assert "makes the result right" in report.summary
    assert first.fix is None


def test_the_debugger_shows_the_values_of_the_shrunk_case(grader):
    source, problem = adding("a + alpha * b", "a - alpha * b")
    _, report = searched(grader, source, problem)
    request = typed_request(case=report.failure.case, shape=shrunk_shape(report))
    run = grader.debug(source.encode(), problem, request, report.seed, FOR_A_SERVER)
    out = run.with_plain_numbers()["inside"]["tensors"][0]
    shown = [out[part]["values"][report.failure.index[0]] for part in ("values", "expected")]
    # The debugger keeps the expected values in the output's own precision.
    assert shown == pytest.approx([float(report.failure.actual), float(report.failure.expected)], rel=1e-6)


def test_the_case_is_shrunk_and_no_cdiv_is_advised_that_is_there(grader):
    source, problem = adding("cdiv(length, 1024)", "cdiv(length, 2048)")
    graded, report = searched(grader, source, problem)
    assert "cdiv" not in graded.findings[0].hint
    assert (report.findings[0].code, report.findings[0].line) == ("grid-too-small", line_of("cdiv", source))
    assert (report.failure.shape, report.failure.index) == ({"N": 1025}, [1024])


APART = {
    "`a` is transposed": ("matmul", lambda case: case.inputs["a"].strides[0] < case.inputs["a"].strides[1]),
    "`causal` is True": ("attention", lambda case: case.scalars["causal"]),
    "the gradients are checked": ("softmax-autograd", lambda case: case.needs_backward),
    "N is 1,100,003 or more": ("vector-add", lambda case: case.shape["N"] > 1e6),
    "N is not a multiple of 8,192": ("vector-add", lambda case: case.shape["N"] % 1024),
    None: ("vector-add", lambda case: True),
}


@pytest.mark.parametrize("words", APART)
def test_what_sets_the_failing_cases_apart_is_said(words):
    slug, fails = APART[words]
    spec = problem(slug).spec
    cases = [spec.case(one, 1) for one in spec.cases]
    results = [CaseResult(name=one.name, group="", shape=one.shape, passed=not fails(one)) for one in cases]
    assert setting_apart(cases, results) == (
        words and f"In every case that fails, and in none that passes, {words}."
    )


def test_a_config_that_fails_alone_is_named_and_a_line_keeps_its_file(grader):
    tuned = "@triton.autotune([triton.Config({'BLOCK': n}) for n in (1024, 256)], key=[])\n@triton.jit"
    kernel, host = edit("@triton.jit", tuned, ", BLOCK=1024", "", source=RIGHT_ADD).split("def solve")
    host = f"import triton\nfrom kernels import add_kernel\n\ndef solve{host}"
    _, report = searched(grader, {"kernels.py": kernel, "solve.py": host}, ADD)
    assert (report.findings[0].file, report.findings[0].line) == ("solve.py", line_of("cdiv", host))
    assert report.failure.apart.startswith("The autotuner's config `BLOCK=256")


LAYER_NORM = f"""{HEADER}
@triton.jit
def layer_norm_kernel(x, weight, bias, y, mean, rstd, width, eps, BLOCK: tl.constexpr):
    row, at = tl.program_id(0), tl.arange(0, BLOCK)
    values = tl.load(x + row * width + at, mask=at < width, other=0.0)
    middle = tl.sum(values) / width
    centred = tl.where(at < width, values - middle, 0.0)
    variance = tl.sum(centred * centred) / width
    scale = 1 / tl.sqrt(variance + eps)
    tl.store(mean + row, middle)
    tl.store(rstd + row, scale)
    result = centred * scale * tl.load(weight + at, mask=at < width) + tl.load(bias + at, mask=at < width)
    tl.store(y + row * width + at, result, mask=at < width)

def normalise(x, *others, eps=1e-5):
    layer_norm_kernel[(len(x),)](x, *others, x.shape[1], eps, BLOCK=triton.next_power_of_2(x.shape[1]))

def solve(x, weight, bias, y, mean, rstd, eps):
    normalise(x, weight, bias, y, mean, rstd, eps=eps)
"""


def test_a_scalar_that_is_not_passed_is_not_taken_for_a_listed_mistake(grader):
    source = LAYER_NORM.replace(", eps=eps", "")
    graded, report = searched(grader, source, problem("layer-norm"))
    assert codes(graded, "error") == ["wrong-values"]
    assert (report.findings[0].code, report.findings[0].line) == (
        "faulty-host-line",
        line_of("    normalise(", source),
    )
    assert "`eps`" in report.failure.apart


@pytest.mark.thorough
def test_a_scalar_that_the_file_never_uses_is_named(grader):
    source = (BUNDLED_PROBLEMS / "attention/solutions/accepted/one_pass.py").read_text()
    source = source.replace("scale, causal, depth", "scale, False, depth")
    _, report = searched(grader, source, problem("attention", search_seconds=1.5))
    assert report.summary.endswith("`solve` never uses `causal`, so this line cannot hand it on.")
    assert report.findings[0].line == line_of("_kernel[", source)


def test_a_block_is_not_blamed_where_the_programs_share_a_row(grader):
    source = edit(
        "columns = tl.arange",
        "columns = tl.program_id(1) * BLOCK + tl.arange",
        "triton.next_power_of_2(N)",
        "256",
    )
    assert codes(grader.grade(source, SOFTMAX, mode="sample"), "error")[0] == "unwritten-output"


def test_digits_that_cancel_are_named(grader):
    source = LAYER_NORM.replace(
        "tl.sum(centred * centred) / width", "tl.sum(values * values) / width - middle * middle"
    )
    first = grader.grade(source, problem("layer-norm", cases=[])).findings[0]
    assert (first.code, first.line) == ("cancellation", line_of("variance =", source))


BY_LANE = f"""{HEADER}
@triton.jit
def softmax_kernel(x, y, width, BLOCK: tl.constexpr):
    start, lanes = tl.program_id(0) * width, tl.arange(0, BLOCK)
    tops, sums = tl.full((BLOCK,), -float("inf"), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for at in range(0, width, BLOCK):
        values = tl.load(x + start + at + lanes, mask=at + lanes < width, other=-float("inf"))
        higher = tl.maximum(tops, values)
        sums = sums * tl.exp(tops - higher) + tl.exp(values - higher)
        tops = higher
    total = tl.sum(sums * tl.exp(tops - tl.max(tops)))
    for at in range(0, width, BLOCK):
        values = tl.load(x + start + at + lanes, mask=at + lanes < width)
        tl.store(y + start + at + lanes, tl.exp(values - tl.max(tops)) / total, mask=at + lanes < width)

def solve(x, y):
    softmax_kernel[(len(x),)](x, y, x.shape[1], BLOCK=16384)
"""


def test_nothing_but_nans_is_no_evidence_of_a_listed_mistake(grader):
    report = grader.grade(BY_LANE, problem("softmax-online", cases=["narrow"]))
    assert codes(report, "error") == ["non-finite-output"]
    assert report.findings[0].line == line_of("sums = sums", BY_LANE)


STAYING = f"""{HEADER}
@triton.jit
def softmax_kernel(x, y, rows, width, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        values = tl.load(x + row * width + at, mask=at < width, other=-float("inf"))
        powers = tl.exp(values - tl.max(values))
        tl.store(y + tl.program_id(0) * width + at, powers / tl.sum(powers), mask=at < width)

def solve(x, y):
    softmax_kernel[(256,)](x, y, *x.shape, triton.next_power_of_2(x.shape[1]))
"""


def test_the_grid_is_not_blamed_where_the_kernel_walks_with_it(grader):
    graded, report = searched(grader, STAYING, problem("softmax-persistent", cases=["few-rows", "single"]))
    assert codes(graded, "error") == ["unwritten-output"]
    assert (report.findings[0].code, report.findings[0].line) == ("faulty-line", line_of("tl.store", STAYING))


def test_two_mistakes_get_the_smallest_case_and_no_line(grader):
    source = edit("a + alpha * b", "a - alpha * b", "b_ptr + places", "b_ptr + places // 2", source=RIGHT_ADD)
    _, report = searched(grader, source, ADD)
    assert (codes(report, "error"), report.findings[0].line) == (["wrong-values"], None)
    assert report.failure.shape == {"N": 2}


def test_only_a_wrong_kernel_of_that_problem_is_searched(grader):
    report = grader.grade(RIGHT_ADD, ADD, mode="sample")
    assert report.search is None
    assert grader.find_mistake(RIGHT_ADD, ADD, report) is report
    with pytest.raises(UsageError, match="another problem"):
        grader.find_mistake(RIGHT_ADD, "softmax", report)


def test_a_persistent_loop_that_steps_by_its_block_is_refused(grader):
    source = STAYING.replace("tl.num_programs(0)", "BLOCK").replace("y + tl.program_id(0)", "y + row")
    report = grader.grade(
        source.replace("(256,)", "(min(len(x), 1056),)"), problem("softmax-persistent", ["wide-rows"])
    )
    assert [case.name for case in report.cases if not case.passed] == ["wide-rows"]
