"""Small problems, written out in a test, and kernels for them."""

import textwrap

from warpgrade.problems.folder import Problem

_COMMON = """
format = 1
title = "Mine"
tolerance = { rtol = 1e-4, atol = 1e-5 }
draws.plain.description = "normal values"
"""
KERNELS = """
import torch
import triton
import triton.language as tl


@triton.jit
def multiply_kernel(a_ptr, b_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + i, tl.load(a_ptr + i, i < n) * tl.load(b_ptr + i, i < n), i < n)


def multiply(a, b, out=None):
    out = torch.empty(a.shape, dtype=a.dtype, device=a.device) if out is None else out
    multiply_kernel[(triton.cdiv(a.numel(), 64),)](a, b, out, a.numel(), 64)
    return out

"""


def files_of(toml, code, **others):
    groups = "" if "groups." in toml else "groups.all = {}\n"
    return {
        "problem.toml": _COMMON + groups + textwrap.dedent(toml),
        "problem.py": "import torch\n\n" + textwrap.dedent(code),
        "statement.md": "Write multiply_kernel.",
        "starter.py": "",
        **{f"{name}.py": text for name, text in others.items()},
    }


def problem_of(toml, code, **others):
    return Problem.from_files("mine", files_of(toml, code, **others))


def source(text, *changes):
    text = KERNELS + textwrap.dedent(text)
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text, old
        text = text.replace(old, new, 1)
    return text


def passed_cases(report):
    return [case.name for case in report.cases if case.passed]
