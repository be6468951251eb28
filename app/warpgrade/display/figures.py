"""A right kernel's figures, in words."""

from collections.abc import Callable

from warpgrade.report import Performance


def _occupancy(figures: Performance) -> str:
    return f"{figures.occupancy:.0%}" + (
        f", limited by {figures.occupancy_limit}" if figures.occupancy != 1 else ""
    )


# (label, the field that must have been measured, its text)
_ROWS: list[tuple[str, str, Callable[[Performance], str]]] = [
    ("warps in a program", "warps", lambda f: f"{f.warps}"),
    ("registers in a thread", "registers", lambda f: f"{f.registers}, {f.spills or 'none'} spilled"),
    ("shared memory", "shared_bytes", lambda f: f"{f.shared_bytes:,} bytes"),
    ("occupancy", "occupancy", _occupancy),
    ("lanes that are padding", "padding_share", lambda f: f"{f.padding_share:.0%}"),
    ("bytes moved", "bytes_moved", lambda f: f"{(f.bytes_moved or 0) / f.bytes_minimum:.2f}× the minimum"),
    (
        "naive torch moves",
        "bytes_naive",
        lambda f: f"{(f.bytes_naive or 0) / (f.bytes_moved or 1):.1f}× as many",
    ),
    ("bandwidth", "share_of_copy", lambda f: f"{f.share_of_copy:.0%} of a copy's"),
    ("torch's share of the time", "torch_share", lambda f: f"{f.torch_share:.0%}"),
    ("speed ÷ the reference's", "speed_vs_reference", lambda f: f"{f.speed_vs_reference:.2f}"),
    ("speed ÷ torch's", "speed_vs_torch", lambda f: f"{f.speed_vs_torch:.2f}"),
]


def figure_rows(shapes: list[Performance]) -> list[tuple[str, list[str]]]:
    """A label and a cell for each shape. What was measured at none is left out."""
    rows = [
        (label, ["" if getattr(figures, field) is None else text(figures) for figures in shapes])
        for label, field, text in _ROWS
    ]
    return [(label, cells) for label, cells in rows if any(cells)]
