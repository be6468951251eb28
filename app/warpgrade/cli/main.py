"""The `warpgrade` command."""

import contextlib
import logging
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from pydantic import ValidationError
from pydantic_settings import SettingsError

from warpgrade.errors import UsageError, WarpgradeError
from warpgrade.grading.grader import DEFAULT_PROBLEM, MAX_SEED, grade_file
from warpgrade.report import Report, Verdict
from warpgrade.settings import Settings

EXIT_FAILED, EXIT_USAGE, EXIT_GRADER_ERROR = 1, 2, 3

app = typer.Typer(
    help="Grade Triton kernels, with or without a GPU.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
users = typer.Typer(help="Manage who can sign in.", no_args_is_help=True)
app.add_typer(users, name="user")

File = Annotated[Path, typer.Argument(help="A Python file or a Jupyter notebook.")]
ProblemName = Annotated[str, typer.Option(help="A bundled problem's name, or a problem's folder.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]
Device = Annotated[Literal["auto", "cuda", "sim"] | None, typer.Option(help="A real GPU, or the simulator.")]
Sandbox = Annotated[
    Literal["auto", "docker", "local", "none"] | None, typer.Option(help="What confines the file.")
]
SimGpu = Annotated[
    Literal["h100", "a100", "l4", "t4"] | None, typer.Option(help="The card that `sim` reports.")
]
Data = Annotated[Path | None, typer.Option(help="The folder that holds the database.")]


def _settings(**flags: Any) -> Settings:
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        faults = (f"WARPGRADE_{str(fault['loc'][0]).upper()}: {fault['msg']}." for fault in error.errors())
        raise UsageError("\n".join(faults)) from None
    except SettingsError as error:
        raise UsageError(str(error)) from None


# Each command imports what only it needs, so that `grade` starts without the web stack.


@app.command()
def grade(
    file: File,
    problem: ProblemName = DEFAULT_PROBLEM,
    as_json: AsJson = False,
    mode: Annotated[
        Literal["sample", "full"], typer.Option(help="The example alone, or every case.")
    ] = "full",
    seed: Annotated[
        int | None, typer.Option(min=0, max=MAX_SEED, help="Repeat an earlier grade's inputs.")
    ] = None,
    device: Device = None,
    sandbox: Sandbox = None,
    sim_gpu: SimGpu = None,
) -> None:
    """Grade one file. Exits with 0 if it is accepted, 1 if not, 2 on wrong usage, 3 if the grader failed."""
    settings = _settings(device=device, sandbox=sandbox, sim_gpu=sim_gpu)
    _show_and_exit(grade_file(file, problem, mode=mode, seed=seed, settings=settings), as_json)


@app.command()
def profile(
    file: File,
    problem: ProblemName = DEFAULT_PROBLEM,
    plot: Annotated[Path | None, typer.Option(help="Draw the chart to this .png, .svg or .pdf file.")] = None,
    as_json: AsJson = False,
    device: Device = None,
    sandbox: Sandbox = None,
    sim_gpu: SimGpu = None,
) -> None:
    """Time a right kernel across sizes and numbers of warps, and show what its lines compile to."""
    if plot and (plot.suffix not in (".png", ".svg", ".pdf") or not plot.parent.is_dir()):
        raise UsageError(f"--plot takes a .png, .svg or .pdf file in a folder that exists, not {plot}.")
    settings = _settings(device=device, sandbox=sandbox, sim_gpu=sim_gpu)
    report = grade_file(file, problem, mode="profile", settings=settings)
    if plot and report.profile and report.profile.points:
        from warpgrade.cli.chart import draw_chart

        draw_chart(report.profile, report.timing.device, plot)
    elif plot:
        print("No chart was drawn: that takes a right kernel and a real GPU.", file=sys.stderr)
    _show_and_exit(report, as_json)


def _show_and_exit(report: Report, as_json: bool) -> None:
    from warpgrade.cli.render import print_report

    if as_json:
        sys.stdout.buffer.write(report.model_dump_json(indent=2).encode() + b"\n")
    else:
        print_report(report)
    statuses = {Verdict.ACCEPTED: 0, Verdict.GRADER_ERROR: EXIT_GRADER_ERROR}
    raise typer.Exit(statuses.get(report.verdict, EXIT_FAILED))


@app.command()
def serve(
    data: Data = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on; loopback by default.")] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65_535, help="8000 by default; 0 takes a free one.")
    ] = None,
    device: Device = None,
    sandbox: Sandbox = None,
    sim_gpu: SimGpu = None,
) -> None:
    """Run the HTTP service."""
    from warpgrade.cli.serve import run_server

    run_server(_settings(data=data, host=host, port=port, device=device, sandbox=sandbox, sim_gpu=sim_gpu))


@users.command("add")
def add_user(
    name: str,
    role: Annotated[Literal["student", "ta", "instructor"], typer.Option()] = "student",
    data: Data = None,
) -> None:
    """Add a user, and print their token."""
    from warpgrade.store.database import Database
    from warpgrade.store.users import Users

    with contextlib.closing(Database(_settings(data=data).data)) as database:
        print(Users(database).add(name, role))


@app.command()
def doctor(device: Device = None, sandbox: Sandbox = None, sim_gpu: SimGpu = None) -> None:
    """Say which device and sandbox this machine will use, why, and how to get better ones."""
    from warpgrade.cli.doctor import examine_and_advise

    examine_and_advise(_settings(device=device, sandbox=sandbox, sim_gpu=sim_gpu))


@app.command("build-image")
def build_image(
    base_image: Annotated[
        str | None, typer.Option(help="An image with Python 3.11 or later and pip.")
    ] = None,
) -> None:
    """Build the image that the docker sandbox runs."""
    from warpgrade.isolation import image

    for text in image.build_image(_settings().docker_image, {"BASE_IMAGE": base_image} if base_image else {}):
        print(text, end="", flush=True)


def main() -> None:
    logging.basicConfig(format="%(levelname)s: %(message)s")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except WarpgradeError as error:
        print(error, file=sys.stderr)
        sys.exit(EXIT_USAGE if isinstance(error, UsageError) else EXIT_GRADER_ERROR)
