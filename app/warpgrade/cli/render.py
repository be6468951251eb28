"""A report, for the terminal."""

import textwrap

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from warpgrade.cli.render_speed import print_launches, print_performance, print_profile, print_times
from warpgrade.cli.text import indented, plain, shape_text
from warpgrade.debug_text import shrunk_shape
from warpgrade.display.overview import in_words, tenths_of
from warpgrade.report import CaseResult, Failure, Finding, Overview, Report

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}
_CELLS = {
    ".": ("·", "green", "right"),
    "x": ("x", "bold red", "wrong"),
    "_": ("░", "yellow", "never written"),
}
_OUTPUT_LINES, _OUTPUT_CHARS = 30, 3000


def print_report(report: Report) -> None:
    console = Console(highlight=False)
    console.print(
        Text(report.verdict.replace("_", " ").upper(), "bold green" if report.passed else "bold red")
    )
    console.print(plain(report.summary))
    for position, finding in enumerate(report.findings):
        print_finding(console, finding, is_summary=position == 0 and not report.passed)
    # An error at the example needs no recipe: running the file shows it.
    if report.failure and (report.failure.tensor or report.failure.case != report.cases[0].name):
        shape = f" --shape {shrunk}" if (shrunk := shrunk_shape(report)) else ""
        _print_failure(
            console,
            report.failure,
            f"--problem {report.problem} --case {report.failure.case}{shape} --seed {report.seed}",
        )
    if report.run_result not in (None, "None"):  # older reports of `solve` problems hold the latter
        console.print(plain(f"\nrun() returned {report.run_result}"))
    if report.profile:
        print_profile(console, report.profile)
    else:
        if report.cases:
            console.print(_cases(report.cases))
        print_times(console, [timing for timing in report.timing.kernels if timing.shape])
    print_performance(console, report.performance)
    print_launches(console, report.launches)
    _print_output(console, report.stdout)
    timing = report.timing
    device = f"a simulated {timing.device}, which gives no times" if timing.simulated else timing.device
    footer = (
        f"Graded in {timing.wall_ms / 1000:.1f} s on {device}.\nSandbox {report.sandbox}, seed {report.seed}."
    )
    console.print(plain(footer, "dim"))


def print_finding(console: Console, finding: Finding, is_summary: bool) -> None:
    if not is_summary:
        console.print()
        console.print(Text(f"{finding.severity}:", _STYLES[finding.severity]), plain(finding.message))
    if finding.source_line:
        place = f"{finding.file}:{finding.line}" if finding.file else finding.line
        console.print(indented(plain(f"{place} │ ", "dim") + plain(finding.source_line, "not dim bold")))
    if finding.hint or finding.fix:
        console.print(indented(f"Hint: {finding.hint or 'Write this instead.'}"))
    if finding.fix:
        _print_code(console, finding.fix)


def _print_failure(console: Console, failure: Failure, debug_options: str) -> None:
    console.print(plain(f"\nSmallest failing case: {shape_text(failure.shape)}, on {failure.inputs}", "bold"))
    if failure.apart:
        console.print(indented(failure.apart))
    if failure.tensor:
        console.print(
            indented(f"{failure.tensor}{failure.index}: {failure.actual}, expected {failure.expected}\n")
        )
    if failure.overview:
        _print_overview(console, failure.tensor or "", failure.overview)
    elif failure.map:  # an older report
        for row in failure.map:
            console.print(indented(Text.assemble(*(_CELLS[cell][:2] for cell in row))))
        console.print(indented(Text.assemble(*_legend(), "\n")))
    console.print(
        plain(f"  To step through it: warpgrade debug FILE {debug_options} --html debug.html"),
        soft_wrap=True,
    )
    console.print(indented("To see it at home:"))
    _print_code(console, failure.reproduce)


def _legend() -> list[str | tuple[str, str]]:
    return [part for mark, style, meaning in _CELLS.values() for part in ((mark, style), f" {meaning}   ")]


def _print_overview(console: Console, name: str, overview: Overview) -> None:
    def cell(wrong: int, unwritten: int) -> tuple[str, str]:
        if 10 in (wrong, unwritten) or not wrong + unwritten:
            return _CELLS["x" if wrong else "_" if unwritten else "."][:2]
        return str(min(9, wrong + unwritten)), "red" if wrong else "yellow"

    rows, (height, width) = tenths_of(overview), overview.block
    digits = len(str((len(rows) - 1) * height))
    for at, row in enumerate(rows):
        label = f"{at * height:>{digits}} " * (len(rows) > 1)
        console.print(indented(Text.assemble((label, "dim"), *(cell(*block) for block in row))))
    console.print(indented(Text.assemble(*_legend(), "1-9 tenths not right" * (height * width > 1))))
    blocks = f" A character is a block of {height} × {width}." * (height * width > 1)
    console.print(indented(f"{in_words(overview, name)}{blocks}\n"))


def _print_code(console: Console, code: str) -> None:
    """Never folded, so that it can be copied."""
    console.print(plain(textwrap.indent(code, "    "), "green"), soft_wrap=True)


def _cases(cases: list[CaseResult]) -> Table:
    table = Table("case", "shape", "result", "largest relative error", box=box.SIMPLE_HEAD)
    for case in cases:
        result = Text("skipped", "dim") if case.skipped else Text("ok", "green")
        error = "" if case.max_error is None else f"{case.max_error:.1e}"
        table.add_row(
            plain(case.name), shape_text(case.shape), result if case.passed else Text("failed", "red"), error
        )
    return table


def _print_output(console: Console, output: str) -> None:
    if not output:
        return
    shown = "\n".join(output[:_OUTPUT_CHARS].split("\n")[:_OUTPUT_LINES])
    console.print("Output", style="bold")
    console.print(indented(shown.rstrip()))
    if (rest := len(output.rstrip()) - len(shown)) > 0:
        console.print(f"  … and {rest:,} more characters, which --json shows", style="dim")
