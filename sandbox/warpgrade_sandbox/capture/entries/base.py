"""Finds the names that the problem asks for in the student's file, and calls its entry function."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import NamedTuple

import numpy as np
import torch

from warpgrade_sandbox.capture.fixes import wrapper_of
from warpgrade_sandbox.faults import Fault, printable
from warpgrade_sandbox.kernels.driver import jit_function, parameter_names
from warpgrade_sandbox.protocol.capture import CaptureJob, Returned
from warpgrade_sandbox.protocol.task import Case
from warpgrade_sandbox.tracing.cutting import Cutter, Moments
from warpgrade_sandbox.tracing.recorder import Recorder


class Reading(NamedTuple):
    """Which views are the problem's tensors, and when."""

    inputs: Moments
    outputs: Moments
    corner_of: Mapping[str, tuple[int, ...]] = {}


class Invocation(NamedTuple):
    arguments: Mapping[str, object]
    readings: Callable[[Cutter], list[Reading]]  # once the call has ended; the likeliest first


class Entry(ABC):
    def __init__(self, module: ModuleType, job: CaptureJob) -> None:
        task = job.task
        self.kernel_name, self.kernel = task.kernel, _find_kernel(vars(module), task.kernel)
        example = task.cases[0]
        self._names = self.parameters(example)
        wanted = f"{task.entry}({', '.join(self._names)})"
        function = vars(module).get(task.entry)
        if not callable(function):
            if job.adapter and (wrapper := wrapper_of(vars(module), task.kernel, len(example.inputs))):
                fix = job.adapter.replace("{wrapper}", wrapper)
            else:
                parameters = ", ".join(parameter_names(self.kernel))
                fix = f"# In the launch, pass what your kernel takes: {parameters}\n{job.starter_entry}"
            raise Fault("missing-entry", f"The file has no top-level function `{wanted}`.", fix=fix.strip())
        self._function: Callable[..., object] = function
        # By name where the student kept the names, so that their order is free.
        self._by_name = _accepts(function, **dict.fromkeys(self._names))
        if not self._by_name and not _accepts(function, *self._names):
            line = getattr(getattr(function, "__code__", None), "co_firstlineno", None)
            raise Fault(
                "bad-signature", f"The grader calls `{wanted}`, and yours takes other arguments.", line
            )

    @staticmethod
    @abstractmethod
    def parameters(case: Case) -> list[str]: ...

    @abstractmethod
    def prepare(self, case: Case, recorder: Recorder) -> Invocation: ...

    def call(self, invocation: Invocation) -> object:
        values = invocation.arguments
        if self._by_name:
            return self._function(**{name: values[name] for name in self._names})
        return self._function(*(values[name] for name in self._names))


def _find_kernel(names: dict[str, object], wanted: str) -> object:
    if kernel := jit_function(names.get(wanted)):
        return kernel
    if wanted in names:
        raise Fault(
            "missing-kernel", f"`{wanted}` is not a Triton kernel: it needs the @triton.jit decorator."
        )
    others = [f"`{name}`" for name, value in names.items() if jit_function(value)]
    found = f"; found {', '.join(others[:5])}" if others else ""
    raise Fault("missing-kernel", f"The file has no top-level kernel named `{wanted}`{found}.")


def _accepts(function: Callable[..., object], *args: object, **kwargs: object) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except (TypeError, ValueError):
        return False
    return True


def describe_result(result: object) -> Returned:
    is_flag = isinstance(result, torch.Tensor) and result.dtype == torch.bool and result.numel() == 1
    if is_flag or isinstance(result, np.bool_):
        result = bool(result)
    return Returned(text=printable(" ".join(repr(result)[:1000].split()), 200), is_true=result is True)
