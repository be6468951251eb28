"""The `warpgrade` command."""

import contextlib
import logging
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from warpgrade.cli.options import (
    EXIT_FAILED,
    EXIT_GRADER_ERROR,
    EXIT_USAGE,
    AsJson,
    Data,
    Device,
    File,
    ProblemName,
    Sandbox,
    SimGpu,
    settings_from,
)
from warpgrade.errors import UsageError, WarpgradeError
from warpgrade.grading.grader import DEFAULT_PROBLEM, MAX_SEED, grade_file
from warpgrade.report import Report, Verdict

app = typer.Typer(
    help="Grade Triton kernels, with or without a GPU.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
users = typer.Typer(help="Manage who can sign in.", no_args_is_help=True)
app.add_typer(users, name="user")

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
    settings = settings_from(device=device, sandbox=sandbox, sim_gpu=sim_gpu)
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
    settings = settings_from(device=device, sandbox=sandbox, sim_gpu=sim_gpu)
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

    run_server(settings_from(data=data, host=host, port=port, device=device, sandbox=sandbox, sim_gpu=sim_gpu))


@users.command("add")
def add_user(
    name: str,
    role: Annotated[Literal["student", "ta", "instructor"], typer.Option()] = "student",
    data: Data = None,
) -> None:
    """Add a user, and print their token."""
    from warpgrade.store.database import Database
    from warpgrade.store.users import Users

    with contextlib.closing(Database(settings_from(data=data).data)) as database:
        print(Users(database).add(name, role))


@app.command()
def doctor(device: Device = None, sandbox: Sandbox = None, sim_gpu: SimGpu = None) -> None:
    """Say which device and sandbox this machine will use, why, and how to get better ones."""
    from warpgrade.cli.doctor import examine_and_advise

    examine_and_advise(settings_from(device=device, sandbox=sandbox, sim_gpu=sim_gpu))


@app.command("build-image")
def build_image(
    base_image: Annotated[
        str | None, typer.Option(help="An image with Python 3.11 or later and pip.")
    ] = None,
) -> None:
    """Build the image that the docker sandbox runs."""
    from warpgrade.isolation import image

    for text in image.build_image(settings_from().docker_image, {"BASE_IMAGE": base_image} if base_image else {}):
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
