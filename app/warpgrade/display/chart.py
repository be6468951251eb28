"""A profile's chart."""

import io
from pathlib import Path

from matplotlib.figure import Figure

from warpgrade.display.figures import curves_of
from warpgrade.errors import UsageError
from warpgrade.grading.reporting.profile import best_warps
from warpgrade.report import Profile

# Colours from a palette that colour-blind readers can tell apart, each with a mark of its own.
_STYLES = {
    "submission": ("your kernel", "#0072B2", "o", "-", 2.6),
    "best": ("your kernel, best num_warps", "#56B4E9", "", "--", 1.6),
    "reference": ("reference", "#009E73", "s", "-", 1.3),
    "torch": ("torch", "#E69F00", "^", "-", 1.3),
    "naive": ("naive torch", "#7F7F7F", "v", "-", 1.3),
}
_WIDE_RANGE = 100


def draw_chart(profile: Profile, device: str, path: Path) -> None:
    try:
        _figure(profile, device, "black").savefig(path)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None


def chart_png(profile: Profile, device: str, is_dark: bool) -> bytes:
    """With no background of its own."""
    _figure(profile, device, "#e6e9ef" if is_dark else "black").savefig(
        image := io.BytesIO(), transparent=True
    )
    return image.getvalue()


def _figure(profile: Profile, device: str, ink: str) -> Figure:
    sizes = [point.size for point in profile.points]
    curves = curves_of(profile)
    rows = [
        rates | {"best": rates[f"warps-{best[0]}" if (best := best_warps(point)) else "submission"]}
        for point, rates in zip(profile.points, curves.rows, strict=True)
    ]
    figure = Figure(figsize=(9, 5), dpi=140, layout="constrained")
    axes = figure.subplots()
    for name in dict.fromkeys([*_STYLES, *rows[0]]):
        if name in rows[0] and not name.startswith("warps-"):
            label, colour, marker, line, width = _STYLES.get(
                name, (f"{name} reference", "#CC79A7", "D", ":", 1.3)
            )
            speeds, layer = [row[name] for row in rows], 3 if name == "submission" else 2
            axes.plot(
                sizes, speeds, label=label, color=colour, marker=marker, ms=4, ls=line, lw=width, zorder=layer
            )
    fixed = "".join(f", {name} = {size}" for name, size in profile.fixed.items())
    axes.set(
        title=f"{curves.quantity} on {device}{fixed}",
        xlabel=profile.dimension,
        ylabel=f"{curves.unit} (higher is better)",
    )
    axes.set_xscale("log" if max(sizes) > _WIDE_RANGE * min(sizes) else "linear")
    axes.set_ylim(bottom=0)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(which="both", colors=ink)
    for part in (axes.title, axes.xaxis.label, axes.yaxis.label, *axes.spines.values()):
        part.set(color=ink)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, labelcolor=ink)
    return figure
