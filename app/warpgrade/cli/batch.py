"""The `warpgrade batch` command."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from warpgrade.cli.options import EXIT_GRADER_ERROR, Device, ProblemName, Sandbox, SimGpu, settings_from
from warpgrade.errors import UsageError
from warpgrade.grading.basics import DEFAULT_PROBLEM, MAX_SEED
from warpgrade.problems.folder import find_problem
from warpgrade.problems.hidden import as_reported
from warpgrade.report import Verdict
from warpgrade.scoring import Credit

if TYPE_CHECKING:
    from warpgrade.batch.job import Tally

app = typer.Typer()

_EXIT_INTERRUPTED = 130
_MAX_POINTS = 1_000_000
_SKIPPED_SHOWN = 5


def _check_points(points: float) -> float:
    if math.isnan(points) or not 0 < points <= _MAX_POINTS:
        raise UsageError(f"--points must be above 0, and at most {_MAX_POINTS:,}.")
    return points


Points = Annotated[float, typer.Option(callback=_check_points, help="What an accepted file scores.")]
CreditOption = Annotated[
    Credit, typer.Option(help="Score all or nothing, by group of cases, or by the example alone.")
]


@app.command()
def batch(
    source: Annotated[
        Path, typer.Argument(help="A folder, a zip such as Canvas's or Moodle's download, or a .jsonl file.")
    ],
    problem: ProblemName = DEFAULT_PROBLEM,
    csv: Annotated[Path | None, typer.Option(help="Write a row for each file here.")] = None,
    jsonl: Annotated[Path | None, typer.Option(help="Write each row and its whole report here.")] = None,
    points: Points = 1,
    credit: CreditOption = "all",
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Take the code out of Markdown replies.")
    ] = False,
    code_field: Annotated[str | None, typer.Option(help="The JSON field that holds the code.")] = None,
    id_field: Annotated[str | None, typer.Option(help="The JSON field that holds the id.")] = None,
    mode: Annotated[
        Literal["sample", "full"], typer.Option(help="The example alone, or every case.")
    ] = "full",
    seed: Annotated[
        int | None, typer.Option(min=0, max=MAX_SEED, help="Give all files the same inputs.")
    ] = None,
    retime: Annotated[bool, typer.Option("--retime", help="Grade again where a time was disturbed.")] = False,
    jobs: Annotated[int | None, typer.Option(min=1, max=256, help="Files at once, on each device.")] = None,
    device: Device = None,
    sandbox: Sandbox = None,
    sim_gpu: SimGpu = None,
) -> None:
    """Grade many files. Run it again to resume. Exits with 0 if every file got a grade, else with 3."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from warpgrade.batch.job import Destination, open_listing, run_batch
    from warpgrade.batch.output import Scheme
    from warpgrade.batch.runner import Plan
    from warpgrade.cli.text import plain
    from warpgrade.grading.grader import Grader

    destination = Destination(csv, jsonl)
    destination.check(source)
    plan = Plan(find_problem(problem), mode, seed, markdown, retime)
    scheme = Scheme(as_reported(plan.problem.spec), "example" if mode == "sample" else credit, points)
    settings = settings_from(device=device, sandbox=sandbox, sim_gpu=sim_gpu, slots=jobs)
    console = Console(stderr=True, highlight=False, soft_wrap=True)
    with (
        open_listing(source, destination, markdown, code_field, id_field, plan.problem.spec) as listing,
        Grader(settings) as grader,
    ):
        if skipped := listing.skipped:
            shown = ", ".join(skipped[:_SKIPPED_SHOWN]) + (", …" if len(skipped) > _SKIPPED_SHOWN else "")
            console.print(plain(f"Skipped {len(skipped):,}, as not source: {shown}"))
        try:
            with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console) as progress:
                task = progress.add_task("Grading", total=len(listing.items))
                tally = run_batch(grader, listing, plan, scheme, destination, lambda: progress.advance(task))
        except KeyboardInterrupt:
            console.print("Interrupted, so the results are incomplete. Run the same command to resume.")
            raise typer.Exit(_EXIT_INTERRUPTED) from None
    print(_summary(tally))
    if tally.verdicts[Verdict.GRADER_ERROR]:
        raise typer.Exit(EXIT_GRADER_ERROR)


def _summary(tally: "Tally") -> str:
    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in tally.verdicts.most_common())
    lines = [f"{counts}. Of these {tally.verdicts.total():,}, {tally.reused:,} had been graded before."]
    if tally.verdicts[Verdict.GRADER_ERROR]:
        lines.append("A grader_error has no score. The same command tries those files again.")
    if tally.disturbed:
        lines.append(
            f"Other work disturbed {tally.disturbed:,} of the times. Add --retime --jobs 1 to get them."
        )
    return "\n".join(lines)
