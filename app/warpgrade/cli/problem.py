"""`warpgrade problem`: the commands that need no server."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from warpgrade.cli.options import EXIT_FAILED, AsJson, Device, Sandbox, SimGpu, settings_from
from warpgrade.errors import InvalidProblemError

app = typer.Typer()


@app.command()
def new(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Its name becomes the problem's.")],
    from_slug: Annotated[
        str | None, typer.Option("--from", metavar="SLUG", help="Start from a copy of this bundled problem.")
    ] = None,
    entry: Annotated[
        Literal["solve", "returns", "autograd", "module", "launch", "run"] | None,
        typer.Option(
            help="How a student's code is called; `launch` is a kernel alone.", show_default="solve"
        ),
    ] = None,
) -> None:
    """Write a small problem that already passes the check. No file is ever overwritten."""
    from rich.console import Console

    from warpgrade.authoring.template import new_problem_files, public_answers_notice
    from warpgrade.cli.text import plain
    from warpgrade.problems.archive import write_folder
    from warpgrade.problems.folder import check_slug

    slug = folder.resolve().name
    write_folder(files := new_problem_files(slug, from_slug, entry), folder)
    lines = [f"Wrote {len(files)} files to {folder}."]
    if from_slug:
        lines.append(public_answers_notice(from_slug))
    try:
        check_slug(slug)
    except InvalidProblemError as refusal:
        lines.append(f"{refusal} Rename the folder before you push it.")
    lines.append(f"Edit them, then run: warpgrade problem check {shlex.quote(str(folder.absolute()))}")
    Console(highlight=False).print(plain("\n".join(lines)), soft_wrap=True)


@app.command()
def check(
    problem: Annotated[
        str, typer.Argument(metavar="DIR", help="A problem's folder, or a bundled one's name.")
    ],
    as_json: AsJson = False,
    mutants: Annotated[bool, typer.Option(help="See which slips in the reference the cases catch.")] = True,
    device: Device = None,
    sandbox: Sandbox = None,
    sim_gpu: SimGpu = None,
) -> None:
    """List every fault of a problem. Exits with 0 if it has no errors, and 1 if it has."""
    from rich.console import Console

    from warpgrade.authoring.check import check_problem, device_of, refused
    from warpgrade.cli.render_check import print_check
    from warpgrade.cli.text import plain
    from warpgrade.grading.grader import Grader
    from warpgrade.problems.folder import bundled_slugs, find_folder, read_folder

    # An author's own folder wins over a bundled problem of the same name.
    folder = Path(problem)
    if not (folder / "problem.toml").is_file() and (problem in bundled_slugs() or not folder.is_dir()):
        folder = find_folder(problem)
    slug = folder.resolve().name
    settings = settings_from(device=device, sandbox=sandbox, sim_gpu=sim_gpu)
    with Grader(settings) as grader, Console(stderr=True).status("") as status:
        try:
            files = read_folder(folder)
        except InvalidProblemError as refusal:
            report = refused(slug, refusal, device_of(grader))
        else:
            report = check_problem(
                slug, files, grader, on_progress=lambda text: status.update(plain(text)), mutate=mutants
            )
    if as_json:
        sys.stdout.buffer.write(report.model_dump_json(indent=2).encode() + b"\n")
    else:
        print_check(report)
    raise typer.Exit(0 if report.passed else EXIT_FAILED)
