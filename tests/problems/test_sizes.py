"""`sim` tries each dimension at the largest size that a statement promises."""

import re

import pytest

from support.submissions import line_of, outcome, problem
from warpgrade.authoring.check import check_problem
from warpgrade.authoring.sizes import faults_of_sizes
from warpgrade.authoring.spec_faults import read_spec
from warpgrade.authoring.template import new_problem_files
from warpgrade.problems.folder import Problem, bundled_slugs, find_problem

PROBLEMS = {slug: find_problem(slug) for slug in bundled_slugs()}
PROBLEMS["new"] = Problem.from_files("new", new_problem_files("new"))
NUMBER = r"\d+(?:,\d{3})*"


def promised(statement):
    """The least and the most of each dimension, from the statement's row of shapes."""
    (row,) = re.findall(r"^\| Shapes \|(.*)\|$", statement, re.MULTILINE)
    ranges = {}
    for names, sizes in re.findall(rf"(`.*?`) (?:from|of) ((?:{NUMBER}(?:, | to | or ))+{NUMBER})", row):
        numbers = [int(number.replace(",", "")) for number in re.findall(NUMBER, sizes)]
        ranges |= dict.fromkeys(re.findall(r"`(\w+)`", names), (min(numbers), max(numbers)))
    return ranges


def warnings_of(toml):
    reading = read_spec(toml)
    return list(faults_of_sizes(reading.spec, reading.lines))


@pytest.mark.parametrize("slug", PROBLEMS)
def test_the_cases_keep_to_the_statements_shapes_and_sim_reaches_the_largest(slug):
    spec, files = PROBLEMS[slug].spec, PROBLEMS[slug].files
    ranges = promised(files["statement.md"])
    assert ranges.keys() == spec.cases[0].shape.keys()
    for name, (least, most) in ranges.items():
        for case in (*spec.cases, *spec.for_mode("profile").cases):
            size = case.shape[name]
            assert all(least <= end <= most for end in ([size] if isinstance(size, int) else size)), case.name
        assert most in [case.shape[name] for case in spec.cases if case.timed != "only" and not case.optional]
    assert warnings_of(files["problem.toml"]) == []


def with_a_timed_case(size, toml=PROBLEMS["new"].files["problem.toml"]):
    return f'{toml}\n[[cases]]\nname = "big"\ngroup = "sizes"\nshape = {{ N = {size} }}\ntimed = "only"\n'


@pytest.mark.parametrize(
    ("size", "is_reported"), [("100_001", True), ("[9, 100_001]", True), ("100_000", False), ("9", False)]
)
def test_a_size_that_only_a_gpu_tries_is_reported_on_its_line(size, is_reported):
    toml = with_a_timed_case(size)
    lines = [fault.line for fault in warnings_of(toml)]
    assert lines == [line_of(f"N = {size} }}\ntimed", toml)] * is_reported
    assert warnings_of(f"requires_gpu = true\n{toml}") == []


def test_a_range_is_not_sure_to_reach_its_upper_end():
    toml = PROBLEMS["new"].files["problem.toml"].replace("N = 100_000", "N = 7")
    (fault,) = warnings_of(with_a_timed_case("100_000", toml))
    assert "is sure to reach only 5,000" in fault.message


@pytest.mark.slow
def test_the_check_warns_of_it(sim):
    files = PROBLEMS["new"].files | {"problem.toml": with_a_timed_case("1_000_000")}
    report = check_problem("new", files, sim, mutate=False)
    (fault,) = report.faults
    assert (report.passed, fault.file) == (True, "problem.toml")
    assert fault.message.startswith("Only a GPU tries N = 1,000,000")


@pytest.mark.slow
def test_a_kernel_that_is_wrong_only_at_the_largest_size_fails_on_sim(sim):
    right = PROBLEMS["row-sum"].files["solutions/accepted/row_per_program.py"]
    capped = right.replace("[(rows,)]", "[(min(rows, 4000),)]")
    assert outcome(sim.grade(capped, problem("row-sum", cases=["tall"]))) == ("accepted", None)
    assert sim.grade(capped, problem("row-sum", cases=["tallest"])).verdict == "wrong_answer"
