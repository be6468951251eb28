"""A report's picture of a wrong output shows as much wrong as there is."""

import re

import torch
from hypothesis import given
from hypothesis import strategies as st

from warpgrade.display.overview import in_words, picture_of, tenths_of
from warpgrade.report import Overview
from warpgrade_sandbox.diagnose.output import overview_of


def overview(wrong, unwritten):
    return Overview(**overview_of(wrong, unwritten).model_dump())


def area(path):
    return sum(float(height) * int(width) for height, width in re.findall(r"v-([\d.]+)h(\d+)", path))


def test_stripes_that_are_thinner_than_a_block_keep_their_share():
    wrong = (torch.arange(201) % 9 < 2)[None, :, None].expand(2, 201, 64)
    found = overview(wrong, torch.zeros_like(wrong))
    assert in_words(found, "out") == "Of the 2 × 201 × 64 elements of `out`, 5,888 (23%) are wrong."
    assert abs(area(picture_of(found).wrong) / wrong.numel() - 0.23) < 0.04


@given(st.lists(st.integers(1, 70), max_size=3), st.sampled_from([0, 0.001, 0.3, 1]), st.integers(0, 9))
def test_no_block_is_far_from_its_share_and_none_hides_a_wrong_element(shape, share, seed):
    draws = torch.rand(shape, generator=torch.Generator().manual_seed(seed))
    wrong, unwritten = draws < share, (draws >= share) & (draws > 0.9)
    found = overview(wrong, unwritten)
    (height, width), table = found.block, wrong.reshape(-1, shape[-1] if shape else 1)
    assert (found.wrong, found.unwritten) == (wrong.sum(), unwritten.sum())
    for down, row in enumerate(tenths_of(found)):
        for across, (tenths, _) in enumerate(row):
            block = table[down * height :, across * width :][:height, :width]
            assert (tenths > 0, tenths == 10) == (block.any(), block.all())
            assert abs(tenths - 10 * block.float().mean()) < 1
    assert abs(area(picture_of(found).wrong) - found.wrong) <= 0.1 * wrong.numel()
