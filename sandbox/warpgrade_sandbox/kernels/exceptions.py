"""Faults that are Triton's own exceptions too, since a file may catch those and try a smaller block."""

import contextlib
import re
from collections.abc import Iterator

from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime.errors import OutOfResources

from warpgrade_sandbox.faults import Fault, Unfit

_FIGURES = re.compile(
    r"needs ([\d,]+) (?:bytes of |columns of )?(shared memory|tensor memory|threads).* has ([\d,]+)\."
)


class NotCompiled(Fault, CompilationError):  # type: ignore[misc]
    src = node = None

    def __str__(self) -> str:
        return self.remark.message

    message = error_message = property(__str__)


class FailedAssertion(NotCompiled, Unfit, CompileTimeAssertionFailure):  # type: ignore[misc]
    pass


class TooLarge(Unfit, OutOfResources):  # type: ignore[misc]
    def __init__(self, message: str, required: int, limit: int, name: str) -> None:
        super().__init__("out-of-resources", message)
        self.required, self.limit, self.name = required, limit, name

    def __str__(self) -> str:
        return self.remark.message


@contextlib.contextmanager
def as_out_of_resources() -> Iterator[None]:
    """The figures come from the message, which is all that is kept of a refusal from fork to fork."""
    try:
        yield
    except Unfit as unfit:
        if unfit.remark.code != "out-of-resources" or not (figures := _FIGURES.search(unfit.remark.message)):
            raise
        required, limit = (int(figures[group].replace(",", "")) for group in (1, 3))
        raise TooLarge(unfit.remark.message, required, limit, figures[2]) from None
