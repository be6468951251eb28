"""A file can catch a refusal by the name that Triton gives it."""

import pytest
import torch
import triton
from triton.compiler.errors import CompileTimeAssertionFailure

from support.kernels import kernel_source, record
from warpgrade_sandbox.faults import Unfit

pytestmark = pytest.mark.internals


def test_too_many_warps_are_out_of_resources():
    with pytest.raises(triton.OutOfResources, match="needs 2,048 threads") as caught:
        record(kernel_source("x", "tl.store(x, 1)"), (1,), torch.zeros(1), num_warps=64)
    assert (caught.value.name, caught.value.required, caught.value.limit) == ("threads", 2048, 1024)


@pytest.mark.parametrize(
    ("body", "is_assertion"), [("tl.arange(0, 3)", False), ("tl.static_assert(False)", True)]
)
def test_a_kernel_that_does_not_compile_raises_a_compilation_error(body, is_assertion):
    with pytest.raises(triton.CompilationError, match="could not compile") as caught:
        record(kernel_source("x", body), (1,), torch.zeros(1))
    assert caught.value.remark.line == 4
    assert isinstance(caught.value, CompileTimeAssertionFailure) == is_assertion
    assert isinstance(caught.value, Unfit) == is_assertion


@pytest.mark.parametrize(
    ("call", "said"),
    [
        ("tanh(tl.load(x))", "takes (fp32) or (fp64), and was given (fp16)."),
        (
            "ldexp(2.0, tl.load(x).to(tl.int16))",
            "takes (fp32, int32) or (fp64, int32), and was given (fp32, int16).",
        ),
    ],
)
def test_libdevice_given_other_types_names_those_that_it_takes(call, said):
    source = kernel_source("x", f"tl.store(x, tl.extra.cuda.libdevice.{call})")
    with pytest.raises(triton.CompilationError) as caught:
        record(source, (1,), torch.zeros(1, dtype=torch.float16))
    assert said in caught.value.remark.message
    assert caught.value.remark.line == 4
