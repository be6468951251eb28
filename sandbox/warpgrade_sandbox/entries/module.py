"""An `nn.Module`. Its own weights are the trace's inputs, so replay puts the grader's values there."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from warpgrade_sandbox.entries.base import Invocation, Reading, accepts, bad_signature, signature
from warpgrade_sandbox.entries.results import Tensors
from warpgrade_sandbox.entries.returning import Returning, arguments_of, moment_of, parameters_of
from warpgrade_sandbox.faults import remark
from warpgrade_sandbox.protocol.base import Remark
from warpgrade_sandbox.protocol.task import Case, Layout
from warpgrade_sandbox.protocol.trace import TorchStep
from warpgrade_sandbox.tracing import layouts
from warpgrade_sandbox.tracing.cutting import Cutter
from warpgrade_sandbox.tracing.flow import Moment
from warpgrade_sandbox.tracing.given import Given
from warpgrade_sandbox.tracing.recorder import Recorder

# Ways to tell that the path of one of the module's tensors is that of a weight, the surest first.
_LIKENESSES: list[Callable[[str, str], bool]] = [
    lambda ours, theirs: ours == theirs,
    lambda ours, theirs: ours.rpartition(".")[2] in theirs.rpartition(".")[2],
    lambda ours, theirs: True,
]


class Module(Returning):
    @staticmethod
    def wanted(name: str, case: Case) -> str:
        return f"torch.nn.Module `{name}`, with {signature('forward', ['self', *parameters_of(case)])}"

    @staticmethod
    def fits(target: object) -> bool:
        return isinstance(target, type) and issubclass(target, torch.nn.Module)

    def prepare(self, case: Case, recorder: Recorder) -> Invocation:
        module = self._build(case)
        weights, built_at = _weights_of(module, case, recorder), len(recorder.steps)
        held = {name: _as_weight(tensor, case.inputs[name], recorder) for name, tensor in weights.items()}
        given = Given(case, {}, recorder)
        arguments = arguments_of(case, given.tensors).values()
        if not accepts(module.forward, *arguments):
            raise bad_signature(module.forward, signature("forward", parameters_of(case)))
        plain = self._invocation(lambda: module(*arguments), case, given, given.tensors | weights, recorder)

        def readings(cutter: Cutter) -> list[Reading]:
            # From its last write in __init__ on, so that what is worked out of it there is replayed.
            settled = {name: cutter.flow.settled(moment) for name, moment in held.items()}
            found = [one._replace(inputs={**one.inputs, **settled}) for one in plain.readings(cutter)]
            return [
                one._replace(caveats=list(_caveats(one, case, weights, cutter, built_at))) for one in found
            ]

        return Invocation(plain.call, readings)

    def _build(self, case: Case) -> torch.nn.Module:
        known: dict[str, Any] = {
            "__builtins__": {},
            "torch": torch,
            "_arguments": _arguments,
            **case.shape,
            **case.scalars,
        }
        args, kwargs = eval(f"_arguments({case.init})", known)
        if not accepts(self.target, *args, **kwargs):
            raise bad_signature(self.target.__init__, f"`{self.name.name}({case.init})`")
        try:
            with torch.device("cuda"):
                module: torch.nn.Module = self.target(*args, **kwargs)
        except (TypeError, RuntimeError):  # at home it is built on the CPU, and may count on that
            module = self.target(*args, **kwargs)
        types = {case.inputs[name].dtype for name in case.roles.weights}
        floats = [getattr(torch, dtype) for dtype in types if layouts.is_float(dtype)]
        return module.to("cuda", *(floats if len(floats) == 1 else ()))


def _arguments(*args: Any, **kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return args, kwargs


def tensors_held_by(module: torch.nn.Module) -> Tensors:
    plain = (
        (f"{path}.{name}".lstrip("."), value)
        for path, inner in module.named_modules()
        for name, value in vars(inner).items()
        if type(value) is torch.Tensor
    )
    return dict([*module.named_parameters(), *module.named_buffers(), *plain])


def _sizes(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _in_order(tensors: Tensors, recorder: Recorder) -> Tensors:
    """Of their making; but the constants last, which are seldom weights and often have their shapes."""
    origins: dict[int, tuple[bool, int]] = {}  # by buffer: whether it is a constant, and where it was made

    def origin_of(buffer: int) -> tuple[bool, int]:
        return origins.get(buffer, (False, buffer))

    for step in (step for step in recorder.steps if isinstance(step, TorchStep)):
        for view in step.results:
            is_copy = step.operation == "copy" and step.sources
            origins[view.buffer] = (
                origin_of(step.sources[0].buffer) if is_copy else (step.operation == "fill", view.buffer)
            )
    buffers = {path: moment_of(tensor, recorder).view.buffer for path, tensor in tensors.items()}
    return {
        path: tensors[path]
        for path in sorted(tensors, key=lambda path: (origin_of(buffers[path]), buffers[path]))
    }


def _weights_of(module: torch.nn.Module, case: Case, recorder: Recorder) -> Tensors:
    """By path where the student kept it, and else by shape."""
    free, found = _in_order(tensors_held_by(module), recorder), Tensors()
    for is_alike in _LIKENESSES:
        for name, path in case.roles.weights.items():
            wanted = case.inputs[name]
            for theirs, tensor in free.items() if name not in found else ():
                is_fit = _sizes(tensor.shape) == _sizes(wanted.shape) and tensor.dtype == getattr(
                    torch, wanted.dtype
                )
                if is_fit and is_alike(path, theirs):
                    found[name] = tensor
                    free = {other: one for other, one in free.items() if one is not tensor}
                    break
    return found


def _as_weight(tensor: torch.Tensor, wanted: Layout, recorder: Recorder) -> Moment:
    view, at = moment_of(tensor, recorder)
    return Moment(layouts.fit(view, wanted.shape) or view, at)


def _caveats(
    reading: Reading, case: Case, weights: Tensors, cutter: Cutter, built_at: int
) -> Iterator[Remark]:
    for name, path in case.roles.weights.items():
        if name not in weights:
            message = (
                f"The module has no tensor for the weight `{path}`, of the shape {case.inputs[name].shape}."
            )
            yield remark("weight-not-found", message)
            break
    for index in cutter.flow.needed(reading.outputs.values(), reading.inputs.values()):
        step = cutter.flow.steps[index]
        if index < built_at and isinstance(step, TorchStep) and step.operation in ("normal", "uniform"):
            message = "The result depends on random values that __init__ draws, and that are none of the grader's weights."
            yield remark("weight-not-found", message, step.line)
            break
