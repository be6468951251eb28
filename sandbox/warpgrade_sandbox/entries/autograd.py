"""A `torch.autograd.Function`, whose backward is given the grader's own upstream gradient."""

from collections.abc import Mapping

import torch

from warpgrade_sandbox.entries.base import Invocation, accepts, bad_signature, signature
from warpgrade_sandbox.entries.results import Tensors, has_layout, in_order
from warpgrade_sandbox.entries.returning import Returning, arguments_of, parameters_of
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.tracing.given import Given
from warpgrade_sandbox.tracing.layouts import is_float
from warpgrade_sandbox.tracing.recorder import Recorder


class Autograd(Returning):
    @staticmethod
    def wanted(name: str, case: Case) -> str:
        return f"torch.autograd.Function `{name}`, with {signature('forward', ['ctx', *parameters_of(case)])}"

    @staticmethod
    def fits(target: object) -> bool:
        return isinstance(target, type) and issubclass(target, torch.autograd.Function)

    def prepare(self, case: Case, recorder: Recorder) -> Invocation:
        given = Given(case, {}, recorder)
        arguments, forward = arguments_of(case, given.tensors).values(), self.target.forward
        context = [None] * (self.target.setup_context is torch.autograd.Function.setup_context)
        if not accepts(forward, *context, *arguments):
            raise bad_signature(forward, signature(f"{self.name.name}.apply", parameters_of(case)))
        return self._invocation(lambda: self.target.apply(*arguments), case, given, given.tensors, recorder)

    def _differentiable(self, case: Case) -> list[str]:
        """Without any, a forward would save nothing."""
        floats = [
            name for name, one in case.inputs.items() if is_float(one.dtype) and name not in case.outputs
        ]
        return super()._differentiable(case) or floats

    def _saved(self, result: object, case: Case, known: Tensors) -> Mapping[str, list[torch.Tensor]]:
        wanted = {name: case.outputs[name] for name in case.roles.saved if name in case.checked}
        if not wanted:
            return {}
        context = next(filter(None, (getattr(one, "grad_fn", None) for one in in_order(result))), None)
        others = {tensor.untyped_storage() for tensor in known.values()}
        saved = [one for one in getattr(context, "saved_tensors", ()) if type(one) is torch.Tensor]
        saved = [tensor for tensor in saved if tensor.untyped_storage() not in others]
        found = {name: [one for one in saved if has_layout(one, layout)] for name, layout in wanted.items()}
        for name, layout in wanted.items():
            if not found[name]:
                raise Fault(
                    "wrong-result",
                    f"The forward must keep `{name}`, a {layout.dtype} tensor of the shape {layout.shape}, "
                    "with ctx.save_for_backward.",
                )
        return found
