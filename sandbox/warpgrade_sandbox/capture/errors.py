"""Says what an exception means, in terms of the student's own file."""

import contextlib
import linecache
import re
import traceback
from types import FrameType

import torch

from warpgrade_sandbox.capture.fixes import launch_with_constants
from warpgrade_sandbox.devices.placement import lacking
from warpgrade_sandbox.faults import Fault, printable, remark
from warpgrade_sandbox.kernels.compiled import ConstantsMissing
from warpgrade_sandbox.kernels.compiler import is_options_error
from warpgrade_sandbox.modules import SUBMISSION_FILE
from warpgrade_sandbox.protocol.base import Remark

_MAX_CALL_CHARS = 80
_SERVER_PATH = re.compile(r" ?\(/[^)]*\)|/\S*-packages/")
# How torch's CPU build, its CUDA build with no GPU, and the sandbox each say that a part of CUDA is not there.
_NO_CUDA = re.compile(
    r"not compiled with CUDA|not linked with support for cuda|compiled without CUDA"
    r"|no NVIDIA driver|No CUDA GPUs|CUDA driver version is insufficient|no CUDA-capable device|libcuda\.so"
    r"|without ATen_cuda library|Cannot access accelerator device|Backend doesn't support (events|elapsedTime)"
    r"|instantiate dummy base class|(attribute|import name) '_(cuda|nccl|graph_pool)\w*'( from 'torch._C'|$)"
    r"|NVTX functions not installed|pynvml|NVML Shared Library|nvidia-ml-py"
    r"|(directory:|Permission denied:|Command) \W*(nvidia-smi|nvcc)"
    r"|Could not find `libcu|execute cupti|__cuda_array_interface__|CUDA_HOME|Ninja is required",
    re.IGNORECASE,
)


def describe_syntax_error(error: Exception) -> Remark:
    if isinstance(error, SyntaxError):
        return remark("syntax-error", f"Python cannot read the file: {error.msg}.", error.lineno)
    return remark("syntax-error", "Python cannot read the file: it is nested too deeply.")


def describe_exception(error: BaseException, where: str) -> Remark:
    frames = list(traceback.walk_tb(error.__traceback__))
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
    if frames and _is_the_graders_lack(error, text, frames[-1][0]):
        return remark("unsupported-call", str(lacking(_last_call(error))), line)
    if is_options_error(error):
        return remark("kernel-compile-error", f"Triton refused the launch's options: {text}", line)
    name = type(error).__name__
    if isinstance(error, AssertionError) and frames and frames[-1][0].f_code.co_filename != SUBMISSION_FILE:
        name += " from a library"
    return remark("exception", f"{name} {where}" + (f": {text}" if text else "."), line)


def _is_the_graders_lack(error: BaseException, text: str, innermost: FrameType) -> bool:
    if isinstance(error, AttributeError) and type(error.obj).__module__.startswith("warpgrade_sandbox."):
        return innermost.f_code.co_filename == SUBMISSION_FILE  # it asked one of our stand-ins
    is_its_own = isinstance(error, AssertionError) and innermost.f_code.co_filename == SUBMISSION_FILE
    return bool(_NO_CUDA.search(text)) and not is_its_own


def _last_call(error: BaseException) -> str:
    """The text of what the file was doing."""
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == SUBMISSION_FILE]
    if not own or not own[-1].lineno:
        return "a part of CUDA"
    line = linecache.getline(SUBMISSION_FILE, own[-1].lineno).encode()
    end = own[-1].end_colno if own[-1].end_lineno == own[-1].lineno else None
    return printable(line[own[-1].colno : end].decode(errors="replace").strip(), _MAX_CALL_CHARS)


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
