"""The bundled dropout's `check`, on masks that are made in torch."""

import runpy

import pytest
import torch

from warpgrade.paths import BUNDLED_PROBLEMS

CODE = runpy.run_path(str(BUNDLED_PROBLEMS / "dropout/problem.py"))
P = 0.25


def verdict(chances_of, rows=16, width=2500, p=P):
    """`chances_of` gets the seeds, and numbers that follow from each row's seed."""
    inputs = CODE["make_inputs"]("counting", rows, width)
    seeds = inputs["seeds"] - inputs["seeds"].min()
    chances = chances_of(seeds, torch.rand(rows, width)[seeds])
    out = torch.where(chances >= p, inputs["x"] / (1 - p), 0)
    return CODE["check"](inputs, {"out": out}, p), out


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


@pytest.mark.parametrize(("rows", "width", "p"), [(16, 2500, P), (4, 24, 0.1), (128, 24, 0.8)])
def test_a_fair_mask_passes(rows, width, p):
    for _ in range(10):
        answer, out = verdict(lambda seeds, fair: fair, rows, width, p)
        assert torch.equal(answer["out"], out)


COLUMNS = torch.arange(2500)
UNFAIR = {
    "keeps-all": (lambda seeds, fair: fair + 1, "0.0% of the values are dropped"),
    "drops-all": (lambda seeds, fair: fair - 1, "100.0% of the values are dropped"),
    "a-little-too-few": (lambda seeds, fair: fair + 0.04, "of the values are dropped"),
    "ignores-the-seeds": (lambda seeds, fair: torch.rand_like(fair), "have the same seed"),
    "one-seed": (lambda seeds, fair: fair[:1].expand_as(fair), "have different seeds"),
    "whole-rows": (lambda seeds, fair: (seeds[:, None] % 4 / 4).expand_as(fair), "of its values"),
    "every-fourth": (lambda seeds, fair: (seeds[:, None] + COLUMNS) % 4 / 4, "have different seeds"),
    "block-repeats": (lambda seeds, fair: fair[:, COLUMNS % 2048], "places 2048 apart"),
    "in-pairs": (lambda seeds, fair: fair[:, COLUMNS // 2], "places 1 apart"),
    "seed-as-offset": (lambda seeds, fair: torch.rand(2600)[seeds[:, None] + COLUMNS], "moved by 1"),
}


@pytest.mark.parametrize(("chances_of", "words"), UNFAIR.values(), ids=UNFAIR)
def test_an_unfair_mask_is_refused(chances_of, words):
    assert words in verdict(chances_of)[0]


def test_a_column_that_is_always_kept_is_refused():
    answer, _ = verdict(lambda seeds, fair: fair.index_fill(1, torch.tensor(0), 1), rows=512, width=24)
    assert answer.startswith("Column 0 is dropped under 0.0%")
