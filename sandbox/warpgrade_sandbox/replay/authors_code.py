"""What all calls of an author's Python share."""

import contextlib
import traceback
from collections.abc import Iterator

import torch

Tensors = dict[str, torch.Tensor]


class ProblemError(Exception):
    """The author's code failed."""


@contextlib.contextmanager
def authors_code() -> Iterator[None]:
    try:
        yield
    except (torch.cuda.OutOfMemoryError, ProblemError):
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename in ("problem.py", "reference.py")] or frames
        text = "".join((*traceback.format_list(own[-3:]), *traceback.format_exception_only(error)))
        raise ProblemError(text) from error


def function_name(kind: str, code: str) -> str:
    return f"{kind}_{code.replace('-', '_')}"
