"""The small library that stands in for libdevice."""

import re

import pytest
import torch

from support.kernels import kernel_source, record
from warpgrade_sandbox.kernels import common_library
from warpgrade_sandbox.kernels.compiler import compile_to_ptx

pytestmark = pytest.mark.internals


def instructions(code):
    ptx = compile_to_ptx(code.ir, code.options, code.card).stages["ptx"].partition(".section")[0]
    return [line for line in re.sub(r"//.*|\.file.*", "", ptx).split("\n") if line.strip()]


@pytest.mark.parametrize("flushes", [True, False])
@pytest.mark.parametrize(
    ("formula", "library"),
    [
        ("tl.exp2(x) + tl.log(x) + tl.log2(x) + tl.rsqrt(x) + tl.sqrt(x) + tl.erf(x) + tl.floor(x)", ".ll"),
        ("libdevice.tanh(x) + libdevice.log1p(x) + libdevice.exp(x) + tl.ceil(x) + tl.abs(x)", ".ll"),
        ("tl.log(x) + libdevice.lgamma(x)", ".bc"),
    ],
)
def test_the_ptx_is_that_which_all_of_libdevice_gives(formula, library, flushes, monkeypatch):
    source = kernel_source("at", f"x = tl.load(at)\ntl.store(at, {formula})")
    code = record(source, (1,), torch.zeros(1), enable_reflect_ftz=flushes).code
    link, linked = common_library._link, []
    monkeypatch.setattr(
        common_library, "_link", lambda module, paths: linked.extend(paths) or link(module, paths)
    )
    ours = instructions(code)
    assert linked[-1].endswith(library)
    monkeypatch.setattr(common_library.llvm, "link_extern_libs", link)
    assert ours == instructions(code)
