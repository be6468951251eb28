"""What each of torch's operators means for a trace, and the one plain form in which a step names it."""

import functools
from dataclasses import dataclass
from typing import Any, Literal

import torch

from warpgrade_sandbox.protocol.torch_operations import CLASS_OF
from warpgrade_sandbox.tracing.interception import Operator

_ALLOCATIONS = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_ESCAPES = {"_local_scalar_dense", "is_nonzero", "allclose", "equal"}
# They say where a result lies, which a step's views do already.
ABOUT_PLACEMENT = {"device", "layout", "pin_memory", "memory_format", "non_blocking"}

# Replay has one way each to fill, to copy and to draw at random. By operator: that way's name, and for each
# of its arguments the operator's argument that gives it, or a number.
_Primitive = tuple[str, dict[str, str | float]]
_PRIMITIVES: dict[str, _Primitive] = {
    name: (operation, arguments)
    for names, operation, arguments in list[tuple[str, str, dict[str, str | float]]](
        [
            ("zeros zeros_like new_zeros zero_ _efficientzerotensor", "fill", {"value": 0}),
            ("ones ones_like new_ones", "fill", {"value": 1}),
            ("full full_like new_full", "fill", {"value": "fill_value"}),
            ("scalar_tensor", "fill", {"value": "s"}),
            ("fill_.Scalar fill.Scalar", "fill", {"value": "value"}),
            ("fill_.Tensor fill.Tensor", "copy", {"source": "value"}),
            ("clone _to_copy lift_fresh_copy _pin_memory", "copy", {"source": "self"}),
            ("copy_ copy", "copy", {"source": "src"}),
            ("randn randn_like", "normal", {"mean": 0.0, "std": 1.0}),
            ("normal_ normal.float_float", "normal", {"mean": "mean", "std": "std"}),
            ("rand rand_like", "uniform", {"low": 0.0, "high": 1.0}),
            ("uniform_", "uniform", {"low": "from", "high": "to"}),
        ]
    )
    for name in names.split()
}
PRIMITIVES = frozenset(operation for operation, _ in _PRIMITIVES.values())

# These differ between devices, and some trust their arguments. A step names the public operator
# instead, which gives only their first result. By operator: that one, and the arguments that it calls otherwise.
_ATTENTION = "scaled_dot_product_attention"
_PUBLIC_FORMS: dict[str, tuple[str, dict[str, str]]] = {
    "log_sigmoid_forward": ("log_sigmoid", {}),
    "native_batch_norm": ("batch_norm", {}),
    "cudnn_batch_norm": ("batch_norm", {"exponential_average_factor": "momentum", "epsilon": "eps"}),
    "_scaled_dot_product_flash_attention_for_cpu": (_ATTENTION, {}),
    "_scaled_dot_product_flash_attention": (_ATTENTION, {}),
    "_scaled_dot_product_efficient_attention": (_ATTENTION, {"attn_bias": "attn_mask"}),
    "_scaled_dot_product_cudnn_attention": (_ATTENTION, {"attn_bias": "attn_mask"}),
}


@dataclass(frozen=True)
class Form:
    kind: Literal["view", "allocation", "escape", "step"]
    operation: str
    overload: str | None = None  # None if replay cannot run it
    primitive: dict[str, str | float] | None = None
    renamed: dict[str, str] | None = None  # if it is the public form of another operator


def _signature(operator: Operator) -> list[tuple[str, str]]:
    return [(one.name, str(one.type)) for one in operator._schema.arguments if not one.is_out]


def _overloads(operation: str) -> list[Operator]:
    packet = getattr(torch.ops.aten, operation)
    return [getattr(packet, name) for name in packet.overloads()]


def _is_plain(operator: Operator) -> bool:
    """It changes none of its arguments, and returns new tensors."""
    returns = operator._schema.returns
    gives_tensors = bool(returns) and all(str(one.type) == "Tensor" and not one.alias_info for one in returns)
    return gives_tensors and not operator._schema.is_mutable


@functools.lru_cache(maxsize=1024)
def plain_operator(operation: str, overload: str) -> Operator | None:
    """The only operators that replay calls at a trace's word."""
    if operation not in CLASS_OF or operation in PRIMITIVES:
        return None
    return next(
        (one for one in _overloads(operation) if one._overloadname == overload and _is_plain(one)), None
    )


@functools.cache
def writing_operator(plain: Operator) -> tuple[Operator, list[str]] | None:
    """The same with `out=`, and the names of those arguments."""
    for operator in _overloads(plain.overloadpacket.__name__):
        outs = [one.name for one in operator._schema.arguments if one.is_out]
        if len(outs) == len(plain._schema.returns) and _signature(operator) == _signature(plain):
            return operator, outs
    return None


@functools.cache
def form_of(operator: Operator) -> Form:
    name = operator.overloadpacket.__name__
    if (
        operator.is_view
        or torch.Tag.inplace_view in operator.tags
        or name in ("_unsafe_view", "record_stream")
    ):
        return Form("view", name)
    if name in _ALLOCATIONS or name in _ESCAPES:
        return Form("allocation" if name in _ALLOCATIONS else "escape", name)
    if primitive := _PRIMITIVES.get(f"{name}.{operator._overloadname}") or _PRIMITIVES.get(name):
        return Form("step", primitive[0], "default", primitive[1])
    if name in _PUBLIC_FORMS and not operator._schema.is_mutable:
        return Form("step", _PUBLIC_FORMS[name][0], "default", renamed=_PUBLIC_FORMS[name][1])
    if name.startswith("__i"):
        name = name.replace("__i", "__")
    elif not name.startswith("__"):
        name = name.removesuffix("_")
    twins = _overloads(name) if name in CLASS_OF and name not in PRIMITIVES else []
    twin = next((one for one in twins if _is_plain(one) and _signature(one) == _signature(operator)), None)
    return Form("step", name, twin and twin._overloadname)


def arguments_of(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Those of its form, by name."""
    schema = operator._schema.arguments
    given = dict(zip((one.name for one in schema), args, strict=False)) | kwargs
    if (form := form_of(operator)).renamed is not None:
        return _public_arguments(form.operation, {form.renamed.get(n, n): one for n, one in given.items()})
    if primitive := form.primitive:
        given = {one.name: one.default_value for one in schema} | given
        return {
            name: given[source] if isinstance(source, str) else source for name, source in primitive.items()
        }
    left_out = ABOUT_PLACEMENT | {one.name for one in schema if one.is_out}
    return {
        name: None if name == "generator" else value for name, value in given.items() if name not in left_out
    }


def _public_arguments(operation: str, given: dict[str, Any]) -> dict[str, Any]:
    given = given | {"cudnn_enabled": True}
    if operation == _ATTENTION:
        given["enable_gqa"] = given["query"].shape[1] != given["key"].shape[1]
    schema = getattr(torch.ops.aten, operation).default._schema
    return {one.name: given[one.name] for one in schema.arguments if one.name in given}


def changed_by(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """The arguments that it writes."""
    return [
        args[place] if place < len(args) else kwargs.get(one.name)
        for place, one in enumerate(operator._schema.arguments)
        if one.alias_info and one.alias_info.is_write
    ]
