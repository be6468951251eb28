"""`warpgrade problem import`."""

from pathlib import Path
from typing import Annotated

import typer

from warpgrade.cli.options import EXIT_FAILED, Sandbox, settings_from

app = typer.Typer()


@app.command("import")
def import_tasks(
    tasks: Annotated[Path, typer.Argument(metavar="TASK", help="A KernelBench task, or a folder of them.")],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The problem's folder, or one to hold them.")],
    tolerance: Annotated[
        float | None, typer.Option(min=1e-12, max=1, help="Default 1e-4, and 1e-2 for 16-bit floats.")
    ] = None,
    gpu_memory_gib: Annotated[int, typer.Option(min=1, help="The most that the timed case may need.")] = 30,
    sandbox: Sandbox = None,
) -> None:
    """Turn KernelBench tasks into problems that take a ModelNew. Exits with 1 if any was left out."""
    from rich.console import Console

    from warpgrade.cli.text import plain
    from warpgrade.grading.grader import Grader
    from warpgrade.kernelbench import importing

    folders, console, written = importing.destinations(tasks, folder), Console(highlight=False), 0
    with Grader(settings_from(device="sim", sandbox=sandbox)) as grader:
        for one in importing.import_tasks(folders, grader, 1024 * gpu_memory_gib, tolerance):
            if survey := one.survey:
                written += 1
                cases, draws = ", ".join(case.name for case in survey.cases), ", ".join(survey.draws)
                line = f"{one.folder}: cases {cases}; inputs {draws}; tolerance {survey.tolerance:g}"
            else:
                line = f"{one.task} was left out. {one.refusal}"
            console.print(plain(line), soft_wrap=True)
    console.print(f"Imported {written} of {len(folders)}.")
    raise typer.Exit(0 if written == len(folders) else EXIT_FAILED)
