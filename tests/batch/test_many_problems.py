"""A run of many tasks: which problem each answer finds, and the shares that are right and fast."""

import csv
import dataclasses
import json
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from support.server import warpgrade
from support.several_files import in_two_files
from support.submissions import RIGHT_ADD, problem
from warpgrade.authoring.template import new_problem_files
from warpgrade.batch.items import Item
from warpgrade.batch.job import Destination, open_listing, run_batch
from warpgrade.batch.matching import matched, read_problems
from warpgrade.batch.output import Scheme
from warpgrade.batch.runner import Plan
from warpgrade.batch.shares import Measure, Sample
from warpgrade.batch.summary_text import summary_lines
from warpgrade.cli.batch import app
from warpgrade.errors import InvalidProblemError, UsageError
from warpgrade.problems.archive import write_folder
from warpgrade.problems.folder import Problem
from warpgrade.report import KernelTiming, Verdict

MODULE = {
    name: text.replace("SquaredError", "ModelNew").replace('kernel = "squared_error_kernel"\n', "")
    for name, text in new_problem_files("task", entry="module").items()
}
RIGHT, WRONG = (
    MODULE["solutions/accepted/block_per_program.py"],
    MODULE["solutions/wrong_answer/not_squared.py"],
)
# As an imported task is: a module, with no named kernel and no reference.
TASK = Problem.from_files("task", MODULE).student_files()
ADD = problem("vector-add", cases=())

LONG = "75_conv_transposed_2D_asymmetric_input_asymmetric_kernel_strided__grouped_"
CUT = "level1-75-conv-transposed-2d-asymmetric-input-asymmetric-ker"
SOFTMAX, OTHER, RELU = "level1-23-softmax", "level2-23-conv3d-mean", "level1-19-relu"
SLUGS = (
    SOFTMAX,
    OTHER,
    RELU,
    "level2-19-relu",
    "level1-2-matmul",
    CUT,
    "7-mine",
    "level1-own",
    "vector-add",
    "softmax",
)


def tasks(*slugs):
    return [Problem.from_files(slug, TASK) for slug in slugs]


def found(*answers, folder=""):
    """Each answer is a path, or the fields of a line."""
    items = [
        Item(one, bytes) if isinstance(one, str) else Item("softmax.jsonl:1", bytes, fields=one, is_line=True)
        for one in answers
    ]
    return [
        item.problem.slug if item.problem else f"{item.unmatched.code}: {item.unmatched.message}"
        for item in matched(items, [dataclasses.replace(ADD, slug=slug) for slug in SLUGS], folder)
    ]


def rows_of(path, *columns):
    with path.open(newline="", encoding="utf-8") as file:
        return [tuple(row[column] for column in columns) for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    ("answer", "slug"),
    [
        ("run/level_1_problem_23_sample_0_kernel.py", SOFTMAX),
        ("softmax/level_2_problem_23_sample_11_kernel.py", OTHER),
        ("level_1_problem_2_sample_0_kernel.py (2)", "level1-2-matmul"),
        ("level_3_problem_7_sample_0_kernel.py", "7-mine"),
        ("23_Softmax.py", SOFTMAX),
        ("23_Softmax/3.md", SOFTMAX),
        ("model/level1/19_ReLU.py", RELU),
        ("level1/7_Mine.py", "7-mine"),
        ("level1/Own.py", "level1-own"),
        (f"{RELU}/19_ReLU.py", RELU),
        (f"{LONG}.py", CUT),
        ("vector-add/ann/solve.py", "vector-add"),
        ("ann/vector_add.ipynb", "vector-add"),
        ({"problem": "vector-add", "level": "easy"}, "vector-add"),
        ({"problem": "19_ReLU.py", "level": 1}, RELU),
        ({"level": 2, "problem_id": 23}, OTHER),
        ({"level": "level1", "problem_id": "23"}, SOFTMAX),
        ({"level": 1.0, "problem_id": 23.0, "problem": "Write a softmax."}, SOFTMAX),
        ({"problem_id": 2}, "level1-2-matmul"),
    ],
)
def test_an_answer_finds_its_problem(answer, slug):
    assert found(answer) == [slug]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ("level_3_problem_23_sample_0_kernel.py", "unknown-problem: There is no problem 23 of level 3"),
        ("level2/23_Softmax.py", "is named as one of the problems of level 2"),
        ("23_Softmax_Sum.py", "unknown-problem: Neither the file nor a folder"),
        ("19_ReLU.py", f"ambiguous-problem: It could be for any of 2 problems: {RELU}, level2-19-relu."),
        ("vector-add/softmax.py", "any of 2 problems: softmax, vector-add"),
        ({"problem_id": 23}, f"{SOFTMAX}, {OTHER}"),
        ({"problem": SOFTMAX, "level": 2, "problem_id": 23}, "ambiguous-problem"),
        ({"problem": "../softmin"}, "No problem fits problem = '../softmin'"),
        ({"level": "hard", "problem_id": 2}, "No problem fits level = 'hard' and problem_id = 2"),
        ({"problem": [], "problem_id": True}, "No problem fits"),
        ({"level": 1}, "The line names no problem"),
    ],
)
def test_an_answer_with_no_single_problem_says_why(answer, words):
    assert words in found(answer)[0]


def test_the_inputs_own_name_gives_a_level_or_a_problem():
    assert found("19_ReLU.py", folder="level1") == [RELU]
    assert found("ann.py", "vector-add.py", folder="softmax") == ["softmax", "vector-add"]


def test_answers_of_two_levels_do_not_share_a_problem_that_has_none():
    for outcome in found(*(f"level_{level}_problem_7_sample_0_kernel.py" for level in (1, 2))):
        assert "the answers are of several levels" in outcome


class Watched:
    """The real grader. Given times by source, it poses as a GPU that measured them."""

    def __init__(self, grader, times=None):
        self._grader, self._times, self.slugs = grader, times, []
        if times:
            self.machine = SimpleNamespace(
                gpus=[SimpleNamespace(name="card")], launcher=grader.machine.launcher
            )

    def __getattr__(self, name):
        return getattr(self._grader, name)

    def grade(self, source, problem, **options):
        self.slugs.append(problem.slug)
        report = self._grader.grade(source, problem, **options)
        if not self._times:
            return report
        us, disturbed = self._times[source.decode()]
        times = {"submission": us, "torch": 60}
        kernels = [KernelTiming(shape={"N": 8}, name=name, us=us, gbps=1) for name, us in times.items()]
        changes = {"simulated": False, "kernels": kernels, "disturbed": disturbed}
        return report.model_copy(update={"timing": report.timing.model_copy(update=changes)})


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.csv"


@pytest.fixture
def run(out):
    def run(source, problems, grader):
        destination, measure = Destination(out, None), Measure([one.slug for one in problems], (0, 1, 2))
        plan, scheme = Plan(None, "sample"), Scheme(None, "example", 1)
        with open_listing(source, destination, problems=problems) as listing:
            return run_batch(grader, listing, plan, scheme, destination, measure=measure)

    return run


def test_answers_are_graded_by_problem_written_in_order_and_resumed(run, sim, tmp_path, out):
    (gpu_only,) = tasks("big")
    gpu_only = dataclasses.replace(gpu_only, spec=gpu_only.spec.model_copy(update={"requires_gpu": True}))
    problems, parts = [*tasks(SOFTMAX), ADD, gpu_only], in_two_files(RIGHT_ADD)
    answers = {
        "ann/23_Softmax.py": RIGHT,
        "ann/big.py": RIGHT,
        "ann/kernels.py": parts["kernels.py"],
        "ann/vector-add.py": parts["main.py"],
        "bob/23_Softmax.py": WRONG,
        "bob/stray.py": RIGHT,
        "bob/vector-add.py": parts["main.py"],
    }
    write_folder(answers, tmp_path / "in")
    run(tmp_path / "in", problems, first := Watched(sim))
    assert first.slugs == [SOFTMAX, SOFTMAX, "vector-add", "vector-add"]
    assert rows_of(out, "file", "problem", "score", "finding") == [
        ("ann/23_Softmax.py", SOFTMAX, "1", ""),
        ("ann/big.py", "big", "", ""),
        ("ann/vector-add.py", "vector-add", "1", ""),
        ("bob/23_Softmax.py", SOFTMAX, "0", "not-squared"),
        ("bob/stray.py", "", "", "unknown-problem"),
        ("bob/vector-add.py", "vector-add", "0", "exception"),
    ]
    summaries = [text for (text,) in rows_of(out, "summary")]
    assert "requires_gpu" in summaries[1] and "No module named 'kernels'" in summaries[5]

    before = out.read_bytes()
    problems[1] = dataclasses.replace(ADD, files=ADD.files | {"statement.md": "Corrected."})
    summary = run(tmp_path / "in", problems, second := Watched(sim)).summary
    assert second.slugs == ["vector-add", "vector-add"]
    assert out.read_bytes().splitlines()[:3] == before.splitlines()[:3]
    assert (summary.right, summary.answers_ungraded, summary.answers_unmatched) == (
        pytest.approx(1 / 3),
        1,
        1,
    )


def test_only_a_right_answer_with_a_fair_time_beyond_p_is_fast(run, sim, tmp_path):
    times = {f"{RIGHT}# twice": (30, False), f"{RIGHT}# disturbed": (1, True), WRONG: (1, False)}
    write_folder(dict(zip(("a.py", "b.py", "c.py"), times, strict=True)), tmp_path / "in")
    summary = run(tmp_path / "in", tasks(*"abcd"), Watched(sim, times)).summary
    assert (summary.right, summary.fast_p) == (0.5, {"0": 0.25, "1": 0.25, "2": 0})
    text = "\n".join(summary_lines(summary))
    assert "fast_1 25.0%, fast_2 0.0%" in text and "1 right answer had no fair time" in text


def test_each_task_counts_once_however_many_samples_it_has():
    fast, slow, wrong = (Verdict.ACCEPTED, 1.1), (Verdict.ACCEPTED, 0.9), (Verdict.WRONG_ANSWER, None)
    samples = [*(Sample(SOFTMAX, *one) for one in (fast, slow, wrong, wrong)), Sample(OTHER, *slow)]
    summary = Measure([SOFTMAX, OTHER, RELU], [1]).summary(samples, 0, "full", simulated=False)
    # Five of the six pairs of the first task's samples hold a right one.
    assert summary.pass_at_k == pytest.approx({1: (2 / 4 + 1) / 3, 2: (5 / 6 + 1) / 3, 4: 2 / 3})
    assert [shares["1"] for shares in summary.fast_p_at_k.values()] == pytest.approx([1 / 12, 1 / 6, 1 / 3])
    text = "\n".join(summary_lines(summary))
    assert "from 1 to 4 answers" in text
    assert "Level 1: 25.0% right of 2 tasks, 1 with no answer; fast_1 12.5%." in text


def test_the_command_grades_replies_to_many_tasks(tmp_path, out):
    for slug in (SOFTMAX, RELU):
        write_folder(TASK, tmp_path / "tasks" / slug)
    lines = [
        {"level": 1, "problem_id": 23, "response": f"Here:\n```python\n{RIGHT}```"},
        {"level": 1, "problem_id": 23, "response": None},
        {"problem": "=1+1", "response": RIGHT},
    ]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, lines)))
    flags = (
        "--csv",
        out,
        "--summary",
        tmp_path / "shares.json",
        "--markdown",
        "--device",
        "sim",
        "--jobs",
        1,
    )
    result = warpgrade("batch", tmp_path / "in.jsonl", "--problems", tmp_path / "tasks", *flags)
    assert result.returncode == 3, result.stderr
    assert rows_of(out, "problem", "verdict") == [
        (SOFTMAX, "accepted"),
        (SOFTMAX, "invalid_submission"),
        ("", "grader_error"),
    ]
    for words in ("25.0% of all 2 tasks", "the 1 with no answer", "pass@2 50.0%", "sim measures no time"):
        assert words in result.stdout
    shares = json.loads((tmp_path / "shares.json").read_text())
    assert (shares["right"], shares["fast_p"], shares["unanswered"]) == (0.25, None, [RELU])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--problems tasks --problem softmax", "not both"),
        ("--summary shares.json", "need --problems"),
        ("--problems tasks --summary out.csv", "different files"),
        ("--problems tasks --fast-p 1,fast", "--fast-p takes numbers"),
        ("--problems tasks --fast-p nan", "--fast-p takes numbers"),
        ("--problems none", "no folder none"),
        ("--problems .", "holds no problem"),
        ("--problems tasks/one", "is one problem"),
    ],
)
def test_wrong_usage_is_named(tmp_path, monkeypatch, flags, words):
    write_folder(TASK, tmp_path / "tasks/one")
    monkeypatch.chdir(tmp_path)
    error = CliRunner().invoke(app, ["in.jsonl", "--csv", "out.csv", *flags.split()]).exception
    assert isinstance(error, UsageError) and words in str(error)


def test_a_faulty_problem_is_named_and_not_left_out(tmp_path):
    write_folder(TASK | {"problem.toml": "format = "}, tmp_path / "broken")
    with pytest.raises(InvalidProblemError, match=r"broken/problem\.toml"):
        read_problems(tmp_path)
