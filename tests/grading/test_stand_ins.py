"""Files that reach their kernel through torch's own machinery, or ask tools that the sandbox lacks."""

import pytest

from support.submissions import codes, line_of, outcome, problem

pytestmark = pytest.mark.internals

ADD = problem("vector-add", cases=["short"], capture_seconds=120)  # importing Inductor alone takes seconds
KERNEL = """
import torch
import triton
import triton.language as tl

@triton.jit
def add_kernel(a, b, out, alpha, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(a + i, mask=i < n) + alpha * tl.load(b + i, mask=i < n), mask=i < n)

def add(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor, alpha: float) -> None:
    assert a.is_cuda
    torch.library.wrap_triton(add_kernel)[(triton.cdiv(len(a), 256),)](a, b, out, alpha, len(a), BLOCK=256)

def solve(a, b, out, alpha):
    torch.ops.course.add(a, b, out, alpha)
"""
SCHEMA = "(Tensor a, Tensor b, Tensor(a!) out, float alpha) -> ()"
OPERATORS = {
    "custom_op": 'op = torch.library.custom_op("course::add", add, mutates_args={"out"}, device_types="cuda")\n'
    'torch.library.opcheck(op, (*torch.ones(3, 8, device="cuda"), 2.0))',
    "triton_op": 'torch.library.triton_op("course::add", mutates_args={"out"})(add)',
    "Library": f'made = torch.library.Library("course", "DEF")\nmade.define("add{SCHEMA}")\n'
    'made.impl("add", add, "CUDA")',
    "define": f'torch.library.define("course::add", "{SCHEMA}")\ntorch.library.impl("course::add", "cuda", add)',
}


@pytest.mark.parametrize("way", OPERATORS)
def test_a_kernel_behind_an_operator_is_accepted_at_every_shape(grader, way):
    report = grader.grade(KERNEL + OPERATORS[way], ADD)
    assert outcome(report) == ("accepted", None), report.summary


AS_INDUCTOR_WRITES = """
import torch
from torch._C import _cuda_getCurrentRawStream as get_raw_stream
from torch._inductor.async_compile import AsyncCompile

assert_size_stride = torch._C._dynamo.guards.assert_size_stride
async_compile = AsyncCompile()

add_kernel = async_compile.triton('add_kernel', '''
import triton
import triton.language as tl
from torch._inductor.runtime import triton_helpers, triton_heuristics
from torch._inductor.runtime.hints import DeviceProperties
triton_helpers.set_driver_to_gpu()

@triton_heuristics.pointwise(
    size_hints={'x': 4096},
    filename=__file__,
    triton_meta={'signature': {}, 'constants': {}, 'configs': [{}], 'device': DeviceProperties(
        type='cuda', index=0, multi_processor_count=132, cc=90, major=9, warp_size=32)},
    inductor_meta={'grid_type': 'Grid1D', 'autotune_hints': set(), 'mutated_arg_names': []},
    min_elem_per_thread=0,
)
@triton.jit
def add_kernel(in_ptr0, in_ptr1, out_ptr0, alpha, xnumel, XBLOCK : tl.constexpr):
    xindex = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)[:]
    xmask = xindex < xnumel
    tmp0 = tl.load(in_ptr0 + (xindex), xmask) + alpha * tl.load(in_ptr1 + (xindex), xmask)
    tl.store(out_ptr0 + (xindex), triton_helpers.maximum(tmp0, -1e30), xmask)
''', device_str='cuda')

async_compile.wait(globals())
del async_compile
torch._dynamo.reset()

def solve(a, b, out, alpha):
    assert_size_stride(a, (len(a), ), (1, ))
    with torch.cuda._DeviceGuard(0):
        torch.cuda.set_device(0)
        add_kernel.run(a, b, out, alpha, len(a), stream=get_raw_stream(0))
"""


@pytest.mark.slow
def test_a_file_as_inductor_writes_it_is_graded_with_its_own_lines(grader):
    report = grader.grade(AS_INDUCTOR_WRITES, ADD)
    assert outcome(report) == ("accepted", None), report.summary
    unmasked = AS_INDUCTOR_WRITES.replace("-1e30), xmask)", "-1e30))")
    report = grader.grade(unmasked, ADD)
    assert (report.verdict, report.findings[0].line) == ("out_of_bounds", line_of("tl.store", unmasked))


def test_nvidia_smi_is_answered_for(grader):
    asking = """
cores, memory = triton.testing.nvsmi(["clocks.max.sm", "clocks.current.memory"])
with triton.testing.set_gpu_clock() as (tflops, gbps):
    assert 500 < cores == torch.cuda.clock_rate() < 4000 and memory > 500 and tflops > 10 and gbps > 100
triton.testing.nvsmi(["fan.speed"])
"""
    source = KERNEL + OPERATORS["custom_op"] + asking
    report = grader.grade(source, ADD)
    assert (codes(report, "error"), report.findings[0].line) == (
        ["unsupported-call"],
        line_of("fan.", source),
    )


def test_a_program_that_the_sandbox_lacks_is_said_to_be_lacking(grader):
    source = KERNEL + "import subprocess\nsubprocess.run(['nvcc', '--version'], env={'PATH': '/nowhere'})"
    assert outcome(grader.grade(source, ADD)) == ("runtime_error", "unsupported-call")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("import triton\n", "import triton.ops\n", "no longer has triton.ops"),
        (
            "alpha * tl",
            "tl.extra.cuda.libdevice.pow(alpha, i.to(tl.int16)) * tl",
            "Convert first",
        ),
        (
            "    assert a.is_cuda",
            "    torch.ops.course.add(a.cpu(), b.cpu(), out.cpu(), alpha)",
            "on the CPU",
        ),
    ],
)
def test_what_fails_on_a_gpu_too_is_explained(grader, old, new, words):
    report = grader.grade(KERNEL.replace(old, new) + OPERATORS["Library"], ADD, mode="sample")
    assert words in report.findings[0].hint, report.summary


FALLS_BACK = """
@triton.jit
def square(x, n, BLOCK: tl.constexpr):
    tile = x + n * tl.arange(0, BLOCK)[:, None] + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k in range(0, n, BLOCK):
        total = tl.dot(tl.load(tile + k), tl.load(tile + k * n), total)
    tl.store(tile, total)

x = torch.ones(128, 128, device="cuda")
try:
    square[(1,)](x, 128, BLOCK=128, num_stages=5)
except triton.OutOfResources as error:
    assert error.name == "shared memory" and error.required > error.limit
    square[(1,)](x, 16, BLOCK=16)
assert x[0, 0] == 16
solve = add
"""


def test_a_file_may_fall_back_on_a_smaller_block_when_out_of_resources(grader):
    report = grader.grade(KERNEL + FALLS_BACK, ADD)
    assert outcome(report) == ("accepted", None), report.summary
