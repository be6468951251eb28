"""Tasks in KernelBench's form, imported and then graded."""

import textwrap
from types import SimpleNamespace

import pytest

from support.operators import KERNELS
from support.server import warpgrade
from support.submissions import codes
from warpgrade import UsageError
from warpgrade.batch.shares import Measure, Sample
from warpgrade.kernelbench.importing import destinations, import_tasks
from warpgrade.problems.archive import write_folder
from warpgrade.problems.folder import find_problem


def task(
    forward, init="pass", sizes="rows, width = 4096, 1 << 16", inputs="torch.rand(rows, width)", given=""
):
    return textwrap.dedent(f"""\
        import torch
        import torch.nn as nn

        class Model(nn.Module):
            def __init__(self, *given):
                super(Model, self).__init__()
                {init}

            def forward(self, x, *others):
                return {forward}

        {sizes}

        def get_inputs():
            return [{inputs}]

        def get_init_inputs():
            return [{given}]
        """)


def imported(sim, folder, text):
    (folder / "task.py").write_text(text, encoding="utf-8-sig", newline="\r\n")
    (result,) = import_tasks({folder / "task.py": folder / "mine"}, sim, 1024, None)
    return result


def problem_for(sim, folder, text):
    result = imported(sim, folder, text)
    assert result.refusal is None
    return find_problem(result.folder)


SOFTMAX_ANSWER = """
import torch
import triton
import triton.language as tl

@triton.jit
def rows_kernel(x_ptr, y_ptr, width, BLOCK: tl.constexpr):
    start, lanes = tl.program_id(0).to(tl.int64) * width, tl.arange(0, BLOCK)
    x = tl.load(x_ptr + start + lanes, lanes < width, -float("inf"))
    powers = tl.exp(x - tl.max(x, 0))
    tl.store(y_ptr + start + lanes, powers / tl.sum(powers, 0), lanes < width)

class ModelNew(torch.nn.Module):
    def forward(self, x):
        y = torch.empty_like(x)
        rows_kernel[(len(x),)](x, y, x.shape[1], triton.next_power_of_2(x.shape[1]))
        return y
"""


@pytest.fixture(scope="module")
def softmax(graders, tmp_path_factory):
    text = task("x.softmax(1)", sizes="rows, width = 1 << 16, 2 * 8192")
    return problem_for(graders("sim"), tmp_path_factory.mktemp("softmax"), text)


def test_sizes_suit_sim_and_a_gpu_gets_what_fits(softmax):
    assert {case.name: (*case.shape.values(), case.timed) for case in softmax.spec.cases} == {
        "example": (256, 256, False),
        "odd": (205, 203, False),
        "long-rows": (65_536, 16, False),
        "long-width": (16, 16_384, False),
        "large": (4096, 4096, "only"),
    }
    assert list(softmax.spec.draws) == ["as-given", "signed", "negative", "wide"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "failure"),
    [
        ("", "", None),
        (" - tl.max(x, 0)", "", ("odd", "normal values with a deviation of 30")),
        ('-float("inf")', "0.0", ("odd", "the task's own inputs")),
        ("powers / tl.sum(powers, 0)", "powers / tl.sum(powers, 0) * (width < 16384)", ("long-width", "the task's own inputs")),
    ],
    ids=["right", "no maximum", "pads with zero", "zeros where the values are tiny"],
)  # fmt: skip
def test_what_one_shape_of_positive_values_lets_through_fails(grader, softmax, old, new, failure):
    report = grader.grade(SOFTMAX_ANSWER.replace(old, new), softmax)
    assert (report.failure and (report.failure.case, report.failure.inputs)) == failure, report.summary
    assert report.passed == (failure is None)


LAYERS = task(
    "self.norm(self.conv(x)) * self.gain",
    "self.conv, self.norm = nn.Conv2d(*given, 3), nn.BatchNorm2d(given[1]); "
    "self.gain = nn.Parameter(torch.randn(given[1], 1, 1))",
    "batch = 32; channels = (3, 24); side = 40",
    "torch.rand(batch, channels[0], side, side, device='cuda')",
    "*channels",
)
LAYERS_ANSWER = f"""{KERNELS}
class ModelNew(torch.nn.Module):
    def __init__(self, before, after):
        super().__init__()
        self.zero_bias = torch.nn.Parameter(torch.zeros(after))
        self.first, self.second = torch.nn.Conv2d(before, after, 3), torch.nn.BatchNorm2d(after)
        self.factor = torch.nn.Parameter(torch.from_numpy(torch.randn(after).numpy()))

    def forward(self, x):
        x = self.second(self.first(x)) + self.zero_bias[:, None, None]
        return multiply(x, self.factor[:, None, None].expand_as(x).contiguous())
"""


@pytest.mark.slow
def test_an_answer_may_use_torchs_layers_and_rename_the_weights(grader, sim, tmp_path):
    problem = problem_for(sim, tmp_path, LAYERS)
    assert [one.weight for one in problem.spec.inputs.values()] == [None, "conv.weight", "conv.bias", "gain"]
    report = grader.grade(LAYERS_ANSWER, problem)
    assert (report.passed, codes(report, "warning")) == (True, []), report.summary
    assert 0.1 < report.performance[0].triton_share_of_bytes < 0.5
    assert "kernel-not-launched" in codes(grader.grade(problem.files["starter.py"], problem, mode="sample"))


@pytest.mark.slow
def test_a_kernel_that_only_copies_what_torch_computed_is_named(grader, sim, tmp_path):
    attention = "torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)"
    text = task(
        f"{attention}.mean(), x * others[0]", inputs="torch.rand(2, 2, rows, 16), 1.5", sizes="rows = 48"
    )
    answer = text.replace("Model", "ModelNew").replace("x * others[0]", "multiply(x * others[0], x)")
    report = grader.grade(
        KERNELS.replace("tl.load(b_ptr + i, i < n)", "1.0 + 0.0") + answer, problem_for(sim, tmp_path, text)
    )
    assert (report.passed, codes(report, "warning")) == (True, ["kernel-only-copies"]), report.summary
    sample = Sample.of(
        SimpleNamespace(report=report, verdict=report.verdict), find_problem(tmp_path / "mine")
    )
    assert Measure(["mine"]).summary([sample], 0, "full", True).answers_right_but_only_copying == 1


@pytest.mark.slow
def test_sizes_that_must_stay_equal_do_and_inputs_that_make_no_sense_are_left_out(sim, tmp_path):
    text = task(
        "x.log() * others[0]",
        inputs="torch.rand(rows, width) + 0.1, torch.rand(rows)",
        sizes="rows = 8192; width = 8192",
    )
    spec = problem_for(sim, tmp_path, text).spec
    assert [tuple(case.shape.values()) for case in spec.cases] == [(256, 256), (255, 255), (2048, 2048)]
    assert list(spec.draws) == ["as-given"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (task("nn.functional.dropout(x)"), "Its forward draws random numbers"),
        (task("(x - x).relu()"), "Its result is the same whatever the inputs"),
        (task("x[x > 0.5]"), "Line 10 fails with a step whose shape or course depends on the values"),
        (task("x @ self.w", "self.w = torch.randn(65536, 4096)"), "It stays too large for `sim`"),
        (task("x", given="torch.ones(2)"), "get_init_inputs() gives more than numbers"),
        (task("x.nope()"), "Line 10 fails with AttributeError"),
        (task("(x"), "Line 10 has a syntax error"),
        (SOFTMAX_ANSWER, "It does not define Model or get_inputs or get_init_inputs"),
        (task("__import__('os')._exit(3)"), "status 3"),
    ],
    ids=lambda value: "" if "\n" in value else value[:40],
)
def test_a_task_that_makes_no_problem_says_why(sim, tmp_path, text, reason):
    assert reason in imported(sim, tmp_path, text).refusal
    assert not (tmp_path / "mine").exists()


def test_a_folders_tasks_are_named_by_level_and_come_in_order(tmp_path):
    for name in ("level1/10_Max_Pooling_.py", "level1/9_ReLU.py", "level1/__init__.py", "mine/9_ReLU.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = destinations(tmp_path, tmp_path / "out")
    assert [folder.name for folder in found.values()] == ["level1-9-relu", "level1-10-max-pooling", "9-relu"]
    write_folder({"problem.toml": ""}, tmp_path / "out/other")
    assert [one.name for one in destinations(tmp_path / "mine/9_ReLU.py", tmp_path / "out").values()] == [
        "9-relu"
    ]
    (tmp_path / "9 relu.py").touch()
    with pytest.raises(UsageError, match="would both become 9-relu"):
        destinations(tmp_path, tmp_path / "out")


@pytest.mark.slow
def test_the_command_imports_what_it_can_and_overwrites_nothing(tmp_path):
    for name, text in (
        ("tasks/a.py", task("x.exp()")),
        ("tasks/b.py", task("x")),
        ("out/b/problem.toml", "mine"),
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    result = warpgrade("problem", "import", tmp_path / "tasks", tmp_path / "out", "--tolerance", "1e-2")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (1, "Imported 1 of 2.")
    assert "holds a problem already" in result.stdout
    assert find_problem(tmp_path / "out/a").spec.tolerance.rtol == 1e-2
    assert (tmp_path / "out/b/problem.toml").read_text() == "mine"


MAXIMUM_ANSWER = """
import torch
import triton
import triton.language as tl

@triton.jit
def top_kernel(x_ptr, top_ptr, big_ptr, width, BLOCK: tl.constexpr):
    row, lanes = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * width + lanes, lanes < width, -float("inf"))
    tl.store(top_ptr + row, tl.max(x, 0))
    tl.store(big_ptr + row, tl.argmax(x, 0) + 1_000_000)

class ModelNew(torch.nn.Module):
    def forward(self, x):
        top, big = x.new_empty(len(x)), x.new_empty(len(x), dtype=torch.int64)
        top_kernel[(len(x),)](x, top, big, x.shape[1], triton.next_power_of_2(x.shape[1]))
        return top, big
"""


@pytest.mark.slow
def test_integers_beside_floats_are_exact_and_a_maximum_meets_negative_values(grader, sim, tmp_path):
    sizes, inputs = "class Sizes: rows, width = 8, 300", "torch.rand(Sizes.rows, Sizes.width)"
    problem = problem_for(
        sim, tmp_path, task("x.amax(1), x.argmax(1) + 1_000_000", sizes=sizes, inputs=inputs)
    )
    assert grader.grade(MAXIMUM_ANSWER, problem).passed
    assert grader.grade(MAXIMUM_ANSWER.replace("1_000_000", "1_000_001"), problem).failure.tensor == "out_2"
    assert (
        grader.grade(MAXIMUM_ANSWER.replace('-float("inf")', "0.0"), problem).failure.inputs
        == "negative values"
    )


DOT_ANSWER = """
import torch
import triton
import triton.language as tl

@triton.jit
def square_kernel(x_ptr, y_ptr, n):
    i = tl.arange(0, 32)
    at, inside = i[:, None] * n + i, (i[:, None] < n) & (i < n)
    x = tl.load(x_ptr + at, inside, 0.0)
    tl.store(y_ptr + at, tl.dot(x, x), inside)

class ModelNew(torch.nn.Module):
    def forward(self, x):
        square_kernel[(1,)](x, y := torch.empty_like(x), len(x))
        return y
"""


@pytest.mark.slow
def test_a_dot_in_tf32_is_named_and_bfloat16_gets_a_looser_tolerance(grader, sim, tmp_path):
    problem = problem_for(sim, tmp_path, task("x @ x", sizes="n = 32", inputs="torch.rand(n, n)"))
    first = grader.grade(DOT_ANSWER, problem).findings[0]
    assert (first.code, first.line) == ("tf32-dot", 11)
    assert grader.grade(DOT_ANSWER.replace("dot(x, x", "dot(x, x, input_precision='tf32x3'"), problem).passed
    (tmp_path / "half").mkdir()
    text = task("x @ x", sizes="n = 32", inputs="torch.rand(n, n, dtype=torch.bfloat16)")
    spec = problem_for(sim, tmp_path / "half", text).spec
    assert (spec.tolerance.rtol, len(spec.draws)) == (1e-2, 4)
