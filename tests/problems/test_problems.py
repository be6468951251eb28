import shutil

import pytest

from support.submissions import RIGHT, RIGHT_ADD, codes, outcome
from warpgrade import UsageError
from warpgrade.authoring.check import check_problem
from warpgrade.authoring.own_files import variant
from warpgrade.paths import BUNDLED_PROBLEMS
from warpgrade.problems.archive import write_folder
from warpgrade.problems.folder import Problem, bundled_slugs, check_slug, find_problem

_SOLUTIONS = sorted(BUNDLED_PROBLEMS.glob("*/solutions/*/*.py"))
# A container could change how a verdict is reached, or lack what one problem needs. So one file for each of those.
SOLUTIONS = {
    path.parents[2].name if path.parent.name == "accepted" else path.parent.name: path for path in _SOLUTIONS
}


@pytest.mark.slow
@pytest.mark.docker
@pytest.mark.thorough(*(f"*-{slug}" for slug in bundled_slugs() if slug not in ("vector-add", "matmul")))
@pytest.mark.parametrize("path", SOLUTIONS.values(), ids=SOLUTIONS)
def test_a_solution_gets_its_folders_verdict_in_docker(graders, device, path):
    """The check of each bundled problem grades them all in the local sandbox."""
    report = graders(device, "docker").grade(path.read_bytes(), path.parents[2].name)
    assert report.verdict == path.parent.name, report.summary


def test_a_students_copy_holds_no_answer_and_grades_at_home(grader, tmp_path):
    whole = find_problem("vector-add")
    private = dict.fromkeys(["walkthrough.md", "notes.md", "reference_old.py", "drafts/problem.py"], "secret")
    copy = Problem.from_files(whole.slug, whole.files | private | {"background.md": ""}).student_files()
    assert sorted(copy) == ["background.md", "problem.py", "problem.toml", "starter.py", "statement.md"]
    write_folder(copy, folder := tmp_path / "Week 1 (copy)")
    assert outcome(grader.grade(RIGHT_ADD, folder)) == ("accepted", None)
    wrong = whole.files["solutions/wrong_answer/ignores_alpha.py"]
    assert outcome(grader.grade(wrong, folder)) == ("wrong_answer", "alpha-ignored")


@pytest.mark.parametrize("slug", ["", "Mine", "my_problem", "a b", "-a", "a\n", "é", "../a", "a" * 61])
def test_a_name_that_cannot_be_published(slug):
    with pytest.raises(UsageError, match="lower-case letters, digits and hyphens"):
        check_slug(slug)


def test_names_that_can_be_published():
    for slug in (*bundled_slugs(), "2d-conv", "a" * 60):
        check_slug(slug)


def test_a_stored_version_keeps_its_id(tmp_path):
    files = {
        "problem.toml": PICK_TOML.replace("ENTRY", "run"),
        "problem.py": "\r",
        "reference.py": "\ufeffé\r\n",
    }
    (folder := tmp_path / "Pick").mkdir()
    for name, text in (files | dict.fromkeys(["starter.py", "statement.md", "a.txt", ".a.py"], "")).items():
        (folder / name).write_bytes(text.encode())
    assert find_problem(folder).version == "31510257cb3d0114"


def test_a_full_report(grader, device):
    streamed = []
    report = grader.grade(RIGHT, seed=3, on_case=streamed.append)
    shapes = [(case.shape["M"], case.shape["N"]) for case in report.cases]
    assert shapes[:8] == [
        (64, 300),
        (33, 512),
        (33, 513),
        (4, 4096),
        (8, 5000),
        (4, 16384),
        (8192, 16),
        (1823, 781),
    ]
    assert shapes[9:] == [(1, 1), *[(4096, 4096)] * (device == "cuda")]
    assert (report.passed, report.run_result, report.seed, codes(report)) == (True, "True", 3, [])
    assert sorted(streamed, key=report.cases.index) == report.cases
    assert 0 < report.cases[0].max_error < 1e-4
    assert report.cases[0].reference_error < 1e-5
    assert report.timing.simulated == (device == "sim")
    names = ("submission", "reference", "torch", "naive", "copy")
    expected = [(size, name) for size in (300, 4096) for name in names] if device == "cuda" else []
    assert [(kernel.shape["N"], kernel.name) for kernel in report.timing.kernels] == expected
    for kernel in report.timing.kernels:
        assert kernel.gbps == pytest.approx(
            8 * kernel.shape["M"] * kernel.shape["N"] / kernel.us / 1000, rel=0.01
        )


def changed(slug, name, old, new):
    files = find_problem(slug).files
    assert old in files[name]
    return Problem.from_files(slug, files | {name: files[name].replace(old, new)})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "format: Input should be 1"),
        ("format = 1", "format = ", "line 1"),
        ("title =", "titel =", "titel: Extra inputs"),
        ('["M", "N"]', '["M", "K"]', "'x' uses 'K'"),
        ('group = "wide"', 'group = "broad"', "unknown group 'broad'"),
        ("M = 8192, N = 16", "M = 8192", "'tall' has other dimensions"),
        ("[2, 100]", "[100, 2]", "empty range"),
        ('name = "tall"', 'name = "wide"', "two cases are named 'wide'"),
        ("timed = true", "optional = true", "the first case is the example"),
    ],
)
def test_a_faulty_problem_names_its_fault(old, new, message):
    with pytest.raises(UsageError, match=message):
        changed("softmax", "problem.toml", old, new)


def test_the_version_follows_the_content_alone(tmp_path):
    copy = shutil.copytree(BUNDLED_PROBLEMS / "softmax", tmp_path / "softmax")
    text = (copy / "problem.toml").read_text()
    (copy / "problem.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert find_problem(copy).version == find_problem("softmax").version
    (copy / "problem.toml").write_text(text.replace("1e-4", "1e-5"))
    assert find_problem(copy).version != find_problem("softmax").version


def test_a_fault_in_the_authors_code_is_the_graders(sim, caplog):
    broken = changed("vector-add", "problem.py", "torch.add(a, b, alpha=alpha)", "a[1:]")
    report = sim.grade(RIGHT_ADD, broken, mode="sample")
    assert outcome(report) == ("grader_error", "problem-broken")
    assert (
        sum("problem.toml declares" in one.message for one in caplog.records if one.levelname == "ERROR") == 1
    )
    assert "problem.toml" not in report.model_dump_json()


@pytest.mark.slow
@pytest.mark.thorough("memory")
@pytest.mark.parametrize(
    "fault",
    ["__import__('os').abort()", "__import__('time').sleep(3600)", "[b'x' * 2**28 for _ in range(32)]"],
    ids=["crash", "hang", "memory"],
)
def test_the_authors_code_that_ends_replay_is_not_blamed_on_the_file(sim, fault):
    broken = changed("vector-add", "problem.py", "torch.add(a, b, alpha=alpha)", fault)
    limits = broken.spec.limits.model_copy(update={"replay_seconds": 2 if "sleep" in fault else 120})
    report = sim.grade(RIGHT_ADD, variant(broken, limits=limits), mode="sample")
    assert outcome(report) == ("grader_error", "problem-broken")


@pytest.mark.slow
def test_an_endless_kernel_is_not_blamed_on_a_sound_authors_code(sim):
    own = changed("vector-add", "problem.py", "torch.add(a, b, alpha=alpha)", "a + alpha * b")
    limits = own.spec.limits.model_copy(update={"replay_seconds": 6})
    own = variant(own, limits=limits, cases=own.spec.cases[:2], mistakes={})
    loop = f"while length != {own.spec.cases[0].shape['N']}:\n        tl.store(out_ptr, 1.0)\n    tl.store("
    assert outcome(sim.grade(RIGHT_ADD.replace("tl.store(", loop), own)) == ("time_limit", "time-limit")


PICK_TOML = """
format = 1
title = "Pick"
entry = { function = "ENTRY", kernel = "kernel" }
inputs.table = { shape = ["M", "N"], dtype = "float16", strides = [1, "2*M"] }
inputs.index = { shape = ["M"], dtype = "int64" }
outputs.picked = { shape = ["M"], dtype = "float32" }
outputs.positive = { shape = ["M"], dtype = "int32" }
scalars.scale = 2.0
tolerance = { rtol = 1e-6, atol = 1e-9 }
draws.plain.description = "random values"
groups.all = {}
cases = [
    { name = "example", group = "all", shape = { M = 40, N = 9 } },
    { name = "other", group = "all", shape = { M = [20, 64], N = 5 }, scalars = { scale = -0.5 } },
]
limits.capture_seconds = 10
"""
PICK_PYTHON = """
import torch
def make_inputs(draw, M, N):
    return {"table": torch.randn(M, N), "index": torch.randint(N, (M,))}
def expected(table, index, scale):
    picked = scale * table.gather(1, index[:, None])[:, 0]
    return {"picked": picked, "positive": (picked > 0).int()}
"""
PICK_SOLUTION = """
import torch, triton, triton.language as tl
@triton.jit
def kernel(positive, picked, index, table, row_stride, column_stride, scale):
    row = tl.program_id(0)
    value = scale * tl.load(table + row * row_stride + tl.load(index + row) * column_stride).to(tl.float32)
    tl.store(picked + row, value)
    tl.store(positive + row, value > 0)
def solve(table, index, picked, positive, scale):
    kernel[(len(index),)](positive, picked, index, table, *table.stride(), scale)
def run(M, N, scale):
    zeros = torch.zeros(M, device="cuda")
    solve(torch.randn(M, N, device="cuda").half(), zeros.long(), zeros, zeros.int(), scale)
    return True
"""


@pytest.mark.parametrize("entry", ["run", "solve"])
def test_several_inputs_and_outputs_with_dtypes_strides_and_scalars(grader, entry):
    files = {"problem.toml": PICK_TOML.replace("ENTRY", entry), "problem.py": PICK_PYTHON}
    pick = Problem.from_files(
        "pick", files | {"reference.py": PICK_SOLUTION, "starter.py": "", "statement.md": ""}
    )
    assert outcome(grader.grade(PICK_SOLUTION, pick)) == ("accepted", None)
    assert "`positive[" in grader.grade(PICK_SOLUTION.replace("value > 0", "value < 0"), pick).summary
    ignores_scalar = grader.grade(PICK_SOLUTION.replace("scale * tl", "2 * tl"), pick)
    assert [case.passed for case in ignores_scalar.cases] == [True, False]


ALIKE = """
import torch, triton, triton.language as tl
@triton.jit
def kernel(a, b, c, d, x, y, z):
    i = tl.program_id(0)
    tl.store(x + i, tl.load(a + i) - tl.load(b + i))
    tl.store(y + i, tl.load(b + i) - 2 * tl.load(c + i))
    tl.store(z + i, tl.load(c + i) - 3 * tl.load(d + i))
def run(N):
    a, b, c, d = (torch.randn(N, device="cuda") for _ in range(4))
    x, y, z = (torch.empty_like(a) for _ in range(3))
    kernel[(N,)](a, b, c, d, x, y, z)
    pairs = {"x": (x, a - b), "y": (y, b - 2 * c), "z": (z, c - 3 * d)}
    return all([torch.allclose(*pairs[name], atol=1e-5) for name in "ORDER"])
"""


@pytest.mark.parametrize("order", ["xyz", "zxy", "yxz"])
def test_run_may_compare_outputs_of_one_shape_in_any_order(sim, order):
    tensors = [*(f"inputs.{name}" for name in "abcd"), *(f"outputs.{name}" for name in "xyz")]
    toml = PICK_TOML[: PICK_TOML.index("inputs.")].replace("ENTRY", "run") + "".join(
        f'{name} = {{ shape = ["N"] }}\n' for name in tensors
    )
    toml += """tolerance = { rtol = 1e-4, atol = 1e-5 }
draws.plain.description = "random values"
groups.all = {}
cases = [{ name = "example", group = "all", shape = { N = 20 } }]"""
    code = """import torch
def make_inputs(draw, N):
    return {name: torch.randn(N) for name in "abcd"}
def expected(a, b, c, d):
    return {"x": a - b, "y": b - 2 * c, "z": c - 3 * d}"""
    alike = Problem.from_files(
        "alike", {"problem.toml": toml, "problem.py": code, "starter.py": "", "statement.md": ""}
    )
    source = ALIKE.replace("ORDER", order)
    assert outcome(sim.grade(source, alike)) == ("accepted", None)
    assert sim.grade(source.replace("3 * ", "4 * "), alike).verdict == "wrong_answer"


def test_a_bool_output_is_checked_and_its_poison_is_not_taken_for_true(grader):
    toml = PICK_TOML.replace("ENTRY", "solve").replace('dtype = "int32"', 'dtype = "bool"')
    python = PICK_PYTHON.replace("(picked > 0).int()", "picked > 0")
    python += "def mistake_flipped(kernel, table, index, scale):\n"
    python += "    right = expected(table, index, scale)\n"
    python += "    yield right | {'positive': ~right['positive']}\n"
    files = {
        "problem.toml": toml + 'mistakes.flipped = { message = "Flipped.", hint = "" }\n',
        "problem.py": python,
        "reference.py": PICK_SOLUTION,
        "solutions/accepted/right.py": PICK_SOLUTION,
        "solutions/wrong_answer/flipped.py": PICK_SOLUTION.replace("value > 0", "value <= 0"),
        "starter.py": PICK_SOLUTION.replace("value > 0", "value > 0, mask=value <= 0"),
        "statement.md": "",
    }
    report = check_problem("pick", files, grader, mutate=False)
    assert [fault for fault in report.faults if not fault.file.endswith(".md")] == []
    assert [solution.code for solution in report.solutions] == [None, "flipped"]
    short = PICK_SOLUTION.replace("value > 0", "value > 0, mask=row < 7")
    summary = grader.grade(short, Problem.from_files("pick", files), mode="sample").summary
    assert "never writes elements 7 to 39 of the output `positive`" in summary
