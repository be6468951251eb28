"""Lines of code to show a student whose file is a pasted tutorial."""

import ast
import inspect
import linecache
from collections.abc import Mapping
from types import FrameType, FunctionType

from warpgrade_sandbox.entries.finding import entries_in_words
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.driver import jit_function, parameter_names
from warpgrade_sandbox.modules import SUBMISSION_FILE
from warpgrade_sandbox.protocol.capture import CaptureJob


def missing_entry(names: Mapping[str, object], job: CaptureJob) -> Fault:
    contract, example = job.task.contract, job.task.cases[0]
    kernel, fix = next(iter(contract.kernels), ""), job.starter_entry
    if job.adapter and (wrapper := _wrapper_of(names, kernel, len(example.inputs))):
        fix = job.adapter.replace("{wrapper}", wrapper)
    elif len(contract.kernels) == 1:
        parameters = ", ".join(parameter_names(jit_function(names[kernel])))
        fix = f"# In the launch, pass what your kernel takes: {parameters}\n{fix}"
    message = f"The file has no top-level {entries_in_words(contract, example)}."
    return Fault("missing-entry", message, fix=fix.strip())


def _wrapper_of(names: Mapping[str, object], kernel: str, inputs: int) -> str | None:
    """The file's own function that takes the inputs and launches the kernel."""
    for name, value in names.items():
        if isinstance(value, FunctionType) and kernel in value.__code__.co_names:
            parameters = inspect.signature(value).parameters.values()
            if sum(parameter.default is parameter.empty for parameter in parameters) == inputs:
                return name
    return None


def launch_with_constants(
    frame: FrameType, instruction: int, missing: Mapping[int, tuple[str, object]]
) -> str | None:
    """The call that failed in this frame, with the constexpr arguments put in at their positions."""
    _, end_line, _, end_column = list(frame.f_code.co_positions())[instruction // 2]
    tree = ast.parse("".join(linecache.getlines(SUBMISSION_FILE)))
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and (call.end_lineno, call.end_col_offset) == (end_line, end_column):
            for position, (name, value) in sorted(missing.items()):
                call.args.insert(position, ast.Name(_variable_for(name, value, frame)))
            return ast.unparse(call)
    return None


def _variable_for(parameter: str, value: object, frame: FrameType) -> str:
    holders = [
        name
        for name, held in (frame.f_globals | dict(frame.f_locals)).items()
        if type(held) is type(value) and held == value
    ]
    alike = [
        name for name in holders if name.lower() in parameter.lower() or parameter.lower() in name.lower()
    ]
    return max(alike, key=len) if alike else holders[0] if len(holders) == 1 else repr(value)
