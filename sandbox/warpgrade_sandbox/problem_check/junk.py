"""Outputs that no problem should pass."""

from collections.abc import Iterator

import torch

from warpgrade_sandbox.protocol.task import Case, Draw
from warpgrade_sandbox.replay import comparison
from warpgrade_sandbox.replay.authors_code import Tensors
from warpgrade_sandbox.replay.problem import Problem

Passing = dict[tuple[str, str], bool]  # by output and kind of junk: whether it is the very answer
_ROUNDING = 1e-6  # of the tolerance: what float64 leaves of terms that cancel, as in a softmax's gradient


def _junk(case: Case, inputs: Tensors) -> Iterator[tuple[str, str, torch.Tensor]]:
    device = next(iter(inputs.values())).device
    for name, layout in case.checked.items():
        zero = comparison.widened(torch.zeros((), dtype=getattr(torch, layout.dtype), device=device))
        yield name, "all zeros", zero.expand(layout.shape)
        if zero.is_floating_point():  # replay's poison is a NaN
            yield name, "untouched", (zero + torch.nan).expand(layout.shape)
        for source, values in inputs.items():
            if (values.shape, values.dtype) == (layout.shape, zero.dtype):
                yield name, f"a copy of `{source}`, or `{source}` left untouched", values


def passing_junk(
    problem: Problem,
    case: Case,
    draw: Draw,
    inputs: Tensors,
    expected: Tensors,
    still_passing: Passing | None,
) -> Passing:
    passing = {}
    for name, kind, junk in _junk(case, inputs):
        if still_passing is None or (name, kind) in still_passing:
            tolerance = draw.tolerance_of(name, case)
            error = comparison.largest_error(junk, expected[name], tolerance)
            outputs = expected | {name: junk}
            if problem.accepts(outputs, case, draw, inputs) if problem.has_check else error <= tolerance.rtol:
                is_exact = error <= _ROUNDING * tolerance.rtol
                passing[name, kind] = is_exact and (still_passing is None or still_passing[name, kind])
    return passing
