"""A right kernel's figures, in words."""

from collections.abc import Callable
from dataclasses import dataclass

from warpgrade.report import KernelTiming, Performance, Profile

_PREFIXES = ("", "k", "M", "G", "T", "P")


def rate_text(rate: float) -> str:
    """For TFLOP/s, which run from thousandths to thousands."""
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.1f}" if rate >= 10 else f"{rate:.3g}"


def tflops_of(timing: KernelTiming) -> float | None:
    """A copy does none of the problem's arithmetic."""
    return None if timing.name == "copy" else timing.tflops


def _arithmetic(figures: Performance) -> str:
    flops = figures.flops or 0
    power = min((len(str(flops)) - 1) // 3, len(_PREFIXES) - 1)
    return f"{rate_text(flops / 1000**power)} {_PREFIXES[power]}FLOP"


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
    ("arithmetic needed", "flops", _arithmetic),
    ("arithmetic per byte", "flops", lambda f: f"{rate_text((f.flops or 0) / (f.bytes_minimum or 1))} FLOP"),
    ("bytes moved", "bytes_moved", lambda f: f"{(f.bytes_moved or 0) / f.bytes_minimum:.2f}× the minimum"),
    (
        "naive torch moves",
        "bytes_naive",
        lambda f: f"{(f.bytes_naive or 0) / (f.bytes_moved or 1):.1f}× as many",
    ),
    ("Triton's share of the bytes", "triton_share_of_bytes", lambda f: f"{f.triton_share_of_bytes:.0%}"),
    ("bandwidth", "share_of_copy", lambda f: f"{f.share_of_copy:.0%} of a copy's"),
    ("roofline", "share_of_roof", lambda f: f"{f.share_of_roof:.0%} of the {f.roof} roof"),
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


def _shape_text(shape: dict[str, int], between: str) -> str:
    return between.join(map(str, shape.values()))


def column_titles(shapes: list[Performance], between: str = "×") -> list[str]:
    """Cases that read alike are numbered, in the order of their times."""
    texts = [_shape_text(figures.shape, between) or "a hidden shape" for figures in shapes]
    return [
        f"{text} ({texts[: at + 1].count(text)})" if texts.count(text) > 1 else text
        for at, text in enumerate(texts)
    ]


def timed_cases(kernels: list[KernelTiming], between: str = "×") -> list[tuple[str, list[KernelTiming]]]:
    """A title for each case, and its times. The title has the case's name where its shape does not tell."""
    cases: dict[tuple[str, str | None], list[KernelTiming]] = {}
    for kernel in kernels:
        cases.setdefault((_shape_text(kernel.shape, between), kernel.case), []).append(kernel)
    shapes = [shape for shape, _ in cases]
    return [
        (shape if shape and shapes.count(shape) == 1 else f"{shape or 'a hidden shape'} ({case})", times)
        for (shape, case), times in cases.items()
    ]


@dataclass(frozen=True)
class Curves:
    """A profile's rates: of arithmetic where the problem counts it, and else of bytes."""

    quantity: str
    unit: str
    rows: list[dict[str, float]]  # for each point, by name

    def text(self, rate: float) -> str:
        return f"{rate:,.0f}" if self.unit == "GB/s" else rate_text(rate)


def curves_of(profile: Profile) -> Curves:
    if any(point.tflops for point in profile.points):
        return Curves("Arithmetic", "TFLOP/s", [point.tflops for point in profile.points])
    return Curves("Bandwidth", "GB/s", [point.gbps for point in profile.points])
