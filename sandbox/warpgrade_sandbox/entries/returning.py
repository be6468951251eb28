"""A function that is given the inputs and scalars, and returns its outputs. Others that return build on it."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import torch

from warpgrade_sandbox.entries.base import Entry, Invocation, Reading, accepts, bound, signature
from warpgrade_sandbox.entries.results import (
    Tensors,
    checked_tensor,
    gradients_of,
    in_order,
    returned_outputs,
)
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.protocol.lists import as_lists, declared_names
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.protocol.trace import MAX_READINGS
from warpgrade_sandbox.tracing.cutting import Cutter
from warpgrade_sandbox.tracing.flow import Moment
from warpgrade_sandbox.tracing.given import Given
from warpgrade_sandbox.tracing.recorder import Recorder
from warpgrade_sandbox.tracing.tracer import aside


def _passed(case: Case) -> list[str]:
    return [
        name for name in case.inputs if name not in case.roles.weights and name not in case.roles.upstream
    ]


def parameters_of(case: Case) -> list[str]:
    return declared_names([*_passed(case), *case.scalars])


def arguments_of(case: Case, tensors: Tensors) -> dict[str, Any]:
    return as_lists({name: tensors[name] for name in _passed(case)}) | case.scalars


def moment_of(tensor: torch.Tensor, recorder: Recorder) -> Moment:
    with aside():
        return Moment(recorder.buffers.view(tensor), len(recorder.steps))


class Returning(Entry):
    needs_a_result = True

    @staticmethod
    def wanted(name: str, case: Case) -> str:
        return f"function {signature(name, parameters_of(case))}"

    def prepare(self, case: Case, recorder: Recorder) -> Invocation:
        given = Given(case, {}, recorder)
        arguments = arguments_of(case, given.tensors)
        if accepts(self.target, *arguments):  # as its callers would
            forward: Callable[[], object] = functools.partial(self.target, *arguments.values())
        else:
            forward = bound(self.target, self.name.name, arguments)
        return self._invocation(forward, case, given, given.tensors, recorder)

    def _differentiable(self, case: Case) -> list[str]:
        """The same where only the forward is checked, so that it does the same work."""
        return list(case.roles.gradients.values())

    def _saved(self, result: object, case: Case, known: Tensors) -> Mapping[str, list[torch.Tensor]]:
        """For each output that is saved, what it may be."""
        return {}

    def _invocation(
        self, forward: Callable[[], object], case: Case, given: Given, inputs: Tensors, recorder: Recorder
    ) -> Invocation:
        candidates: dict[str, list[Moment]] = {}
        has_ended = False

        def call() -> None:
            nonlocal has_ended
            differentiable = self._differentiable(case)
            for name in differentiable:
                inputs[name].requires_grad_()
            with torch.set_grad_enabled(bool(differentiable)):
                result = forward()
            outputs = returned_outputs(result, case.returned, self.name.call)
            changed = {name: inputs[name] for name in case.outputs if name in inputs}
            found = {name: [tensor] for name, tensor in (outputs | changed).items()}
            for name, tensors in {**found, **self._saved(result, case, inputs | outputs)}.items():
                candidates[name] = [moment_of(tensor, recorder) for tensor in tensors]
            if case.needs_backward:
                results = list(outputs.values()) or in_order(result)
                for name, gradient in self._backward(results, case, inputs).items():
                    candidates[name] = [moment_of(gradient, recorder)]
            has_ended = True

        def readings(cutter: Cutter) -> list[Reading]:
            if not has_ended:
                return []
            choices = itertools.islice(
                itertools.product(*map(candidates.__getitem__, case.checked)), MAX_READINGS
            )
            start = given.at_the_start(case.inputs)
            return [Reading(start, dict(zip(case.checked, chosen, strict=True))) for chosen in choices]

        return Invocation(call, readings)

    def _backward(self, results: list[Any], case: Case, inputs: Tensors) -> Tensors:
        self.doing = f"the backward of {self.name.name}"
        upstream = {name: inputs[name] for name in case.roles.upstream}
        sources = {name: inputs[source] for name, source in case.roles.gradients.items()}
        found = gradients_of(results, upstream, case.inputs, sources, self.name.call)
        for name, source in case.roles.gradients.items():
            if found[name] is None and name in case.checked:
                raise Fault("wrong-result", f"The backward gives no gradient for `{source}`.")
        return {
            name: checked_tensor(found[name], layout, f"The gradient `{name}`")
            for name, layout in case.checked.items()
            if name in found
        }
