import re
import subprocess
from pathlib import Path

import pytest

from warpgrade.authoring.check import check_problem
from warpgrade.authoring.template import new_problem_files
from warpgrade.problems.archive import write_folder
from warpgrade.problems.folder import bundled_slugs, find_problem, read_folder

pytestmark = [pytest.mark.slow, pytest.mark.internals]


@pytest.mark.parametrize("slug", bundled_slugs())
def test_a_bundled_problem_has_no_fault(grader, device, slug):
    files = find_problem(slug).files
    report = check_problem(slug, files, grader, mutate=False)
    assert (report.faults, report.device) == ([], device)
    assert len(report.solutions) == sum(name.startswith("solutions/") for name in files)


def test_the_cases_of_a_new_problem_catch_all_its_mutants(grader):
    report = check_problem("mine", new_problem_files("mine"), grader)
    assert report.faults == []
    assert [mutant.caught for mutant in report.mutants] == [True] * 12


def test_the_tutorials_problem_passes_in_under_60_lines(grader, tmp_path):
    page = (Path(__file__).parents[1] / "docs/authoring.md").read_text()
    written = dict(re.findall(r"Replace `([\w.]+)`.*?```\w+\n(.*?)```", page, re.DOTALL))
    write_folder(new_problem_files("row-length") | written, tmp_path / "row-length")
    (commands,) = re.findall(r"```sh\n(cd row-length.*?)```", page, re.DOTALL)
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, check=True)
    report = check_problem("row-length", read_folder(tmp_path / "row-length"), grader, mutate=False)
    assert [solution.code for solution in report.solutions] == [None, "no-root"]
    left_to_the_reader = [("warning", f"{name}.md") for name in ("background", "statement", "walkthrough")]
    assert [(fault.severity, fault.file) for fault in report.faults] == left_to_the_reader
    assert (written["problem.toml"] + written["problem.py"] + commands).count("\n") < 60
