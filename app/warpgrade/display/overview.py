"""A report's overview of a wrong output, in words and as paths to draw."""

import math
from dataclasses import dataclass

from warpgrade.report import Overview

_BLOCK_PIXELS, _LEAST_PIXELS = 7, 22


def tenths_of(overview: Overview) -> list[list[tuple[int, int]]]:
    """For each block, those that are wrong and those that are never written."""
    return [
        [(int(wrong, 16), int(unwritten, 16)) for wrong, unwritten in zip(*rows, strict=True)]
        for rows in zip(overview.wrong_tenths, overview.unwritten_tenths, strict=True)
    ]


def _percent(part: int, whole: int) -> str:
    share = 100 * part / whole
    return "under 1%" if share < 1 else "over 99%" if 99 < share < 100 else f"{share:.0f}%"


def in_words(overview: Overview, name: str) -> str:
    whole, counts = math.prod(overview.shape), {"wrong": overview.wrong, "never written": overview.unwritten}
    parts = (
        f"{count:,} ({_percent(count, whole)}) {'is' if count == 1 else 'are'} {what}"
        for what, count in counts.items()
        if count
    )
    return (
        f"Of the {' × '.join(map(str, overview.shape or [1]))} elements of `{name}`, {' and '.join(parts)}."
    )


@dataclass(frozen=True)
class Picture:
    """The paths count in elements."""

    rows: int
    columns: int
    height: int  # in pixels
    across: str  # what the axes are
    wrong: str
    unwritten: str
    dashes: str  # through what is never written, so that colour need not tell it


def picture_of(overview: Overview) -> Picture:
    *leading, columns = overview.shape or [1]
    rows, (height, width), blocks = math.prod(leading), overview.block, tenths_of(overview)
    wrong, unwritten, dashes = [], [], []
    for down, row in enumerate(blocks):
        bottom = min(rows, (down + 1) * height)
        for across, (bad, empty) in enumerate(row):
            left, tenth = across * width, (bottom - down * height) / max(10, bad + empty)
            wide, middle = min(width, columns - left), bottom - bad * tenth
            if bad:
                wrong.append(f"M{left} {bottom}v{-bad * tenth:g}h{wide}V{bottom}z")
            if empty:
                unwritten.append(f"M{left} {middle:.10g}v{-empty * tenth:g}h{wide}v{empty * tenth:g}z")
                dashes.append(f"M{left + wide / 2:.10g} {middle:.10g}v{-empty * tenth:g}")
    folded = (
        f"columns, by {' × '.join(map(str, leading))} rows"
        if leading[1:]
        else "columns"
        if leading
        else "elements"
    )
    pixels = max(_LEAST_PIXELS, _BLOCK_PIXELS * len(blocks))
    return Picture(rows, columns, pixels, folded, "".join(wrong), "".join(unwritten), "".join(dashes))
