"""The `warpgrade export` commands, and the program that an exported autograder runs."""

import contextlib
import io
import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from warpgrade.cli.batch import CreditOption, Points
from warpgrade.cli.options import EXIT_GRADER_ERROR, SimGpu, settings_from
from warpgrade.errors import UsageError
from warpgrade.problems.folder import find_problem
from warpgrade.report import Report

app = typer.Typer(help="Take a problem to another platform.", no_args_is_help=True)


@app.command()
def gradescope(
    problem: Annotated[str, typer.Argument(help="A bundled problem's name, or a problem's folder.")],
    out: Annotated[
        Path | None, typer.Option(help="The zip to write; PROBLEM-gradescope.zip by default.")
    ] = None,
    points: Points = 100,
    credit: CreditOption = "all",
    sim_gpu: SimGpu = None,
) -> None:
    """Write an autograder zip for Gradescope. It grades on the simulator."""
    from warpgrade.gradescope.bundle import autograder_zip
    from warpgrade.gradescope.config import Config
    from warpgrade.gradescope.needs import memory_gb, timeout_minutes

    found = find_problem(problem)
    out = out or Path(f"{found.slug}-gradescope.zip")
    if out.suffix.lower() != ".zip":
        raise UsageError(f"--out takes a .zip file, not {out}.")
    card = settings_from(sim_gpu=sim_gpu).sim_gpu
    data = autograder_zip(found, Config(slug=found.slug, points=points, credit=credit, sim_gpu=card))
    try:
        out.write_bytes(data)
    except OSError as error:
        raise UsageError(f"Cannot write {out}: {error.strerror}.") from None
    print(
        f"Wrote {out}. It holds the problem's answers: give it only to Gradescope.\n"
        f"In the assignment's settings, set the autograder's points to {points:g}, and ask for at least "
        f"{memory_gb(found.spec):g} GB of memory and a timeout of {timeout_minutes(found.spec)} minutes."
    )


def _as_text(report: Report) -> str:
    from warpgrade.cli.render import print_report

    with contextlib.redirect_stdout(io.StringIO()) as text:
        print_report(report)
    return "\n".join(line.rstrip() for line in text.getvalue().split("\n"))


def autograde() -> None:
    """Takes the autograder's folder, and `--check` to grade a right file in place of the submission."""
    from warpgrade.gradescope.autograder import Autograder

    logging.basicConfig(format="%(levelname)s: %(message)s")
    autograder = Autograder(Path(sys.argv[1]), _as_text)
    succeeded = autograder.check() if "--check" in sys.argv else autograder.run()
    sys.exit(0 if succeeded else EXIT_GRADER_ERROR)
