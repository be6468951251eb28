"""The parser, the printer, and what they assume of Triton."""

import functools
import re
import subprocess

import pytest
import torch
import triton
from hypothesis import given, settings
from hypothesis import strategies as st

from support.generated import generate
from support.kernels import allocator, kernel_source, record
from warpgrade_sandbox.devices.sim.executor import Executor
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.compiler import compile_ir, needs_of, verify_ir
from warpgrade_sandbox.kernels.program import Program, alterations
from warpgrade_sandbox.protocol.cards import CARDS

pytestmark = pytest.mark.internals


@functools.cache
def generated_code(seed):
    source, grid, arguments = generate(seed)
    return record(source, grid, *arguments).code


def without_numbers(text):
    names = {}
    return re.sub(r"%\d+", lambda match: names.setdefault(match[0], f"%{len(names)}"), text)


@pytest.mark.parametrize("seed", range(12))
def test_printed_ir_is_valid_and_parses_to_the_same(seed):
    text = Program(generated_code(seed).ir).clean_text
    verify_ir(text, CARDS["h100"])
    assert without_numbers(Program(text).clean_text) == without_numbers(text)
    assert "loc(" not in text
    assert ".py" not in text


def instructions(binary):
    lines = (line.partition("//")[0].strip() for line in binary.stages["ptx"].splitlines())
    return [line.split()[0] for line in lines if line.endswith(";") and not line.startswith(".")]


@pytest.mark.parametrize("card", CARDS)
def test_cleaning_the_ir_leaves_the_compiled_code_alone(card):
    body = "at = tl.program_id(0) * n + tl.arange(0, 1024)\ntl.store(x + at, tl.softmax(tl.load(x + at)))"
    code = record(
        kernel_source("x, n", body), (1,), torch.zeros(1024), 1024, card=CARDS[card], num_warps=8
    ).code
    clean = compile_ir(Program(code.ir).clean_text, code.options, code.card)
    assert instructions(clean) == instructions(code.binary)
    assert any(name.startswith("ld.global.v4") for name in instructions(clean))
    assert f".target sm_{CARDS[card].capability}" in clean.stages["ptx"]
    assert (clean.threads, clean.resources.spills) == (256, 0)
    assert 8 <= clean.resources.registers <= 64
    # The launcher passes two scratch pointers after the kernel's own arguments.
    assert len(re.findall(r"\.param \.\w+", clean.stages["ptx"])) == 4


PIECES = [
    *'(){}[]<>,:=#@%^"\\\n',
    "-1",
    "0x",
    "9" * 50,
    "%0",
    "^bb0",
    "loc(",
    "#loc",
    "dense<",
    "tensor<0xf32>",
    "é",
]


@settings(max_examples=600)
@given(
    st.integers(0, 2),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 30), st.sampled_from(PIECES)), max_size=3),
)
def test_damaged_ir_is_refused_or_runs_through_the_analysis(seed, damage):
    text = generated_code(seed).ir
    for place, length, piece in damage:
        at = int(place * len(text))
        text = text[:at] + piece + text[at + length :]
    try:
        program = Program(text)
        verify_ir(program.clean_text, CARDS["h100"])
    except Fault as fault:
        assert damage
        assert fault.remark.code in ("malformed-recording", "forbidden-operation")
    else:
        assert Executor(program.flow).flow.effects.writes == {0, 1}


def function(body):
    properties = 'function_type = () -> (), sym_name = "k", sym_visibility = "public"'
    return f'"builtin.module"() ({{ "tt.func"() <{{{properties}}}> ({{ {body} }}) : () -> () }}) : () -> ()'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (function('"cf.br"()[^a] : () -> () ^a: "cf.br"()[^a] : () -> ()'), "backwards"),
        (function('"tt.call"() <{callee = @k}> : () -> ()'), "recursion"),
        (function('"tt.call"() <{callee = @system}> : () -> ()'), "function that it lacks"),
        (function('"llvm.inline_asm"() : () -> ()'), "llvm.inline_asm"),
        (function('%0 = "ub.poison"() : () -> !tt.ptr<f32>'), "undefined pointer"),
        (function('%0 = "ub.poison"() : () -> tensor<2048x1024xf32>'), "elements"),
        (function('"tt.return"() : () -> () loc(#a)') + "#a = loc(#a)", "nested too deeply"),
        (function('"gpu.barrier"() : () -> () ' * 50_002), "50,000 operations"),
    ],
    ids=range(8),
)
def test_what_no_kernel_has_is_refused(text, words):
    with pytest.raises(Fault, match=words):
        Program(text)


def test_pointers_are_followed_through_casts_loops_and_branches():
    body = """
        at = source
        for _ in range(n):
            at += 1
        target = first
        if n > 3:
            target = second
        tl.store(target, tl.load(at))
        tl.store(scratch, 1.0)
        tl.atomic_max(top, tl.load(scratch + 1))
    """
    source = kernel_source("unused, source, first, second, scratch, top, n", body)
    effects = Program(record(source, (1,), *torch.zeros(6, 8), 5).code.ir).flow.effects
    assert (effects.reads, effects.writes, effects.read_first) == ({1, 4, 5}, {2, 3, 4, 5}, {1, 5})


@pytest.mark.parametrize(
    "body",
    [
        "tl.store(x + rows + columns, tl.trans(tl.load(x + tl.trans(rows + columns) * 3)))",
        "for i in tl.range(0, n, 4096, num_stages=3):\n    tl.store(x + i, tl.sum(tl.load(x + i + rows + columns)))",
        "tile = tl.load(x + rows + columns)\ntl.store(x + rows + columns, tl.dot(tile, tile))",
    ],
    ids=["transpose", "pipeline", "dot"],
)
def test_the_quick_count_of_shared_memory_is_the_compilers(body):
    tile = "rows = 64 * tl.arange(0, 64)[:, None]\ncolumns = tl.arange(0, 64)[None, :]\n"
    code = record(kernel_source("x, n", tile + body), (1,), torch.zeros(1), 4096).code
    assert needs_of(code.ir, code.options, code.card).shared_bytes == code.binary.shared_bytes > 0


@pytest.mark.parametrize(("card", "lanes"), [("h100", 256), ("t4", 4096), ("a100", 16_384)])
def test_registers_and_spills_are_those_that_cuobjdump_shows(tmp_path, card, lanes):
    body = f"at = x + tl.arange(0, {lanes})\ntl.store(at, tl.softmax(tl.load(at)))"
    binary = record(kernel_source("x", body), (1,), torch.zeros(1), card=CARDS[card], num_warps=2).code.binary
    (tmp_path / "kernel.cubin").write_bytes(binary.cubin)
    usage = subprocess.check_output(
        [triton.knobs.nvidia.cuobjdump.path, "-res-usage", tmp_path / "kernel.cubin"]
    )
    assert f"REG:{binary.resources.registers} STACK:{4 * binary.resources.spills} ".encode() in usage
    assert (binary.resources.spills > 0) == (lanes == 16_384)


def altered(body, edit=lambda ir: ir, **options):
    code = record(kernel_source("x, n", body), (1,), torch.zeros(8), 5, **options).code
    return [(remark.line, remark.message) for remark in alterations(Program(edit(code.ir)), code.options)]


def test_a_kernel_with_every_hint_is_compiled_as_written():
    hints = "num_stages=2, loop_unroll_factor=1, flatten=True, warp_specialize=True, disallow_acc_multi_buffer=True"
    body = f"for i in tl.range(n, {hints}):\n    tl.store(x + tl.multiple_of(i * n, 5), 1.0)"
    assert altered(body, num_warps=8, maxnreg=64, debug=True) == []


def test_each_alteration_is_told():
    body = "for i in tl.range(n, flatten=True):\n    tl.device_print('i', i)"
    assert altered(body, lambda ir: ir.replace("tt.flatten", "tt.unheard_of"), ptx_options="-O0") == [
        (5, "The grader compiles the kernel without its `tl.device_print`."),
        (4, "The grader compiles the kernel without a hint to the compiler."),
        (None, "The grader compiles the kernel without the launch option `ptx_options`."),
    ]


def test_a_loop_that_forbids_hoisting_still_does():
    body = "for i in tl.range(n, disable_licm=True):\n    tl.store(x + i, n * n)"
    code = record(kernel_source("x, n", body), (1,), torch.zeros(8), 5).code
    assert alterations(code.program, code.options) == []
    replayed = compile_ir(code.program.clean_text, code.options, code.card)
    assert "llvm.licm.disable" in replayed.stages["llir"]


def test_a_forged_attribute_of_a_parameter_never_reaches_the_compiler():
    ir = record(kernel_source("x", "tl.store(x, 1)"), (1,), torch.zeros(8)).code.ir
    assert "nv_tma_desc" not in Program(ir.replace("tt.divisibility", "tt.nv_tma_desc")).clean_text


@pytest.mark.parametrize(
    ("expression", "old", "new"),
    [
        ("tl.extra.cuda.smid()", "%smid;", "%smid; exit;"),
        ("tl.extra.cuda.smid()", '"=r"', '"=r,~{memory}"'),
        ("tl.extra.cuda.smid()", "packed_element = 1", "packed_element = 2"),
        ("libdevice.exp(tl.load(x))", "__nv_expf", "__nv_powf"),
    ],
)
def test_tritons_library_is_allowed_only_as_it_is(expression, old, new):
    ir = record(kernel_source("x", f"tl.store(x, {expression})"), (1,), torch.zeros(1)).code.ir
    verify_ir(Program(ir).clean_text, CARDS["h100"])
    with pytest.raises(Fault, match="does not allow"):
        Program(ir.replace(old, new))


def test_a_kernel_that_makes_a_descriptor_asks_the_allocator_where_the_card_needs_one():
    source = kernel_source(
        "x", "tl.make_tensor_descriptor(x, [8], [1], [8]).store([0], tl.zeros([8], tl.float32))"
    )
    record(source, (3,), torch.zeros(8), card=CARDS["a100"])
    with pytest.raises(Fault, match="no allocator was set"):
        record(source, (3,), torch.zeros(8))
    asked = []
    with allocator(lambda *request: asked.append(request)):
        binary = record(source, (3,), torch.zeros(8)).code.binary
    assert asked == [(3 * binary.scratch_bytes, binary.metadata["global_scratch_align"], 0)]
