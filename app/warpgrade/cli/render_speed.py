"""Times, performance and profiles, for the terminal."""

from collections.abc import Callable

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from warpgrade.cli.text import indented, plain, shape_text
from warpgrade.grading.profile import best_warps
from warpgrade.report import KernelTiming, Performance, Profile

_LISTED = 8


def _table(*headers: str, left: int = 1) -> Table:
    columns = (
        Column(plain(header), justify="left" if at < left else "right") for at, header in enumerate(headers)
    )
    return Table(*columns, box=box.SIMPLE_HEAD)


def print_times(console: Console, kernels: list[KernelTiming]) -> None:
    table = _table("shape", "kernel", "µs", "GB/s", left=2)
    for kernel in kernels:
        style = "bold" if kernel.name == "submission" else None
        table.add_row(
            shape_text(kernel.shape), kernel.name, f"{kernel.us:,.1f}", f"{kernel.gbps:,.0f}", style=style
        )
    if kernels:
        console.print(table)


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
    ("speed ÷ the reference's", "speed_vs_reference", lambda f: f"{f.speed_vs_reference:.2f}"),
    ("speed ÷ torch's", "speed_vs_torch", lambda f: f"{f.speed_vs_torch:.2f}"),
]


def print_performance(console: Console, shapes: list[Performance]) -> None:
    table = _table("your kernel at", *(shape_text(figures.shape) for figures in shapes))
    for label, field, text in _ROWS:
        cells = ["" if getattr(figures, field) is None else text(figures) for figures in shapes]
        if any(cells):
            table.add_row(label, *cells)
    if shapes:
        console.print(table)


def print_profile(console: Console, profile: Profile) -> None:
    console.print("\nWhat each line compiles to, at the example", style="bold")
    for item in profile.listing:
        console.print(Text(f"\n{item.line} │ ", "dim") + plain(item.source, "not dim bold"))
        columns = Table(
            Column("Triton IR", ratio=1), Column("PTX", ratio=1), box=None, expand=True, header_style="dim"
        )
        columns.add_row(*(_first_few(lines) for lines in (item.ir, item.ptx)))
        console.print(columns)
    if not profile.points:
        return
    fixed = "".join(f", {name} = {size}" for name, size in profile.fixed.items())
    console.print(plain(f"\nGB/s against {profile.dimension}{fixed}", "bold"))
    names = [name for name in profile.points[0].gbps if not name.startswith("warps-")]
    table = _table(profile.dimension or "", *names, "best num_warps", left=0)
    for point in profile.points:
        best = best_warps(point)
        speeds = (f"{point.gbps[name]:,.0f}" for name in names)
        table.add_row(str(point.size), *speeds, f"{best[0]} → {best[1]:,.0f}" if best else "")
    console.print(table)
    for advice in profile.advice:
        console.print(indented(f"• {advice}"))


def _first_few(lines: list[str]) -> Text:
    more = (
        [f"… {len(lines) - _LISTED} more, which --json shows"]
        if len(lines) > _LISTED + 1
        else lines[_LISTED:]
    )
    text = plain("\n".join([*lines[:_LISTED], *more]))
    text.no_wrap, text.overflow = True, "ellipsis"
    return text
