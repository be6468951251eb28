"""`warpgrade grade`, `profile`, `doctor` and `build-image`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from warpgrade.cli.options import (
    AsJson,
    Device,
    Files,
    ProblemName,
    Sandbox,
    Search,
    SimGpu,
    announce_search,
    settings_from,
    show_and_exit,
)
from warpgrade.errors import UsageError
from warpgrade.grading.basics import DEFAULT_PROBLEM, MAX_SEED

app = typer.Typer()


@app.command()
def grade(
    files: Files,
    problem: ProblemName = DEFAULT_PROBLEM,
    as_json: AsJson = False,
    mode: Annotated[
        Literal["sample", "full"], typer.Option(help="The example alone, or every case.")
    ] = "full",
    seed: Annotated[
        int | None, typer.Option(min=0, max=MAX_SEED, help="Repeat an earlier grade's inputs.")
    ] = None,
    show_hidden: Annotated[
        bool, typer.Option("--show-hidden", help="Describe the hidden cases in the problem's folder too.")
    ] = False,
    search: Search = True,
    watch: Annotated[
        bool, typer.Option("--watch", help="Keep the sandboxes warm, and grade each save.")
    ] = False,
    device: Device = None,
    sandbox: Sandbox = None,
    sim_gpu: SimGpu = None,
) -> None:
    """Grade one submission. Exits with 0 if it is accepted, 1 if not, 2 on wrong usage, 3 if the grader failed."""
    from warpgrade.grading.grader import grade_file
    from warpgrade.problems.folder import find_problem
    from warpgrade.problems.hidden import revealed

    settings = settings_from(device=device, sandbox=sandbox, sim_gpu=sim_gpu)
    graded_as = revealed(find_problem(problem)) if show_hidden else find_problem(problem)
    if watch:
        from warpgrade.cli.watch import grade_each_save

        grade_each_save(files, graded_as, settings, mode=mode, seed=seed, search=search, as_json=as_json)
        return
    report = grade_file(
        files,
        graded_as,
        mode=mode,
        seed=seed,
        settings=settings,
        search=search,
        on_search=None if as_json else announce_search,
    )
    show_and_exit(report, as_json)


@app.command()
def profile(
    files: Files,
    problem: ProblemName = DEFAULT_PROBLEM,
    plot: Annotated[Path | None, typer.Option(help="Draw the chart to this .png, .svg or .pdf file.")] = None,
    as_json: AsJson = False,
    device: Device = None,
    sandbox: Sandbox = None,
    sim_gpu: SimGpu = None,
) -> None:
    """Time a right kernel across sizes and numbers of warps, and show what its lines compile to."""
    from warpgrade.grading.grader import grade_file

    if plot and (plot.suffix not in (".png", ".svg", ".pdf") or not plot.parent.is_dir()):
        raise UsageError(f"--plot takes a .png, .svg or .pdf file in a folder that exists, not {plot}.")
    settings = settings_from(device=device, sandbox=sandbox, sim_gpu=sim_gpu)
    report = grade_file(files, problem, mode="profile", settings=settings)
    if plot and report.profile and report.profile.points:
        from warpgrade.display.chart import draw_chart

        draw_chart(report.profile, report.timing.device, plot)
    elif plot:
        print("No chart was drawn: that takes a right kernel and a real GPU.", file=sys.stderr)
    show_and_exit(report, as_json)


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
    torch_index: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="A package index to take torch from, such as PyTorch's for CUDA 12."
        ),
    ] = None,
) -> None:
    """Build the image that the docker sandbox runs."""
    from warpgrade.isolation import image

    given = {"BASE_IMAGE": base_image, "TORCH_INDEX": torch_index}
    arguments = {name: value for name, value in given.items() if value}
    for text in image.build_image(settings_from().docker_image, arguments):
        print(text, end="", flush=True)
