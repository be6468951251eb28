"""Runs a task at any sizes with no values, for its shapes and its cost."""

import ast
import contextlib
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from warpgrade_sandbox.entries.module import tensors_held_by
from warpgrade_sandbox.kernelbench.source import Sizes, TaskSource, UnsuitedError
from warpgrade_sandbox.protocol.torch_operations import CLASS_OF
from warpgrade_sandbox.tracing import forms
from warpgrade_sandbox.tracing.interception import Interception, Operator, tensors_in


@dataclass
class Probe:
    sizes: Sizes
    init: str
    arguments: list[Any]
    parameters: list[str]  # the names of `forward`'s
    outputs: list[torch.Tensor]
    held: dict[str, torch.Tensor]  # by the module, in the order of their making
    largest: int  # the elements of the largest tensor
    products: int  # multiplications in matrix products and convolutions
    nbytes: int  # of every tensor, those between its steps too


class _OnNoDevice(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = {name: value for name, value in (kwargs or {}).items() if name != "device"}
        return args[0] if func is torch.Tensor.cuda else func(*args, **kwargs)


@contextlib.contextmanager
def placed_on(device: str) -> Iterator[None]:
    with torch.device(device), _OnNoDevice(), torch.no_grad():
        yield


def outline(source: TaskSource, sizes: Sizes) -> tuple[str, list[object]]:
    """What the model is built from, and the inputs' shapes. They need not suit each other."""
    with placed_on("meta"):
        task = source.at(sizes)
        return repr(task.get_init_inputs()), [getattr(one, "shape", None) for one in task.get_inputs()]


def probe(source: TaskSource, sizes: Sizes) -> Probe:
    made: list[torch.Tensor] = []
    products = 0

    def perform(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        nonlocal products
        result, form = operator(*args, **kwargs), forms.form_of(operator)
        if form.kind != "view" and not forms.changed_by(operator, args, kwargs):
            made.extend(tensors_in([result]))
            products += _products(form.operation, args, result)
        return result

    with placed_on("meta"):
        task = source.at(sizes)
        init, arguments = list(task.get_init_inputs()), list(task.get_inputs())
        with Interception(perform):
            model = task.model(*init)
            order = {tensor.untyped_storage(): place for place, tensor in enumerate(made)}
            made.clear()
            result = model(*arguments)
    held = sorted(tensors_held_by(model).items(), key=lambda item: order.get(item[1].untyped_storage(), -1))
    outputs = list(result) if isinstance(result, tuple | list) else [result]
    if not outputs or not all(isinstance(one, torch.Tensor) for one in outputs):
        raise UnsuitedError("Its forward returns neither a tensor nor a tuple of tensors.")
    every = [*tensors_in(arguments), *(tensor for _, tensor in held), *made]
    return Probe(
        sizes=sizes,
        init=_as_arguments(init),
        arguments=arguments,
        parameters=list(inspect.signature(model.forward).parameters),
        outputs=outputs,
        held=dict(held),
        largest=max((tensor.numel() for tensor in every), default=0),
        products=products,
        nbytes=sum(tensor.nbytes for tensor in every),
    )


def _products(operation: str, args: tuple[Any, ...], result: Any) -> int:
    if operation == "convolution":
        source, weight, *_, is_transposed, _, _ = args
        return int((source if is_transposed else result).numel() * weight.numel() // len(weight))
    return int(result.numel() * args[-2].shape[-1]) if CLASS_OF.get(operation) == "matmul" else 0


def _as_arguments(values: list[Any]) -> str:
    text = ", ".join(map(repr, values))
    try:
        ast.literal_eval(f"[{text}]")
    except (ValueError, SyntaxError):
        raise UnsuitedError("get_init_inputs() gives more than numbers, text and tuples of them.") from None
    return text
