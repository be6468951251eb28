"""Says what an exception means, in terms of the student's own file."""

import contextlib
import re
import traceback

import torch

from warpgrade_sandbox.capture.fixes import launch_with_constants
from warpgrade_sandbox.faults import Fault, remark
from warpgrade_sandbox.kernels.compiled import ConstantsMissing
from warpgrade_sandbox.kernels.compiler import is_options_error
from warpgrade_sandbox.modules import SUBMISSION_FILE
from warpgrade_sandbox.protocol.base import Remark

_SERVER_PATH = re.compile(r" ?\(/[^)]*\)|/\S*-packages/")


def describe_syntax_error(error: Exception) -> Remark:
    if isinstance(error, SyntaxError):
        return remark("syntax-error", f"Python cannot read the file: {error.msg}.", error.lineno)
    return remark("syntax-error", "Python cannot read the file: it is nested too deeply.")


def describe_exception(error: BaseException, where: str) -> Remark:
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == SUBMISSION_FILE]
    line = lines[-1] if lines else None
    if isinstance(error, Fault):
        return remark(error.remark.code, error.remark.message, error.remark.line or line, _fix(error))
    try:
        text = _SERVER_PATH.sub("", " ".join(str(error)[:1000].split()))
    except Exception:
        text = ""
    if isinstance(error, SystemExit):
        return remark("exited-early", f"The file called exit({text}) {where}.", line)
    if isinstance(error, torch.cuda.OutOfMemoryError):
        return remark("gpu-memory-limit", f"The file asked for too much GPU memory {where}.", line)
    if isinstance(error, MemoryError) or "DefaultCPUAllocator" in text:
        return remark("memory-limit", f"The file asked for too much memory {where}.", line)
    if is_options_error(error):
        return remark("kernel-compile-error", f"Triton refused the launch's options: {text}", line)
    return remark("exception", f"{type(error).__name__} {where}" + (f": {text}" if text else "."), line)


def _fix(fault: Fault) -> str | None:
    if not isinstance(fault, ConstantsMissing):
        return fault.remark.fix
    step, fix = fault.__traceback__, None
    while step:
        if step.tb_frame.f_code.co_filename == SUBMISSION_FILE:
            with contextlib.suppress(Exception):  # it compares the file's own values
                fix = launch_with_constants(step.tb_frame, step.tb_lasti, fault.missing)
        step = step.tb_next
    return fix
