"""What a problem leaves to torch, and what its own Python may ask of torch."""

import pytest

from support.authoring import CODE, NEW, REFERENCE, RIGHT, TOML, changed, check
from support.submissions import outcome
from warpgrade.problems.folder import Problem

COPY = changed(CODE, "return (guess - truth) ** 2", "return guess.flip(0)")


def loopholes(sim, files):
    problem = Problem.from_files("mine", NEW | files)
    remarks = sim.check_authors_code(problem.files, problem.spec)
    return [(remark.severity, remark.message) for remark in remarks if remark.key == ("allow_torch",)]


@pytest.mark.parametrize(
    ("allowed", "code", "severity", "words"),
    [
        ('["pointwise"]', {}, "error", "by steps that it allows: `pow`, `sub`"),
        ('["sub", "pow"]', {}, "error", "by steps that it allows: `pow`, `sub`"),
        ('["move"]', COPY, "error", "`flip`"),
        ('["move"]', changed(CODE, "return (guess - truth) ** 2", "return guess[:]"), "error", "`copy`"),
        (
            '["pointwise", "reduce"]',
            changed(CODE, "return (guess - truth) ** 2", "return guess.softmax(0)"),
            "warning",
            "next to no kernel",
        ),
    ],
)
def test_a_problem_that_its_allowed_steps_solve_is_reported(sim, allowed, code, severity, words):
    ((found, message),) = loopholes(sim, changed(TOML, '["fill"]', allowed) | code)
    assert found == severity
    assert words in message


@pytest.mark.parametrize(("allowed", "code"), [('["fill"]', COPY), ('["move", "sub"]', {})])
def test_a_problem_that_still_needs_a_kernel_is_not_reported(sim, allowed, code):
    assert loopholes(sim, changed(TOML, '["fill"]', allowed) | code) == []


def test_a_problem_without_the_key_allows_fills_alone(sim):
    older = Problem.from_files("mine", NEW | changed(TOML, 'allow_torch = ["fill"]\n', ""))
    filled = changed(RIGHT, "    length =", "    out.zero_()\n    length =")[RIGHT]
    copied = changed(RIGHT, "    length =", "    guess = guess.clone()\n    length =")[RIGHT]
    assert outcome(sim.grade(filled, older)) == ("accepted", None)
    assert outcome(sim.grade(copied, older)) == ("rule_violation", "torch-step")


def test_a_reference_may_make_its_tensors_on_cuda(grader):
    scratch = 'scratch = torch.zeros(length, device="cuda")\n    squared_error_kernel['
    reference = changed(
        REFERENCE,
        *("import triton\n", "import torch\nimport triton\n"),
        *("squared_error_kernel[", scratch),
        *("out, length, BLOCK=1024)", "scratch, length, BLOCK=1024)\n    out.copy_(scratch)"),
    )
    moves = changed(TOML, '["fill"]', '["fill", "move"]')
    assert check(grader, NEW | reference | moves).passed


@pytest.mark.internals
@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2"])
def test_a_problems_tensors_may_be_float8(grader, dtype):
    toml = NEW[TOML].replace('"float32"', f'"{dtype}"').replace("1e-5", "0.13").replace("1e-8", "0.002")
    in_float32 = NEW[RIGHT].replace("mask=inside)\n    ", "mask=inside).to(tl.float32)\n    ")
    problem = Problem.from_files("mine", NEW | {TOML: toml, REFERENCE: in_float32})
    assert [
        one for one in grader.check_authors_code(problem.files, problem.spec) if one.severity == "error"
    ] == []
    report = grader.grade(in_float32, problem)
    assert outcome(report) == ("accepted", None), report.summary
    wrong = grader.grade(in_float32.replace("difference * difference", "difference"), problem)
    assert wrong.verdict == "wrong_answer"
    short = grader.grade(in_float32.replace("places < length", "places < length - 1"), problem)
    assert short.verdict == "wrong_answer"
    assert "never writes element 4" in short.summary
