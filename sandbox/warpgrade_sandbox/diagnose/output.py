"""Describes how an output differs from the expected one."""

import torch

from warpgrade_sandbox.faults import Fault

_MAX_RANGES = 3


def describe_mismatch(
    name: str,
    actual: torch.Tensor,
    expected: torch.Tensor,
    wrong: torch.Tensor,
    unwritten: torch.Tensor,
    inputs: str,
) -> Fault:
    if (never_written := wrong & unwritten).any():
        return Fault(
            "unwritten-output", f"The kernel never writes {_region(never_written)} the output `{name}`."
        )
    not_finite = wrong & ~actual.isfinite()
    code, shown = ("non-finite-output", not_finite) if not_finite.any() else ("wrong-values", wrong)
    index = tuple(int(axis) for axis in torch.unravel_index(shown.reshape(-1).byte().argmax(), shown.shape))
    return Fault(
        code,
        f"On {inputs}, `{name}[{', '.join(map(str, index))}]` is {actual[index].item():.7g} and should be "
        f"{expected[index].item():.7g}; {int(wrong.sum()):,} of {wrong.numel():,} values are wrong.",
    )


def _region(cells: torch.Tensor) -> str:
    if cells.all():
        return "any of"
    if cells.dim() == 1:
        return _ranges("element", cells)
    if cells.dim() == 2:
        for noun, axis in (("row", 1), ("column", 0)):
            if torch.equal(cells.any(axis), cells.all(axis)):
                return _ranges(noun, cells.all(axis))
    return f"{int(cells.sum()):,} of the {cells.numel():,} elements of"


def _ranges(noun: str, flags: torch.Tensor) -> str:
    edge = flags.new_zeros(1)
    changes = torch.diff(flags, prepend=edge, append=edge).nonzero().view(-1, 2)
    ranges = [f"{a}" if b == a + 1 else f"{a} to {b - 1}" for a, b in changes[:_MAX_RANGES].tolist()]
    listed = ", ".join(ranges) + (" and more" if len(changes) > _MAX_RANGES else "")
    return f"{noun}{'' if flags.sum() == 1 else 's'} {listed} of"
