"""A trace, checked against its case and the problem's rules: the steps that replay will run."""

import functools
import math
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import NamedTuple

from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.protocol.torch_operations import (
    CLASS_OF,
    CLASSES,
    OperationClass,
    is_allowed,
    plain_name,
)
from warpgrade_sandbox.protocol.trace import Buffer, Launch, Step, TorchStep, Trace, View
from warpgrade_sandbox.replay.kernels import Kernels
from warpgrade_sandbox.replay.torch_steps import is_runnable
from warpgrade_sandbox.tracing.flow import Flow, Moment


class Backward(NamedTuple):
    """The torch steps on which only these outputs depend have an allowance of their own."""

    gradients: Collection[str]
    allowed: Collection[str]


class Plan:
    def __init__(
        self,
        trace: Trace,
        kernels: Kernels,
        allowed: Collection[str] = CLASSES,
        with_trials: bool = False,
        backward: Backward | None = None,
    ) -> None:
        self.trace, self.kernels, self.allowed = trace, kernels, allowed
        self._backward = backward
        self.inputs, self.outputs = trace.inputs, trace.outputs
        for launch in trace.launches:
            kernels.check_types(launch)
        self._flow = flow = Flow(
            trace.steps, trace.buffers, lambda launch: kernels[launch].program.flow.effects
        )
        end = [Moment(view, len(trace.steps)) for view in trace.outputs.values()]
        self.indices = flow.needed(end, with_trials=with_trials)
        self.steps = [trace.steps[index] for index in self.indices]
        self.launches = [step for step in self.steps if isinstance(step, Launch)]
        self.reached = flow.reached(self.indices, trace.inputs.values())  # by something of the inputs
        # Torch steps, by index. The refused are not run, and leave poison. The excused would be refused
        # if anything of the inputs flowed into them.
        self.refused: dict[int, TorchStep] = {}
        self.excused: set[int] = set()
        for index, step in zip(self.indices, self.steps, strict=True):
            if isinstance(step, TorchStep):
                self._judge(index, step)

    def _judge(self, index: int, step: TorchStep) -> None:
        is_restoring = step.is_trial and step.operation == "copy"  # the autotuner's `restore_value`
        if not is_runnable(step):
            self.refused[index] = step
        elif step.sources and not (
            is_restoring or is_allowed(step.operation, self._class(index), self._allowed_at(index))
        ):
            if index in self.reached:
                self.refused[index] = step
            else:
                self.excused.add(index)

    def _allowed_at(self, index: int) -> Collection[str]:
        return self._backward.allowed if self._backward and index not in self._forward else self.allowed

    @functools.cached_property
    def _forward(self) -> set[int]:
        assert self._backward
        views = (view for name, view in self.outputs.items() if name not in self._backward.gradients)
        return set(self._flow.needed(Moment(view, len(self.trace.steps)) for view in views))

    def _class(self, index: int) -> OperationClass:
        step = self.trace.steps[index]
        assert isinstance(step, TorchStep)
        kind, arguments = CLASS_OF[step.operation], dict(step.arguments)
        if kind == "move" and (arguments.get("accumulate") or arguments.get("reduce")):
            return "reduce"
        # To pick by the input's values is to compute with them.
        is_steered = kind == "move" and any(Moment(view, index) in self._steered for view in _indices(step))
        return "pointwise" if is_steered or kind == "fill" else kind

    @functools.cached_property
    def _steered(self) -> set[Moment]:
        moments = (
            Moment(view, index)
            for index, step in enumerate(self.trace.steps)
            if isinstance(step, TorchStep)
            for view in _indices(step)
        )
        return self._flow.holding(moments, self.inputs.values(), 0)

    def refusal(self) -> Fault | None:
        for index, step in self.refused.items():
            if index in self.reached and not {*self._allowed_at(index), "fill"}.issuperset(CLASSES):
                name = step.called or plain_name(step.operation)
                doing = (
                    "makes a copy in torch" if step.operation == "copy" and step.called else "runs in torch"
                )
                message = f"`{name}` {doing}, and this problem wants that done in a kernel."
                return Fault("torch-step", f"{message} {_in_words(self._allowed_at(index))}", step.line)
        for step in self.refused.values():
            return Fault("unsupported-call", f"The grader cannot repeat torch's `{step.name}`.", step.line)
        return None

    @property
    def torch_steps(self) -> list[TorchStep]:
        """Those that are run."""
        indexed = zip(self.indices, self.steps, strict=True)
        return [step for index, step in indexed if isinstance(step, TorchStep) and index not in self.refused]

    @property
    def config(self) -> str | None:
        configs = dict.fromkeys(one.config for one in self.launches if one.config and not one.is_trial)
        return "` and `".join(list(configs)[:3]) or None

    @functools.cached_property
    def identity_on_the_executor(self) -> Hashable:
        """Warps and stages mean nothing there."""
        steps = (
            (self.kernels[step].identity_on_the_executor, step.grid, step.arguments, step.reachable)
            if isinstance(step, Launch)
            else step
            for step in self.steps
        )
        return (*steps, *self.inputs.items(), *self.outputs.items(), *self.buffers.items())

    @functools.cached_property
    def buffers(self) -> dict[int, Buffer]:
        numbers = {view.buffer for view in (*self.inputs.values(), *self.outputs.values())}
        numbers.update(number for step in self.steps for number in step.buffers)
        numbers.update(to.buffer for buffer in self.trace.buffers.values() for _, to in buffer.addresses)
        return {number: self.trace.buffers[number] for number in sorted(numbers)}

    @property
    def lanes(self) -> int:
        """A rough measure of the executor's work."""
        return sum(math.prod(one.grid) * self.kernels[one].program.widest_tensor for one in self.launches)

    def holders_of_input(self, name: str) -> set[int]:
        """Its buffer, and those that torch moves it to."""
        holders = {self.inputs[name].buffer}
        for step in self._moves:
            if any(view.buffer in holders for view in step.sources):
                holders.update(view.buffer for view in step.results)
        return holders

    @functools.cached_property
    def holders_of_outputs(self) -> set[int]:
        """Their buffers, and those that torch moves them from."""
        holders = {view.buffer for view in self.outputs.values()}
        for step in reversed(self._moves):
            if any(view.buffer in holders for view in step.results):
                holders.update(view.buffer for view in step.sources)
        return holders

    @functools.cached_property
    def _moves(self) -> list[TorchStep]:
        return [step for step in self.torch_steps if CLASS_OF[step.operation] == "move"]

    @functools.cached_property
    def only_written(self) -> set[int]:
        """The outputs' holders whose first contents no kernel reads."""
        launches = (index for index in self.indices if isinstance(self.trace.steps[index], Launch))
        return (
            self.holders_of_outputs
            - self._flow.read_as_found(launches)
            - {v.buffer for v in self.inputs.values()}
        )

    def changed(self, change: Callable[[Step], Step | None]) -> "Plan":
        steps = tuple(filter(None, map(change, self.steps)))
        return Plan(
            self.trace.model_copy(update={"steps": steps}), self.kernels, self.allowed, True, self._backward
        )

    def without_output_fills(self) -> "Plan | None":
        """In it, what no kernel writes stays poison. None if it would be no different."""

        def is_such_a_fill(step: Step) -> bool:
            is_fill = isinstance(step, TorchStep) and not step.sources
            return is_fill and self.only_written.issuperset(step.buffers)

        if not any(map(is_such_a_fill, self.steps)):
            return None
        return self.changed(lambda step: None if is_such_a_fill(step) else step)

    def with_trials(self) -> "Plan | None":
        """None if they can change nothing: they only write, and only where nothing was yet."""
        if not any(step.is_trial for step in self.trace.steps):
            return None
        plan = Plan(self.trace, self.kernels, self.allowed, True, self._backward)
        return plan if plan.first_spoiler() else None

    def first_spoiler(self) -> tuple[Launch, int] | None:
        """A trial launch, and a buffer in which it may leave something that matters."""
        is_set = {view.buffer for view in self.inputs.values()}
        is_set.update(number for number, buffer in self.buffers.items() if buffer.contents)
        for index, step in zip(self.indices, self.steps, strict=True):
            footprint = self._flow.footprints[index]
            written = [span.buffer for span in footprint.writes]
            if not step.is_trial:
                is_set.update(written)
            elif isinstance(step, Launch):
                read = {span.buffer for span in footprint.reads}
                for buffer in sorted(written, key=lambda buffer: buffer not in read):
                    if buffer in is_set or buffer in read:
                        return step, buffer
        return None


def _indices(step: TorchStep) -> Iterable[View]:
    for name, value in step.arguments:
        if name in ("index", "indices"):
            yield from (
                one for one in (value if isinstance(value, tuple) else [value]) if isinstance(one, View)
            )


def _in_words(allowed: Collection[str]) -> str:
    plural = {
        "move": "moves",
        "pointwise": "pointwise steps",
        "reduce": "reductions",
        "matmul": "matrix products",
    }
    names = (plural.get(name, name if name in CLASSES else f"`{name}`") for name in allowed if name != "fill")
    *others, last = "fills", *names
    return f"It leaves to torch only {', '.join(others)}{' and ' if others else ''}{last}."
