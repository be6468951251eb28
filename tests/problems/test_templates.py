"""What `problem new` writes for each kind of entry."""

from typing import get_args

import pytest
from typer.testing import CliRunner

from warpgrade.authoring.check import check_problem
from warpgrade.authoring.contents import faults_of_prose
from warpgrade.authoring.template import new_problem_files
from warpgrade.cli.problem import app
from warpgrade.errors import UsageError
from warpgrade.problems.entry import EntrySpec
from warpgrade.problems.folder import find_problem
from warpgrade_sandbox.protocol.contract import EntryKind


@pytest.mark.thorough("autograd", "run", "solve")  # the tests of the check start from it
@pytest.mark.parametrize("kind", get_args(EntryKind))
def test_a_new_problem_of_each_kind_passes_its_check(sim, tmp_path, pytestconfig, kind):
    assert CliRunner().invoke(app, ["new", str(tmp_path / "mine"), "--entry", kind]).exit_code == 0
    mine = find_problem(tmp_path / "mine")
    assert [entry.kind for entry in mine.spec.entry.entries] == [kind]
    assert all(name in mine.files["statement.md"] for name in mine.spec.entry.names)
    report = check_problem("mine", mine.files, sim, mutate=pytestconfig.getoption("--thorough"))
    assert report.faults == []
    assert [(one.actual, one.code) for one in report.solutions] == [
        ("accepted", None),
        ("wrong_answer", "not-squared"),
    ]


@pytest.mark.parametrize(
    ("from_slug", "entry", "words"),
    [("softmax", "module", "not both"), (None, "../main", "not a kind of entry")],
)
def test_an_entry_that_cannot_be_had_is_refused(from_slug, entry, words):
    with pytest.raises(UsageError, match=words):
        new_problem_files("mine", from_slug, entry)


def test_prose_that_is_left_from_any_template_is_noticed():
    files = new_problem_files("mine", entry="autograd") | {"statement.md": "Relu, or SquaredError."}
    assert [one.file for one in faults_of_prose(files, EntrySpec(autograd="Relu"))] == [
        "background.md",
        "walkthrough.md",
    ]
    assert list(faults_of_prose(files, EntrySpec(autograd="SquaredError"))) == []
