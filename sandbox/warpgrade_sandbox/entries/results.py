"""Takes the problem's outputs from what an entry gives back, or says why they are not there."""

from collections.abc import Mapping, Sequence

import torch

from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.protocol.lists import as_elements
from warpgrade_sandbox.protocol.task import Layout

Tensors = dict[str, torch.Tensor]
_MOST_RESULTS = 1024


def _wrong(message: str) -> Fault:
    return Fault("wrong-result", message)


def _describe(shape: Sequence[int], dtype: object) -> str:
    return f"a {str(dtype).removeprefix('torch.')} tensor of the shape {tuple(shape)}"


def has_layout(tensor: torch.Tensor, wanted: Layout) -> bool:
    """Its strides are the student's choice."""
    return (tuple(tensor.shape), tensor.dtype) == (wanted.shape, getattr(torch, wanted.dtype))


def checked_tensor(value: object, wanted: Layout, subject: str) -> torch.Tensor:
    """A subclass could put its work off until somebody looks."""
    if type(value) not in (torch.Tensor, torch.nn.Parameter):
        kind = "None" if value is None else f"of the type {type(value).__name__[:80]}"
        raise _wrong(f"{subject} is {kind}, and must be a plain torch.Tensor.")
    assert isinstance(value, torch.Tensor)
    if value.layout != torch.strided or value.is_nested or not value.is_cuda:
        raise _wrong(f"{subject} must be a dense tensor on the GPU.")
    if not has_layout(value, wanted):
        raise _wrong(
            f"{subject} is {_describe(value.shape, value.dtype)}, and must be {_describe(wanted.shape, wanted.dtype)}."
        )
    return value


def in_order(result: object) -> list[object]:
    """One value, or a tuple of them, with the elements of any list in its place."""
    values = result[:_MOST_RESULTS] if isinstance(result, tuple | list) else [result]
    return [
        one
        for value in values
        for one in (value[:_MOST_RESULTS] if isinstance(value, tuple | list) else [value])
    ]


def returned_outputs(result: object, wanted: Mapping[str, Layout], call: str) -> Tensors:
    """By name from a dictionary, and else in order. Anything more is left alone."""
    if isinstance(result, dict):
        named = as_elements({name: value for name, value in result.items() if isinstance(name, str)})
    else:
        named = dict(zip(wanted, in_order(result), strict=False))
    if wanted and (result is None or not wanted.keys() <= named.keys()):
        found = "None" if result is None else f"no `{next(name for name in wanted if name not in named)}`"
        raise _wrong(f"{call} returned {found}. It must return {', '.join(f'`{name}`' for name in wanted)}.")
    return {
        name: checked_tensor(named[name], layout, f"The result `{name}`") for name, layout in wanted.items()
    }


def gradients_of(
    results: Sequence[object], upstream: Tensors, layouts: Mapping[str, Layout], sources: Tensors, call: str
) -> dict[str, torch.Tensor | None]:
    """Runs the backward. Each upstream gradient belongs to the result in its place."""
    tensors = []
    for place, name in enumerate(upstream):
        result = results[place] if place < len(results) else None
        tensors.append(checked_tensor(result, layouts[name], f"The result whose gradient is `{name}`"))
        if not tensors[-1].requires_grad:
            raise _wrong(
                f"What {call} returns has no backward. Autograd cannot see into a kernel: launch it inside a "
                "torch.autograd.Function."
            )
    found = torch.autograd.grad(tensors, list(sources.values()), list(upstream.values()), allow_unused=True)
    return dict(zip(sources, found, strict=True))
