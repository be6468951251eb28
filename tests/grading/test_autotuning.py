"""The autotuner, as Triton's own would run it, whichever config wins."""

import pytest

from support.submissions import codes, line_of, outcome, problem

pytestmark = pytest.mark.internals

ROW_SUM = problem("row-sum", cases=[])
SOURCE = """import torch
import triton
import triton.language as tl

def clear(arguments):
    arguments["out"].zero_()

@triton.autotune([{configs}], key=["N"]{options})
@triton.jit
def row_sum_kernel(x, out, N, step, BLOCK: tl.constexpr, ADDS: tl.constexpr):
    row, piece = tl.program_id(0), tl.program_id(1)
    columns = piece * BLOCK + tl.arange(0, BLOCK)
    total = tl.sum(tl.load(x + row * N + columns, columns < N, 0.0), 0)
    if ADDS:
        tl.atomic_add(out + row, total)
    else:
        tl.store(out + row * step + piece, total)

@triton.jit
def gather(parts, out, count):
    pieces = tl.arange(0, 16)
    tl.store(out + tl.program_id(0), tl.sum(tl.load(parts + tl.program_id(0) * 16 + pieces, pieces < count, 0.0), 0))

def solve(x, out):
    M, N = x.shape
    launch = row_sum_kernel[lambda meta: (M, triton.cdiv(N, meta["BLOCK"]))]
    {body}
"""
DIRECT = "launch(x, out, N, 1)"


def config(block, adds=False, hook=None):
    return f"triton.Config({{'BLOCK': {block}, 'ADDS': {adds}}}, pre_hook={hook})"


def tuned(configs, body, options=""):
    return SOURCE.format(
        configs=", ".join(configs), options=options and f", {options}", body=body.replace("; ", "\n    ")
    )


ADDING, IN_PARTS = [config(64, True), config(128, True)], [config(32), config(64), config(128)]
BY_THE_WINNER = "triton.cdiv(N, row_sum_kernel.best_config.kwargs['BLOCK'])"
RIGHT = {
    "reset to zero": tuned(ADDING, f"out.zero_(); {DIRECT}", "reset_to_zero=['out']"),
    "restored": tuned(ADDING, f"out.zero_(); {DIRECT}", "restore_value=['out']"),
    "a hook of its own": tuned([config(512), config(64, True, "clear")], DIRECT),
    "one config makes no trials": tuned(ADDING[:1], f"out.zero_(); {DIRECT}"),
    "tuned by a warm-up": tuned(ADDING, f"{DIRECT}; out.zero_(); {DIRECT}"),
    "host code follows the winner": tuned(
        IN_PARTS,
        f"parts = x.new_empty(M, 16); launch(x, parts, N, 16); gather[(M,)](parts, out, {BY_THE_WINNER})",
    ),
}


@pytest.mark.parametrize("kind", RIGHT)
def test_right_whichever_config_wins(grader, kind):
    strict = problem("row-sum", cases=[])
    strict.spec.allow_torch[:] = ["fill"]
    report = grader.grade(RIGHT[kind], strict)
    assert (report.verdict, set(codes(report)) - {"torch-time"}) == ("accepted", set()), report.summary


SPOILED = {
    "nothing resets the sum": tuned(ADDING, f"out.zero_(); {DIRECT}"),
    "one config stores and another adds": tuned([config(512), config(64, True)], f"out.zero_(); {DIRECT}"),
    "a larger grid leaves parts behind": tuned(
        IN_PARTS, "parts = x.new_zeros(M, 16); launch(x, parts, N, 16); gather[(M,)](parts, out, 16)"
    ),
}


@pytest.mark.parametrize("kind", SPOILED)
def test_trials_that_spoil_the_result_are_named(grader, kind):
    report = grader.grade(source := SPOILED[kind], ROW_SUM)
    assert outcome(report) == ("wrong_answer", "autotune-trials"), report.summary
    assert (report.findings[0].line, "`out`" in report.summary) == (line_of("launch(x", source), True)
    assert "reset_to_zero" in report.findings[0].hint


@pytest.mark.parametrize(
    ("source", "verdict", "block"),
    [
        (tuned([config(64, True, "clear"), config(128, True)], DIRECT), "wrong_answer", 128),
        (tuned([config(512), config(100)], DIRECT), "compile_error", 100),
        (
            tuned(
                IN_PARTS[::-1],
                "parts = x.new_empty(M, 16); launch(x, parts, N, 16); gather[(M,)](parts, out, 3)",
            ),
            "wrong_answer",
            64,
        ),
    ],
    ids=["it lacks the hook", "it does not compile", "the host assumes another"],
)
def test_a_finding_says_which_config_failed(grader, source, verdict, block):
    report = grader.grade(source, ROW_SUM)
    assert report.verdict == verdict
    assert any(f"with the config `BLOCK={block}," in finding.message for finding in report.findings)


def test_reset_to_zero_zeroes_only_at_the_call_that_tunes(grader):
    report = grader.grade(tuned(ADDING, DIRECT, "reset_to_zero=['out']"), ROW_SUM)
    assert (report.verdict, codes(report, "warning")) == ("accepted", ["wrong-after-earlier-call"])
