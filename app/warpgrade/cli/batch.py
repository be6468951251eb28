"""The `warpgrade batch` command."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from warpgrade.cli.options import EXIT_GRADER_ERROR, Device, Sandbox, SimGpu, settings_from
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


def _thresholds(text: str) -> list[float]:
    try:
        numbers = sorted({float(part) for part in text.split(",")})
    except ValueError:
        numbers = []
    if not numbers or not all(0 <= number < math.inf for number in numbers):
        raise UsageError(
            f"--fast-p takes numbers from 0 up, with commas between, such as 1,1.5,2, not {text!r}."
        )
    return numbers


Points = Annotated[float, typer.Option(callback=_check_points, help="What an accepted file scores.")]
CreditOption = Annotated[
    Credit, typer.Option(help="Score all or nothing, by group of cases, or by the example alone.")
]


@app.command()
def batch(
    source: Annotated[
        Path, typer.Argument(help="A folder, a zip such as Canvas's or Moodle's download, or a .jsonl file.")
    ],
    problem: Annotated[
        str | None,
        typer.Option(help="A bundled problem's name, or a problem's folder.", show_default=DEFAULT_PROBLEM),
    ] = None,
    problems: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A folder of problems, among which each answer finds its own."),
    ] = None,
    csv: Annotated[Path | None, typer.Option(help="Write a row for each file here.")] = None,
    jsonl: Annotated[Path | None, typer.Option(help="Write each row and its whole report here.")] = None,
    summary: Annotated[
        Path | None, typer.Option(help="With --problems: write the shares here, as JSON.")
    ] = None,
    fast_p: Annotated[
        str | None,
        typer.Option(metavar="P,P,…", help="With --problems: the speeds over torch's to count beyond."),
    ] = None,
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
    from warpgrade.batch.matching import read_problems
    from warpgrade.batch.output import Scheme
    from warpgrade.batch.runner import Plan
    from warpgrade.batch.shares import DEFAULT_THRESHOLDS, Measure
    from warpgrade.cli.text import plain
    from warpgrade.grading.grader import Grader

    if problems and problem is not None:
        raise UsageError("Give --problem for one problem or --problems for many, not both.")
    if not problems and (summary or fast_p is not None):
        raise UsageError("--summary and --fast-p need --problems.")
    destination = Destination(csv, jsonl, summary)
    destination.check(source)
    thresholds = DEFAULT_THRESHOLDS if fast_p is None else _thresholds(fast_p)
    many = read_problems(problems) if problems else []
    measure = Measure([each.slug for each in many], thresholds) if many else None
    one = None if many else find_problem(DEFAULT_PROBLEM if problem is None else problem)
    spec = as_reported(one.spec) if one else None
    plan = Plan(one, mode, seed, markdown, retime)
    scheme = Scheme(spec, "example" if mode == "sample" else credit, points)
    settings = settings_from(device=device, sandbox=sandbox, sim_gpu=sim_gpu, slots=jobs)
    console = Console(stderr=True, highlight=False, soft_wrap=True)
    with (
        open_listing(source, destination, markdown, code_field, id_field, spec, many) as listing,
        Grader(settings) as grader,
    ):
        if skipped := listing.skipped:
            shown = ", ".join(skipped[:_SKIPPED_SHOWN]) + (", …" if len(skipped) > _SKIPPED_SHOWN else "")
            console.print(plain(f"Skipped {len(skipped):,}, as not source: {shown}"))
        try:
            with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console) as progress:
                task = progress.add_task("Grading", total=len(listing.items))
                tally = run_batch(
                    grader, listing, plan, scheme, destination, lambda: progress.advance(task), measure
                )
        except KeyboardInterrupt:
            console.print("Interrupted, so the results are incomplete. Run the same command to resume.")
            raise typer.Exit(_EXIT_INTERRUPTED) from None
    print(_summary(tally))
    if tally.verdicts[Verdict.GRADER_ERROR]:
        raise typer.Exit(EXIT_GRADER_ERROR)


def _summary(tally: "Tally") -> str:
    from warpgrade.batch.summary_text import summary_lines

    counts = ", ".join(f"{count:,} {verdict}" for verdict, count in tally.verdicts.most_common())
    lines = [f"{counts}. Of these {tally.verdicts.total():,}, {tally.reused:,} had been graded before."]
    if tally.verdicts[Verdict.GRADER_ERROR] > tally.unmatched:
        lines.append("A grader_error has no score. The same command tries those files again.")
    if tally.disturbed:
        lines.append(
            f"Other work disturbed {tally.disturbed:,} of the times. Add --retime --jobs 1 to get them."
        )
    if tally.summary:
        lines += summary_lines(tally.summary)
    return "\n".join(lines)
