"""The check of a problem, for the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from warpgrade.authoring.findings import CheckReport, MutantResult, SolutionResult
from warpgrade.cli.text import plain

_STYLES = {"error": "bold red", "warning": "bold yellow"}


def print_check(report: CheckReport) -> None:
    console = Console(highlight=False)
    if report.solutions:
        console.print(_solutions(report.solutions))
    if report.mutants:
        console.print(_mutants(report.mutants))
    for fault in report.faults:
        place = "".join(f"{part}:" for part in (fault.file, fault.line) if part)
        line = Text.assemble(
            _one_line(f"{place} " if place else "", "bold"),
            (f"{fault.severity}: ", _STYLES[fault.severity]),
            _one_line(fault.message),
        )
        console.print(line, soft_wrap=True)  # unfolded, as editors and grep expect
    errors = sum(fault.severity == "error" for fault in report.faults)
    counts = [_count(errors, "error"), _count(len(report.faults) - errors, "warning")]
    if report.mutants:
        counts.append(
            f"{sum(mutant.caught for mutant in report.mutants)} of {len(report.mutants)} mutants caught"
        )
    console.print(
        Text("PASSED", "bold green") if report.passed else Text("FAILED", "bold red"),
        _one_line(f"{report.slug} on {report.device}: {', '.join(counts)}."),
    )


def _one_line(text: str, style: str = "") -> Text:
    return plain(text.replace("\n", "\\n"), style)


def _count(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'' if number == 1 else 's'}"


def _solutions(solutions: list[SolutionResult]) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column("solution", no_wrap=True)
    for heading in ("verdict", "first finding"):
        table.add_column(heading, overflow="fold")
    for solution in solutions:
        verdict = (
            plain("as filed", "green")
            if solution.actual == solution.expected
            else plain(solution.actual, "red")
        )
        table.add_row(plain(solution.file.removeprefix("solutions/")), verdict, plain(solution.code or ""))
    return table


def _mutants(mutants: list[MutantResult]) -> Table:
    table = Table("line", "mutant of reference.py", "result", box=box.SIMPLE_HEAD)
    for mutant in mutants:
        result = Text("caught", "green") if mutant.caught else Text("missed", "yellow")
        table.add_row(str(mutant.line), plain(mutant.change), result)
    return table
