"""The `warpgrade` command.

A module of commands imports at its top only what is light, and on every system. The rest waits until a command runs.
"""

import logging
import sys

import typer

from warpgrade.cli import debug, local, script
from warpgrade.cli.choosing import choose_course, in_a_course
from warpgrade.cli.options import EXIT_GRADER_ERROR, EXIT_USAGE
from warpgrade.errors import UsageError, WarpgradeError

_STUDENTS = ("login", "submit", "status")


def command_line(first_word: str | None = None) -> typer.Typer:
    """With every command, unless the first word is one that students wait for."""
    app = typer.Typer(
        help="Grade Triton kernels, with or without a GPU.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        callback=choose_course,
    )
    app.add_typer(local.app)
    app.add_typer(debug.app)
    app.add_typer(script.app)
    if first_word not in ("grade", "debug", "run"):
        from warpgrade.cli import student

        app.add_typer(in_a_course(student.app))
        if first_word not in _STUDENTS:
            _add_the_rest(app)
    return app


def _add_the_rest(app: typer.Typer) -> None:
    from warpgrade.cli import (
        assignments,
        batch,
        course,
        courses,
        export,
        hosting,
        importing,
        marking,
        problem,
        publishing,
    )

    problems = typer.Typer(help="Write, check and publish problems.", no_args_is_help=True)
    problems.add_typer(problem.app)
    problems.add_typer(importing.app)
    problems.add_typer(in_a_course(publishing.problems))
    app.add_typer(in_a_course(marking.for_students))
    app.add_typer(batch.app)
    app.add_typer(hosting.app)
    app.add_typer(problems, name="problem")
    app.add_typer(courses.app, name="course")
    for name, commands in {
        "rejudge": publishing.rejudges,
        "roster": course.roster,
        "assignment": assignments.app,
        "marking": marking.app,
        "gradebook": course.gradebook,
        "class": course.the_class,
        "token": course.tokens,
    }.items():
        app.add_typer(in_a_course(commands), name=name)
    app.add_typer(export.app, name="export")


def main() -> None:
    logging.basicConfig(format="%(levelname)s: %(message)s")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        command_line(sys.argv[1] if sys.argv[1:] else None)()
    except WarpgradeError as error:
        from warpgrade.cli.text import plain

        print(plain(str(error)).plain, file=sys.stderr)
        sys.exit(EXIT_USAGE if isinstance(error, UsageError) else EXIT_GRADER_ERROR)
