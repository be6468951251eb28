"""`warpgrade debug`."""

import json
import secrets
from pathlib import Path
from typing import Annotated

import typer

from warpgrade.cli.options import EXIT_FAILED, Device, Files, ProblemName, Sandbox, SimGpu, settings_from
from warpgrade.errors import UsageError
from warpgrade.grading.basics import DEFAULT_PROBLEM, MAX_SEED

app = typer.Typer()


def _text(metavar: str, help: str) -> object:
    return typer.Option(metavar=metavar, help=help, show_default=False)


@app.command()
def debug(
    files: Files,
    problem: ProblemName = DEFAULT_PROBLEM,
    case: Annotated[
        str, _text("NAME", "One of the problem's cases. Otherwise the smallest that fails.")
    ] = "",
    shape: Annotated[str, _text("M=4,N=10", "Dimensions of your own.")] = "",
    scalars: Annotated[str, _text("NAME=VALUE,…", "Scalars of your own.")] = "",
    tensor: Annotated[
        list[str] | None, _text("'x=[[1,2]]'", "An input of your own. It may be repeated.")
    ] = None,
    draw: Annotated[str, _text("NAME", "A kind of input. Otherwise the first that fails.")] = "",
    config: Annotated[str, _text("N", "One of the autotuner's configs, from 1.")] = "",
    launch: Annotated[str, _text("N", "The launch of the program, from 1. Otherwise the last.")] = "",
    program: Annotated[str, _text("X,Y", "The program to step through.")] = "",
    element: Annotated[str, _text("'out[2,5]'", "The element whose program to step through.")] = "",
    seed: Annotated[int | None, typer.Option(min=0, max=MAX_SEED, help="Repeat a grade's inputs.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every value as JSON.")] = False,
    html: Annotated[
        Path | None, typer.Option(help="Write the debugger as one file that opens offline.")
    ] = None,
    device: Device = None,
    sandbox: Sandbox = None,
    sim_gpu: SimGpu = None,
) -> None:
    """Look inside one program of a kernel, line by line. Exits with 0 if the run is right, and 1 if not."""
    from warpgrade.cli.output import write_output
    from warpgrade.cli.render_debug import print_debug_run
    from warpgrade.debug_text import typed_request
    from warpgrade.grading.grader import Grader
    from warpgrade.grading.reading.packing import read_paths
    from warpgrade.grading.running.debugging import FOR_A_FILE
    from warpgrade.problems.folder import find_problem
    from warpgrade.problems.hidden import visible_part
    from warpgrade.problems.own_cases import at_one_case

    if as_json and html:
        raise UsageError("Give --json or --html, not both.")
    if html and (html.suffix in (".py", ".ipynb", ".zip") or not html.parent.is_dir()):
        raise UsageError(f"--html takes a page to write, in a folder that exists, not {html}.")
    request = typed_request(
        case=case, shape=shape, scalars=scalars, tensors="\n".join(tensor or ()), draw=draw,
        config=config, launch=launch, program=program, element=element,
    )  # fmt: skip
    data, found = read_paths(files), visible_part(find_problem(problem))
    seed = secrets.randbelow(MAX_SEED + 1) if seed is None else seed
    at_one_case(found, request, seed)  # refuses before any sandbox starts
    is_chosen = request.case or request.is_own
    settings = settings_from(device=device, sandbox=sandbox, sim_gpu=sim_gpu, slots=1)
    with Grader(settings, once=bool(is_chosen)) as grader:
        if not is_chosen and (failure := grader.grade(data, found, seed=seed).failure):
            request = request.model_copy(update={"case": failure.case})
        run = grader.debug(
            data, found, request, seed, FOR_A_FILE if html else FOR_A_FILE._replace(programs=1)
        )
    if html:
        from warpgrade.http.pages.debugger_file import as_one_file

        write_output(as_one_file(run).encode(), html)
    elif as_json:
        write_output(json.dumps(run.with_plain_numbers()).encode() + b"\n", None)
    else:
        print_debug_run(run)
    raise typer.Exit(0 if run.is_right else EXIT_FAILED)
