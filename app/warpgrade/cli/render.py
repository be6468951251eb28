"""A report, for the terminal. The student's text is never read as markup or as an escape sequence."""

import re

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from warpgrade.report import CaseResult, Finding, Report

_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}
_OUTPUT_LINES, _OUTPUT_CHARS = 30, 3000


def _text(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], text), style)


def _shape(shape: dict[str, int]) -> str:
    return "×".join(map(str, shape.values()))


def print_report(report: Report) -> None:
    console = Console(highlight=False)
    title = report.verdict.replace("_", " ").upper()
    console.print(Text(title, "bold green" if report.passed else "bold red"))
    console.print(_text(report.summary))
    for position, finding in enumerate(report.findings):
        _print_finding(console, finding, is_summary=position == 0 and not report.passed)
    if report.run_result is not None:
        console.print(_text(f"\nrun() returned {report.run_result}"))
    if report.cases:
        console.print(_cases(report.cases))
    if report.timing.kernels:
        console.print(_times(report))
    if report.stdout:
        shown = "\n".join(report.stdout[:_OUTPUT_CHARS].split("\n")[:_OUTPUT_LINES])
        rest = len(report.stdout.rstrip()) - len(shown)
        console.print("Output", style="bold")
        console.print(Padding.indent(_text(shown.rstrip()), 2))
        if rest > 0:
            console.print(f"  … and {rest:,} more characters, which --json shows", style="dim")
    timing = report.timing
    device = f"a simulated {timing.device}, so with no GPU times" if timing.simulated else timing.device
    footer = (
        f"Graded in {timing.wall_ms / 1000:.1f} s on {device}. Sandbox {report.sandbox}, seed {report.seed}."
    )
    console.print(_text(footer, "dim"))


def _print_finding(console: Console, finding: Finding, is_summary: bool) -> None:
    if not is_summary:
        place = f", line {finding.line}" if finding.line else ""
        console.print()
        console.print(Text(f"{finding.severity}{place}:", _STYLES[finding.severity]), _text(finding.message))
    if finding.hint:
        console.print(Padding.indent(_text(f"Hint: {finding.hint}"), 2))


def _cases(cases: list[CaseResult]) -> Table:
    table = Table("case", "shape", "result", "largest error", box=box.SIMPLE_HEAD)
    for case in cases:
        result = Text("skipped", "dim") if case.skipped else Text("ok", "green")
        error = "" if case.max_error is None else f"{case.max_error:.1e}"
        table.add_row(
            _text(case.name), _shape(case.shape), result if case.passed else Text("failed", "red"), error
        )
    return table


def _times(report: Report) -> Table:
    table = Table("shape", "kernel", box=box.SIMPLE_HEAD)
    table.add_column("µs", justify="right")
    table.add_column("GB/s", justify="right")
    for kernel in report.timing.kernels:
        style = "bold" if kernel.name == "submission" else None
        table.add_row(
            _shape(kernel.shape), kernel.name, f"{kernel.us:,.1f}", f"{kernel.gbps:,.0f}", style=style
        )
    return table
