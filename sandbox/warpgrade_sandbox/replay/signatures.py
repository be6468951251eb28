"""How an author's functions are called, and how their results are read."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch

from warpgrade_sandbox.protocol.lists import as_elements, as_lists, declared_name, declared_names
from warpgrade_sandbox.protocol.task import Case, Draw, Layout
from warpgrade_sandbox.replay.authors_code import Tensors

Function = Callable[..., Any]


@functools.cache
def _parameters(function: Function) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())


def required_of(function: Function, offered: Mapping[str, Any], positional: int = 0) -> dict[str, Any]:
    """What it names, after its first few, as parameters with no default."""
    names = (one.name for one in _parameters(function)[positional:] if one.default is one.empty)
    return {name: offered[name] for name in names if name in offered}


def call_make_inputs(function: Function, case: Case, draw: Draw) -> Any:
    offered = {
        "shapes": as_lists({name: layout.shape for name, layout in case.inputs.items()}),
        "dtypes": {declared_name(name): getattr(torch, layout.dtype) for name, layout in case.inputs.items()},
    }
    return function(draw.name, **required_of(function, offered | case.scalars, positional=1) | case.shape)


def call_on_inputs(function: Function, case: Case, inputs: Tensors) -> Any:
    """One that takes no upstream gradient gives the forward alone, and autograd does the rest."""
    upstream, parameters = case.roles.upstream, _parameters(function)
    others = case.scalars | required_of(function, case.shape)
    if not upstream or any(p.kind is p.VAR_KEYWORD or p.name in declared_names(upstream) for p in parameters):
        return function(**as_lists(inputs), **others)
    sources = {source: inputs[source].detach().requires_grad_() for source in case.roles.gradients.values()}
    passed = {name: tensor for name, tensor in (inputs | sources).items() if name not in upstream}
    forward = {name: layout for name, layout in case.outputs.items() if name not in case.roles.gradients}
    with torch.enable_grad():
        outputs = by_name(function(**as_lists(passed), **others), forward)
    if case.needs_backward:
        results = [outputs[name] for name in case.returned][: len(upstream)]
        found = torch.autograd.grad(
            results, list(sources.values()), [inputs[name] for name in upstream], materialize_grads=True
        )
        by_source = dict(zip(sources, found, strict=True))
        outputs |= {name: by_source[source] for name, source in case.roles.gradients.items()}
    return {name: tensor.detach() for name, tensor in outputs.items()}


def by_name(result: Any, layouts: Mapping[str, Layout], optional: Collection[str] = ()) -> Tensors:
    """A lone tensor or list needs no dictionary."""
    needed = [name for name in layouts if name not in optional]
    lone = declared_names(needed if len(declared_names(needed)) == 1 else layouts)[:1]
    tensors: Tensors = as_elements(result if isinstance(result, dict) else dict.fromkeys(lone, result))
    shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
    wanted = {
        name: layout.shape for name, layout in layouts.items() if name in tensors or name not in optional
    }
    if shapes != wanted:
        raise ValueError(f"problem.py gave {shapes}, and problem.toml declares {wanted}")
    return {name: tensors[name] for name in wanted}
