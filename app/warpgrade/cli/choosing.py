"""Which course a command means: that of `--course`, or else of WARPGRADE_COURSE."""

import functools
import inspect
import os
from collections.abc import Callable
from contextvars import ContextVar
from typing import Annotated, Any

import typer

CourseOption = Annotated[
    str | None, typer.Option(help="The course's short name, if you have several. Also WARPGRADE_COURSE.")
]
_chosen = ContextVar[str | None]("course", default=None)


def choose_course(course: CourseOption = None) -> None:
    _chosen.set(course)


def chosen_course() -> str | None:
    return _chosen.get() or os.environ.get("WARPGRADE_COURSE") or None


def _with_option(command: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(command)
    def run(course: str | None = None, **arguments: Any) -> Any:
        choose_course(course or _chosen.get())
        return command(**arguments)

    signature = inspect.signature(command)
    option = inspect.Parameter(
        "course", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=CourseOption
    )
    run.__signature__ = signature.replace(parameters=[*signature.parameters.values(), option])  # type: ignore[attr-defined]
    run.__annotations__ = {**command.__annotations__, "course": CourseOption}
    return run


def in_a_course(commands: typer.Typer) -> typer.Typer:
    """Gives each of the commands the option."""
    for command in commands.registered_commands:
        if command.callback and "course" not in inspect.signature(command.callback).parameters:
            command.callback = _with_option(command.callback)
    return commands
