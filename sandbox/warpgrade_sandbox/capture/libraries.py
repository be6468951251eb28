"""Lets a file that defines torch operators be imported again, which torch would refuse."""

import functools
import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from torch.library import Library

from warpgrade_sandbox.modules import SUBMISSION_FILE

_REGISTRARS = ("torch.library", "torch._library", "functools", __name__)


def drop_those_of_earlier_imports() -> None:
    made: list[tuple[ModuleType | None, Library]] = []
    initialise: Callable[..., None] = Library.__init__

    @functools.wraps(initialise)
    def __init__(library: Library, *args: Any, **kwargs: Any) -> None:
        module, is_the_files = sys.modules.get(SUBMISSION_FILE.removesuffix(".py")), _is_for_the_file()
        while is_the_files and made and made[-1][0] is not module:
            made.pop()[1]._destroy()
        initialise(library, *args, **kwargs)
        if is_the_files:
            made.append((module, library))

    Library.__init__ = __init__  # type: ignore[method-assign, assignment]


def _is_for_the_file() -> bool:
    """And not for a part of torch that the file imports."""
    frame = inspect.currentframe()
    while frame and str(frame.f_globals.get("__name__")).startswith(_REGISTRARS):
        frame = frame.f_back
    return frame is not None and frame.f_code.co_filename == SUBMISSION_FILE
