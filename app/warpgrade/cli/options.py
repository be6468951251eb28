"""The options and exit codes that commands share."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from warpgrade.errors import UsageError

if TYPE_CHECKING:
    from warpgrade.report import Report
    from warpgrade.settings import Settings

EXIT_FAILED, EXIT_USAGE, EXIT_GRADER_ERROR = 1, 2, 3

Files = Annotated[
    list[Path],
    typer.Argument(
        help="A Python file or a Jupyter notebook; or several, a folder or a zip, as one submission."
    ),
]
ProblemName = Annotated[str, typer.Option(help="A bundled problem's name, or a problem's folder.")]
Search = Annotated[bool, typer.Option(help="After the verdict, look for a wrong kernel's mistake.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
Device = Annotated[Literal["auto", "cuda", "sim"] | None, typer.Option(help="A real GPU, or the simulator.")]
Sandbox = Annotated[
    Literal["auto", "docker", "local", "none"] | None, typer.Option(help="What confines the file.")
]
SimGpu = Annotated[
    Literal["h100", "a100", "l4", "t4"] | None, typer.Option(help="The card that `sim` reports.")
]
AssignmentFilter = Annotated[str | None, typer.Option(help="Only this assignment.")]
Data = Annotated[Path | None, typer.Option(help="The folder that holds the database.")]


def settings_from(**flags: Any) -> "Settings":
    from pydantic import ValidationError
    from pydantic_settings import SettingsError

    from warpgrade.settings import Settings

    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        faults = (f"WARPGRADE_{str(fault['loc'][0]).upper()}: {fault['msg']}." for fault in error.errors())
        raise UsageError("\n".join(faults)) from None
    except SettingsError as error:
        raise UsageError(str(error)) from None


def announce_search(verdict: str) -> None:
    """The verdict does not wait for the search."""
    print(f"The verdict is {verdict.replace('_', ' ')}. Looking for the mistake's line…", file=sys.stderr)


def show_and_exit(report: "Report", as_json: bool) -> None:
    from warpgrade.cli.render import print_report
    from warpgrade.report import Verdict

    if as_json:
        sys.stdout.buffer.write(report.model_dump_json(indent=2).encode() + b"\n")
    else:
        print_report(report)
    statuses = {Verdict.ACCEPTED: 0, Verdict.GRADER_ERROR: EXIT_GRADER_ERROR}
    raise typer.Exit(statuses.get(report.verdict, EXIT_FAILED))
