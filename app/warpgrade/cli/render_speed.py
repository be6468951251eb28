"""Times, performance and profiles, for the terminal."""

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from warpgrade.cli.text import indented, plain
from warpgrade.display.figures import column_titles, curves_of, figure_rows, rate_text, tflops_of, timed_cases
from warpgrade.display.launches import HEADERS, launch_tables
from warpgrade.grading.reporting.profile import best_warps
from warpgrade.report import KernelTiming, LaunchFacts, Performance, Profile

_LISTED = 8


def _table(*headers: str, left: int = 1) -> Table:
    columns = (
        Column(plain(header), justify="left" if at < left else "right") for at, header in enumerate(headers)
    )
    return Table(*columns, box=box.SIMPLE_HEAD)


def print_times(console: Console, kernels: list[KernelTiming]) -> None:
    has_flops = any(kernel.tflops is not None for kernel in kernels)
    table = _table("shape", "kernel", "µs", *["TFLOP/s"] * has_flops, "GB/s", left=2)
    for title, times in timed_cases(kernels):
        for kernel in times:
            tflops = "" if (rate := tflops_of(kernel)) is None else rate_text(rate)
            gbps = f"{kernel.gbps:,.0f}" if kernel.shape else ""  # a hidden case's would give its size away
            cells = (f"{kernel.us:,.1f}", *[tflops] * has_flops, gbps)
            table.add_row(title, kernel.name, *cells, style="bold" if kernel.name == "submission" else None)
    if kernels:
        console.print(table)


def print_performance(console: Console, shapes: list[Performance]) -> None:
    table = _table("your kernel at", *column_titles(shapes))
    for label, cells in figure_rows(shapes):
        table.add_row(label, *cells)
    if shapes:
        console.print(table)


def print_launches(console: Console, launches: list[LaunchFacts]) -> None:
    for launch in launch_tables(launches):
        console.print(plain(launch.title, "bold"))
        console.print(plain(launch.grid))
        table = _table(*HEADERS, left=2)
        for row in launch.rows:
            table.add_row(*map(plain, row))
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
    curves = curves_of(profile)
    console.print(plain(f"\n{curves.unit} against {profile.dimension}{fixed}", "bold"))
    names = [name for name in curves.rows[0] if not name.startswith("warps-")]
    table = _table(profile.dimension or "", *names, "best num_warps", left=0)
    for point, rates in zip(profile.points, curves.rows, strict=True):
        best = best_warps(point)
        tuned = f"{best[0]} → {curves.text(rates[f'warps-{best[0]}'])}" if best else ""
        table.add_row(str(point.size), *(curves.text(rates[name]) for name in names), tuned)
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
