"""Runs a trace's torch step on an arena's views. The step is hostile; torch checks its arguments and indices."""

from collections.abc import Callable
from typing import Any

import torch

from warpgrade_sandbox.faults import Fault, malformed
from warpgrade_sandbox.protocol.torch_operations import CLASS_OF
from warpgrade_sandbox.protocol.trace import Pointer, TorchStep, TypeName, View
from warpgrade_sandbox.tracing import forms

# By operation: its arguments, and what it does to its one result.
_PRIMITIVES: dict[str, tuple[tuple[str, ...], Callable[..., object]]] = {
    "fill": (("value",), torch.Tensor.fill_),
    "copy": (("source",), torch.Tensor.copy_),
    "normal": (("mean", "std"), torch.Tensor.normal_),
    "uniform": (("low", "high"), torch.Tensor.uniform_),
}


def is_runnable(step: TorchStep) -> bool:
    if step.operation in _PRIMITIVES:
        names, has_source = _PRIMITIVES[step.operation][0], step.operation == "copy"
        is_well_formed = len(step.results) == 1 and len(step.sources) == has_source
        return is_well_formed and tuple(name for name, _ in step.arguments) == names
    return forms.plain_operator(step.operation, step.overload) is not None


class TorchCall:
    def __init__(
        self, step: TorchStep, tensor_of: Callable[[View], torch.Tensor], address_of: Callable[[Pointer], int]
    ) -> None:
        def bound(value: Any) -> Any:
            match value:
                case View():
                    return tensor_of(value)
                case Pointer():
                    return address_of(value)
                case TypeName():
                    return getattr(torch, value.dtype)
                case tuple():
                    return list(map(bound, value))
            return value

        self._step, self.results = step, list(map(tensor_of, step.results))
        self._arguments = {name: bound(value) for name, value in step.arguments}
        self._run = self._primitive if step.operation in _PRIMITIVES else self._first_run

    def __call__(self) -> None:
        try:
            self._run()
        except (Fault, torch.cuda.OutOfMemoryError):
            raise
        except Exception:
            message = f"torch's `{self._step.name}` failed when it was repeated on the grader's inputs."
            raise Fault("exception", message, self._step.line) from None

    def _primitive(self) -> None:
        _PRIMITIVES[self._step.operation][1](self.results[0], *self._arguments.values())

    def _first_run(self) -> None:
        """With `out=`, torch would resize a result of another shape. So that waits until they are seen to agree."""
        step, arguments = self._step, self._arguments
        operator = forms.plain_operator(step.operation, step.overload)
        assert operator
        if arguments.keys() & forms.ABOUT_PLACEMENT:
            raise malformed("a torch step chooses its own device")
        takes_a_device = any(one.name == "device" for one in operator._schema.arguments)
        made = operator(**arguments, **({"device": self.results[0].device} if takes_a_device else {}))
        made = made if isinstance(made, tuple) else (made,)
        if [tensor.shape for tensor in made] != [result.shape for result in self.results]:
            raise malformed("a torch step gives other results than it says")
        for result, tensor in zip(self.results, made, strict=True):
            result.copy_(tensor)
        written = {view.buffer for view in step.results}
        shared = [view for view in step.sources if view.buffer in written]
        is_safe = not shared or (CLASS_OF[step.operation] == "pointwise" and set(shared) == set(step.results))
        is_same_type = all(
            ours.dtype == theirs.dtype for ours, theirs in zip(self.results, made, strict=True)
        )
        if is_safe and is_same_type and (writing := forms.writing_operator(operator)):
            outs = dict(zip(writing[1], self.results, strict=True))
            self._run = lambda: self._directly(writing[0], outs)

    def _directly(self, operator: Any, outs: dict[str, torch.Tensor]) -> None:
        """As the student's code did, with no copy to be timed. Some operators want a contiguous result."""
        try:
            operator(**self._arguments, **outs)
        except RuntimeError:
            self._first_run()
