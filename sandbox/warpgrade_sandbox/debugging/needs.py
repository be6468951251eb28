"""The input elements on which the right value of one element depends, by the gradient of the problem's `expected`."""

import torch

from warpgrade_sandbox.protocol.debugging import Needed
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.replay.authors_code import ProblemError, Tensors
from warpgrade_sandbox.replay.problem import Problem

_MOST_BYTES = 4 << 20
_MOST_RANGES = 3  # as the page has it for what was used, so that the two can be compared


def needed_for(
    problem: Problem, case: Case, inputs: Tensors, output: str, index: tuple[int, ...], places: dict[str, int]
) -> list[Needed]:
    """Empty where there is no gradient to ask. A maximum, or a ReLU that is off, may hide some."""
    if case.minimum_bytes > _MOST_BYTES or problem.has_check:
        return []
    # Moved a little, since a factor that is exactly 0 would hide the other.
    nudged = {
        name: (values.double() + 1e-3 * torch.rand(values.shape)).requires_grad_()
        for name, values in inputs.items()
        if values.is_floating_point()
    }
    try:
        value = problem.expected(case, inputs | {name: one.clone() for name, one in nudged.items()})[output][
            index
        ]
        gradients = torch.autograd.grad(value, list(nudged.values()), allow_unused=True)
    except (ProblemError, RuntimeError, ValueError):
        return []
    matters = {
        name: one != 0
        for name, one in zip(nudged, gradients, strict=True)
        if one is not None and one.isfinite().all()
    }
    return [
        Needed(
            tensor=places[name],
            count=int(flags.sum()),
            ranges=[_ranges(flags, axis) for axis in range(flags.dim())],
        )
        for name, flags in matters.items()
        if flags.any()
    ]


def _ranges(flags: torch.Tensor, axis: int) -> list[tuple[int, int]]:
    along, edge = flags.movedim(axis, 0).reshape(flags.shape[axis], -1).any(1), flags.new_zeros(1)
    found = torch.diff(along, prepend=edge, append=edge).nonzero().view(-1, 2).tolist()
    return list(map(tuple, found)) if len(found) <= _MOST_RANGES else [(found[0][0], found[-1][1])]
