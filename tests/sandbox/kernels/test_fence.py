"""The fence that keeps a kernel's writes away from the memory in which its result is compared."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from triton.tools.tensor_descriptor import TensorDescriptor

from support.kernels import allocator, as_replay_would, gpu, kernel_source, record
from warpgrade_sandbox.faults import DeviceFault, Fault
from warpgrade_sandbox.kernels import compilation, fence
from warpgrade_sandbox.kernels.compilation import Compilers
from warpgrade_sandbox.kernels.cubin import registers_and_spills
from warpgrade_sandbox.kernels.fenced_descriptors import sizes_within
from warpgrade_sandbox.protocol.cards import CARDS

pytestmark = pytest.mark.internals

HELPER = """
@triton.jit(noinline=True)
def put(to):
    tl.store(to, 1)
"""
WRITES = {
    "store": "tl.store(out + far + tl.arange(0, 512), 1)",
    "masked": "tl.store(out + far + tl.arange(0, 512), 1, mask=tl.arange(0, 512) < n, cache_modifier='.cs')",
    "add": "tl.atomic_add(out + far + tl.arange(0, 512), 1)",
    "float": "tl.atomic_max((out + far).to(tl.pointer_type(tl.float32)), 1.0)",
    "half": "tl.atomic_add((out + far).to(tl.pointer_type(tl.bfloat16)) + tl.arange(0, 512), 1.0, sem='relaxed')",
    "exchange": "tl.atomic_xchg(out + far, 1, sem='release')",
    "compare": "tl.atomic_cas(out + far, 0, 1)",
    "integer": "tl.store((out.to(tl.int64) + 4 * far).to(tl.pointer_type(tl.int32)), 1)",
    "function": "put(out + far)",
    "sine": "tl.store(out + far, libdevice.sin(n.to(tl.float64) * 1e30).to(tl.int64, bitcast=True).to(tl.int32) | 1)",
    "descriptor": "tl.make_tensor_descriptor(out + far, [4, 128], [128, 1], [4, 128]).store([0, 0], ones)",
}
PLAIN_WRITE = re.compile(r"(?:(@\S+)\s+)?\b(?:st|atom|red)\.\S*global")
HALF = 1 << 12


def writing(body, memory, far, card=CARDS["h100"]):
    source = kernel_source("out, far, n", f"ones = tl.full((4, 128), 1, tl.int32)\n{body}", HELPER)
    with allocator():
        return record(source, (1,), memory, far, 300, card=card)


@pytest.mark.parametrize(
    ("kind", "card"), [*((kind, "h100") for kind in WRITES), ("half", "t4"), ("descriptor", "a100")]
)
def test_every_write_is_guarded_and_still_assembles(kind, card):
    call = writing(
        WRITES[kind].replace("bfloat", "float" if card == "t4" else "bfloat"),
        torch.zeros(1).int(),
        16,
        CARDS[card],
    )
    ptx = as_replay_would(call).kernel.binary.stages["ptx"]
    before, guards = PLAIN_WRITE.findall(ptx), PLAIN_WRITE.findall(fence.fenced(ptx))
    assert guards == ["@%in", "@%out"] * len(before)
    assert before or (fence.START in ptx and "cp.async.bulk.tensor" in ptx)


@pytest.mark.parametrize("capability", [75, 80, 90, 100, 120])
def test_a_pipelined_dot_is_fenced_on_every_generation(capability):
    body = """
        at, total = 64 * tl.arange(0, 64)[:, None] + tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
        for k in range(n):
            total = tl.dot(tl.load(x + 4096 * k + at), tl.load(x + 8192 * k + at), total)
        tl.store(x + at, total.to(tl.float16))
    """
    card = CARDS["h100"].model_copy(update={"capability": capability})
    call = record(kernel_source("x, n", body), (1,), torch.zeros(1).half(), 7, card=card)
    guards = PLAIN_WRITE.findall(fence.fenced(as_replay_would(call).kernel.binary.stages["ptx"]))
    assert set(guards) == {"@%in", "@%out"}


@pytest.mark.parametrize(
    "instruction",
    [
        "cp.async.bulk.global.shared::cta.bulk_group [%rd1], [%r1], 16;",
        "multimem.st.relaxed.gpu.global.b32 [%rd1], %r1;",
        "wmma.store.d.sync.aligned.row.m16n16k16.f32 [%rd1], {%f1};",
        "st.global.b32 [variable], %r1;",
    ],
)
def test_a_write_of_an_unknown_kind_is_refused(instruction):
    with pytest.raises(Fault, match="does not allow"):
        fence.fenced(f".visible .entry kernel0(\n.param .u64 a\n)\n{{\n\t{instruction}\n}}\n")


@settings(max_examples=200)
@given(
    st.integers(0, 5000), st.lists(st.tuples(st.integers(1, 40), st.integers(0, 600)), min_size=1, max_size=4)
)
def test_a_descriptor_is_cut_exactly_when_it_would_reach_past_the_fence(address, axes):
    shape, strides = zip(*axes, strict=True)

    def end(sizes):
        return address + 16 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))

    sizes = sizes_within(range(5016), address, shape, strides)
    assert end(sizes) <= 5016
    assert all(1 <= cut <= size for cut, size in zip(sizes, shape, strict=True))
    assert (sizes == list(shape)) == (end(shape) <= 5016)


def test_the_fence_costs_a_timed_kernel_no_occupancy():
    body = """
        rows, columns = 64 * tl.program_id(0) + tl.arange(0, 64), 64 * tl.program_id(1) + tl.arange(0, 64)
        far = tl.load(x + rows, mask=rows < n)[:, None] - tl.load(x + columns, mask=columns < n)[None, :]
        tl.store(out + rows[:, None] * n + columns, tl.abs(far), mask=(rows[:, None] < n) & (columns < n))
    """
    for size in (4096, 4099):
        code = record(kernel_source("x, out, n", body), (1,), torch.zeros(1), torch.zeros(1), size).code
        (started := Compilers().start(code.program, code.options, code.card)).make_exact()
        binary = started.binary.result()
        assert binary.resources == code.binary.resources
        counts = (registers_and_spills(binary.cubin)[0], code.binary.resources.registers)
        fenced, as_written = (min(16, 64 // -(-count // 8)) for count in counts)
        assert fenced >= as_written


@pytest.mark.parametrize("options", [{}, {"num_ctas": 2}, {"maxnreg": 200}], ids=str)
def test_the_limit_on_registers_stands_beside_any_other_directive(options, monkeypatch):
    body = "i = tl.arange(0, 8192)\ntl.store(x + i, tl.load(x + i, i < n) + 1, i < n)"
    code = record(kernel_source("x, n", body), (1,), torch.zeros(1), 7, **options).code
    assembled, assemble = [], compilation.assemble
    monkeypatch.setattr(
        compilation,
        "assemble",
        lambda ptx, *rest: assembled.append((ptx, assemble(ptx, *rest))) or assembled[-1][1],
    )
    monkeypatch.setattr(compilation.Compilation, "_most_registers", lambda *_: 24)
    (started := Compilers().start(code.program, code.options, code.card)).make_exact()
    started.binary.result()
    ptx, cubin = assembled[-1]
    assert (re.findall(r"\.maxnreg \d+", ptx), registers_and_spills(cubin)[0] <= 24) == (
        [".maxnreg 24"],
        True,
    )


def run_fenced(call, memory):
    """The fence holds the first half."""
    gpu().run([as_replay_would(call, fence=range(memory.data_ptr(), memory[HALF:].data_ptr()))])


def write_inside_and_then_outside(kind):
    memory = torch.zeros(2 * HALF, dtype=torch.int32, device="cuda")
    run_fenced(writing(WRITES[kind], memory, 16, gpu().real_card), memory)
    assert memory[:HALF].any()
    with pytest.raises(DeviceFault):
        run_fenced(writing(WRITES[kind], memory, HALF, gpu().real_card), memory)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", WRITES)
def test_the_gpu_stops_a_write_to_its_own_memory_beyond_the_fence(kind):
    """In a process of its own, since the context does not survive it."""
    folders = [str(Path(__file__).parent), str(Path(__file__).parents[2])]
    code = f"import sys; sys.path += {folders}; import test_fence as t; t.write_inside_and_then_outside({kind!r})"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.gpu
@pytest.mark.parametrize("where", ["host", "kernel"])
def test_a_descriptor_that_reaches_past_the_fence_writes_only_up_to_it(where):
    memory = torch.zeros(2 * HALF, dtype=torch.int32, device="cuda")
    made = "out" if where == "host" else "tl.make_tensor_descriptor(out, [64, 128], [128, 1], [4, 128])"
    given = TensorDescriptor.from_tensor(memory.view(64, 128), [4, 128]) if where == "host" else memory
    body = f"tile = {made}\nfor row in range(0, 64, 4):\n    tile.store([row, 0], ones)"
    run_fenced(writing(body, given, 0, gpu().real_card), memory)
    assert memory[: HALF - 128].all()
    assert not memory[HALF:].any()
