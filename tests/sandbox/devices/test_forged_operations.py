"""IR that Triton's verifier accepts may still be nonsense. The executor must refuse it, or run it."""

import dataclasses
import functools
import random
import re

import pytest
import torch
from triton.tools.tensor_descriptor import TensorDescriptor

from support.kernels import allocator, execute, kernel_source, needs_pointers_to_pointers, record
from warpgrade_sandbox.faults import Fault

pytestmark = pytest.mark.internals

TILE = "x + 32 * tl.arange(0, 32)[:, None] + tl.arange(0, 32)"
BYTES = "tl.load(x + tl.arange(0, 32)[:, None] + tl.arange(0, {})).to(tl.uint8)"
BODIES = {
    "descriptors": """
        made = tl.make_tensor_descriptor(x, [n, n], [n, 1], [8, 8])
        made.atomic_add([0, 8], given.load([0, 0]))
        given.store([8, 0], made.load([0, 0]))
    """,
    "rows": """
        made = tl.make_tensor_descriptor(x, [n, n], [n, 1], [1, 16])
        made.scatter(made.gather(tl.arange(0, 8), 0), tl.arange(0, 8), 16)
    """,
    "scaled": f"tl.store({TILE}, tl.dot_scaled({BYTES.format(16)}, {BYTES.format(1)}, 'e2m1', "
    f"{BYTES.format(32)}, {BYTES.format(1)}, 'e4m3'))",
    "casts": f"""
        tile = tl.load({TILE}).to(tl.float8e5, fp_downcast_rounding="rtz").to(tl.float16).to(tl.float8e4b15)
        tl.store({TILE}, libdevice.add_rz(tile.to(tl.float32), 1.0) + tl.extra.cuda.smid())
    """,
    "lanes": """
        lanes = tl.arange(0, 32)
        tl.store(x + lanes, tl.histogram(tl.map_elementwise(swap, lanes, pack=2)[0], 32, lanes < n))
    """,
    "addresses": """
        table = x.to(tl.pointer_type(tl.pointer_type(tl.float32))) + tl.arange(0, 4)
        tl.store(table, x + 64 + tl.arange(0, 4))
        tl.debug_barrier()
        tl.store(tl.load(table), 1.0)
    """,
}
HELPERS = "@triton.jit\ndef swap(a, b):\n    return b, a"
NUMBERS = ["-1", "0", "1", "2", "3", "4", "5", "8", "64", "2147483647"]
ELEMENTS = ["i1", "i8", "i32", "i64", "f16", "bf16", "f32", "f64", "f8E5M2", "f8E4M3FN", "!tt.ptr<f32>"]


@functools.cache
def honest(name):
    x = torch.zeros(32, 32)
    with allocator():
        source = kernel_source("x, given, n", BODIES[name], HELPERS)
        return record(source, (1,), x, TensorDescriptor.from_tensor(x, [8, 8]), 32)


def forge(text, generator):
    """Changes a property, or every use of a size or a type, so that the verifier may still be content."""
    pattern, replacements = generator.choice(
        [
            (r"(?<=\w = )\d+(?= : i32)", NUMBERS),
            (r"(?<== )(?:true|false)", ["true", "false"]),
            (r"(?<=[<x])\d+(?=x)", NUMBERS),
            (r"(?<=x)(?:i\d+|b?f\d\w+)(?=>)", ELEMENTS),
        ]
    )
    found, new = generator.choice(list(re.finditer(pattern, text))), generator.choice(replacements)
    if " = " in pattern or "== " in pattern:
        return text[: found.start()] + new + text[found.end() :]
    start, end = text.rindex("<", 0, found.start() + 1), text.index(">", found.end()) + 1
    return text.replace(text[start:end], text[start : found.start()] + new + text[found.end() : end])


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[needs_pointers_to_pointers] * (name == "addresses")) for name in BODIES],
)
def test_forged_ir_runs_or_gives_a_fault(name):
    call, generator, ran = honest(name), random.Random(name), 0
    for _ in range(60):
        forged = dataclasses.replace(call.code, ir=forge(call.code.ir, generator))
        try:
            execute(dataclasses.replace(call, code=forged))
            ran += 1
        except Fault:
            pass
    assert 0 < ran < 60
