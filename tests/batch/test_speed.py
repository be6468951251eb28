"""Speed over several cases, and arithmetic as a rate, on the times that a real GPU gave."""

import io

import pytest
from rich.console import Console

from support.submissions import problem
from warpgrade.cli.render_speed import print_performance, print_profile, print_times
from warpgrade.display.chart import draw_chart
from warpgrade.display.figures import column_titles, figure_rows, rate_text, timed_cases
from warpgrade.problems.folder import Problem, find_problem
from warpgrade.report import Report
from warpgrade.scoring import baseline_of, speed_vs

SMALL, LARGE = 5.36 / 4.3, 58.37 / 36.64  # against torch


@pytest.fixture
def old(gpu_reports):
    return Report.model_validate(gpu_reports["full"])


def with_times(report, *cases):
    """Each case is changes to the times of the example (0) or of the benchmark (1)."""
    kernels = [
        one.model_copy(update=changes)
        for at, changes in cases
        for one in report.timing.kernels[5 * at : 5 * at + 5]
    ]
    return report.model_copy(update={"timing": report.timing.model_copy(update={"kernels": kernels})})


def weighted(**weights):
    spec = find_problem("softmax").spec
    twin = spec.cases[0].model_copy(update={"name": "twin"})
    cases = [case.model_copy(update={"speed_weight": weights.get(case.name)}) for case in (*spec.cases, twin)]
    return spec.model_copy(update={"cases": cases})


@pytest.mark.parametrize("form", ["old", "named", "hidden"])
@pytest.mark.parametrize(
    ("weights", "speed"),
    [
        ({}, LARGE),
        ({"example": 2}, SMALL),
        ({"example": 1, "benchmark": 3}, SMALL**0.25 * LARGE**0.75),
        ({"example": 1e308, "benchmark": 1e308}, (SMALL * LARGE) ** 0.5),
    ],
)
def test_speed_is_the_weighted_geometric_mean(old, form, weights, speed):
    blanked = {"shape": {}} if form == "hidden" else {}
    named = with_times(old, (0, {"case": "example"}), (1, {"case": "benchmark", **blanked}))
    assert speed_vs(old if form == "old" else named, "torch", weighted(**weights)) == pytest.approx(speed)


def test_two_cases_of_one_shape_are_told_apart(old):
    report = with_times(old, (0, {"case": "example"}), (1, {"case": "twin", "shape": {"M": 64, "N": 300}}))
    assert speed_vs(report, "torch", weighted(example=1)) == pytest.approx(SMALL)
    assert speed_vs(report, "torch", weighted(twin=1)) == pytest.approx(LARGE)
    assert [title for title, _ in timed_cases(report.timing.kernels)] == ["64×300 (example)", "64×300 (twin)"]
    assert column_titles([old.performance[0]] * 2) == ["64×300 (1)", "64×300 (2)"]


def test_a_file_gains_nothing_by_having_no_time_at_a_weighted_case(old):
    report = with_times(old, (1, {"case": "benchmark"}))
    assert speed_vs(report, "torch", weighted(example=1, benchmark=1)) is None


def test_a_problem_with_no_reference_is_compared_with_torch():
    whole = problem()
    without = Problem.from_files("mine", whole.student_files())
    assert (baseline_of(whole), baseline_of(without)) == ("reference", "torch")


def test_the_terminal_gives_flops_where_a_report_has_them(old):
    def printed(report):
        console = Console(file=io.StringIO(), width=120)
        print_times(console, report.timing.kernels)
        print_performance(console, report.performance)
        return [line.split() for line in console.file.getvalue().splitlines()]

    assert "FLOP" not in str(printed(old))
    rows = printed(with_times(old, (1, {"tflops": 468.9}), (0, {"case": "secret", "shape": {}, "gbps": 0})))
    assert ["shape", "kernel", "µs", "TFLOP/s", "GB/s"] in rows
    assert ["4096×4096", "submission", "36.6", "469", "3,663"] in rows
    assert ["4096×4096", "copy", "37.1", "3,616"] in rows
    assert ["a", "hidden", "shape", "(secret)", "submission", "4.3"] in rows


def test_rates_keep_three_digits():
    assert [rate_text(rate) for rate in (0.00412, 3.14159, 41.26, 1234.5678)] == [
        "0.00412",
        "3.14",
        "41.3",
        "1,235",
    ]


def test_a_real_grade_counts_the_arithmetic(grader):
    matmul = find_problem("matmul")
    figures = grader.grade(matmul.files["reference.py"], matmul, mode="sample").performance
    rows = dict(figure_rows(figures))
    assert figures[0].flops == 2 * 256 * 256 * 128
    assert (rows["arithmetic needed"], rows["arithmetic per byte"]) == (["16.8 MFLOP"], ["64.0 FLOP"])


def test_counting_flops_keeps_a_problems_leaderboard():
    files = find_problem("matmul").files
    before = files | {"problem.toml": files["problem.toml"].replace("flops =", "# flops =")}
    assert Problem.from_files("matmul", files).grades_as(Problem.from_files("matmul", before))


@pytest.mark.parametrize(("unit", "best"), [("GB/s", "2 → 1,236"), ("TFLOP/s", "2 → 12.4")])
def test_a_profile_and_its_chart_are_in_flops_where_it_has_them(gpu_reports, tmp_path, unit, best):
    profile = Report.model_validate(gpu_reports["profile"]).profile
    for point in profile.points if unit == "TFLOP/s" else ():
        point.tflops.update({name: gbps / 100 for name, gbps in point.gbps.items()})
    print_profile(console := Console(file=io.StringIO(), width=120), profile)
    assert f"{unit} against N" in console.file.getvalue() and best in console.file.getvalue()
    draw_chart(profile, "card", tmp_path / "chart.svg")
    assert f"{unit} (higher is better)" in (tmp_path / "chart.svg").read_text()
