"""Hints to the compiler are held to their word, and honest idioms pass."""

import pytest
import torch

from support.kernels import execute, kernel_source, record
from warpgrade_sandbox.faults import Fault

pytestmark = pytest.mark.internals

USE = "tl.store(out + pid, tl.sum(tl.load(x + at + tl.zeros((1,), tl.int32))))"


def run(hint, n, use=USE):
    body = f"pid, lanes = tl.program_id(0), tl.arange(0, 16)\n{hint}\n{use}"
    table = torch.arange(4096, dtype=torch.int32)
    return execute(
        record(kernel_source("out, x, n", body), (3,), torch.zeros(64, dtype=torch.int32), table, n)
    )


WRAPPED = "at = tl.max_contiguous(tl.multiple_of((pid * 16 + lanes) % n, 16), 16)"
TILE = "at = 0; x = tl.multiple_of(x + lanes[:, None] * n + lanes[None, :], [16, 16])"


@pytest.mark.parametrize(
    ("hint", "n"),
    [
        ("at = tl.multiple_of(pid * n, 16)", 48),
        ("at = tl.multiple_of(pid * n, 3)", 9),
        ("at = tl.multiple_of(pid * 16 + lanes, 16)", 2),
        ("at = tl.multiple_of(lanes * n, 4)", 12),
        ("at = tl.max_contiguous(lanes // 4 * n + lanes % 4, 4)", 9),
        ("at = tl.max_contiguous(pid * n + lanes, 64)", 9),
        ("at = tl.max_constancy(lanes // n, 4)", 8),
        ("at = 0; x = tl.multiple_of(x + pid * n, 16)", 4),
        (WRAPPED, 48),
        (WRAPPED, 36),
        (f"{WRAPPED} * n", 37),
        (
            "at = pid * 16 + lanes; at = tl.max_contiguous(tl.multiple_of(tl.where(at < n, at, 0), 16), 16)",
            21,
        ),
        ("at = tl.max_contiguous(tl.load(x + lanes, lanes < n, 0), 16)", 5),
        (TILE, 20),
        ("at = 0\nfor start in range(0, n, 16):\n    at += tl.multiple_of(start, 16)", 37),
        ("at = 0\nif pid * n % 16 == 0:\n    at = tl.multiple_of(pid * n + 32, 16)", 8),
        ("at = 0; tl.assume(pid >= 0); tl.assume(n > 0)", 5),
        ("at = 0\nif pid > 0:\n    tl.assume(pid * n > 4)", 5),
    ],
)
def test_a_promise_that_is_kept_passes(hint, n):
    assert run(hint, n) is None


@pytest.mark.parametrize(
    ("hint", "n", "says"),
    [
        ("at = tl.multiple_of(pid * n, 16)", 40, "multiple of 16, and in program 1 it is 40"),
        ("at = tl.multiple_of(pid * n + lanes, 16)", 24, "program 1 lane 0 is 24"),
        ("at = tl.multiple_of(lanes * n, 4)", 6, "lane 1 is 6"),
        ("at = tl.multiple_of(tl.load(x + n), 8)", 12, "it is 12"),
        ("at = tl.max_contiguous(lanes * n, 16)", 2, "max_contiguous.*lane 1 is 2"),
        ("at = tl.max_contiguous(lanes // 4 * n + lanes % 4, 8)", 9, "lane 4 is 9"),
        ("at = tl.max_constancy(lanes < n, 4).to(tl.int32)", 6, "max_constancy.*lane 6 is 0"),
        ("at = 0; x = tl.multiple_of(x + pid * n, 16)", 6, "24 bytes into"),
        (WRAPPED, 13, "max_contiguous"),
        (WRAPPED, 37, "program 2"),
        (TILE, 18, "lane 1, 0 is 72 bytes"),
        ("at = 0; tl.assume(n > 100)", 5, "promises 5 > 100"),
        ("at = 0; tl.assume(pid < n)", 2, "program 2"),
    ],
)
def test_a_false_promise_fails_on_its_line_with_the_value(hint, n, says):
    with pytest.raises(Fault, match=says) as raised:
        run(hint, n)
    assert (raised.value.remark.code, raised.value.remark.line) == ("false-promise", 5)


def test_lanes_that_wrap_around_are_no_padding_if_they_are_stored():
    with pytest.raises(Fault, match="max_contiguous"):
        run(WRAPPED, 36, "tl.store(out + at, 1)")
