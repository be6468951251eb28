"""The bundled problems, and what grading does with a problem's optional parts."""

import dataclasses

import pytest

from support.submissions import RIGHT, RIGHT_ADD, SMALL, edit, outcome, problem
from warpgrade import UsageError
from warpgrade.grading.attempt import Request


def without_reference(whole):
    files = {name: text for name, text in whole.files.items() if name != "reference.py"}
    return dataclasses.replace(whole, files=files)


def test_a_copy_without_the_reference_gives_the_same_verdicts(grader, device, caplog):
    copy = without_reference(SMALL)
    grader.warm_up(copy)
    right = grader.grade(RIGHT, copy)
    assert (right.passed, right.cases[0].reference_error) == (True, None)
    timed = ["submission", "torch", "naive", "copy"] if device == "cuda" else []
    assert [kernel.name for kernel in right.timing.kernels] == timed
    assert outcome(grader.grade(edit("tl.exp(", "tl.exp2("), copy)) == ("wrong_answer", "wrong-base")
    assert "rehearsal failed" not in caplog.text


def test_a_copy_without_the_reference_can_be_profiled(grader, device):
    sweep = SMALL.spec.profile.model_copy(update={"sweep": {"N": [256]}})
    whole = dataclasses.replace(SMALL, spec=SMALL.spec.model_copy(update={"profile": sweep}))
    profile = grader.grade(RIGHT, without_reference(whole), mode="profile").profile
    assert profile.listing
    assert ["reference" in point.gbps for point in profile.points] == [False] * (device == "cuda")


def test_a_problem_that_requires_a_gpu_is_refused_on_sim(grader, device):
    whole = problem("vector-add", cases=())
    strict = dataclasses.replace(whole, spec=whole.spec.model_copy(update={"requires_gpu": True}))
    if device == "cuda":
        assert grader.grade(RIGHT_ADD, strict).passed
        return
    for use in (lambda: grader.grade(RIGHT_ADD, strict), lambda: grader.warm_up(strict)):
        with pytest.raises(UsageError, match="vector-add sets requires_gpu"):
            use()
    stored = grader.grade_request(RIGHT_ADD.encode(), Request(strict, "full", 0, None), makes_way=False)
    assert (stored.verdict, "requires_gpu" in stored.summary) == ("grader_error", True)
