"""Capture is the student's to control. These forge what it sends, one trust rule at a time."""

import json
import re

import pytest
import torch

from support.kernels import HEADER, record
from support.submissions import LOAD, RESULT, RIGHT, codes, edit, outcome, problem

pytestmark = pytest.mark.internals

EXAMPLE_BYTES = 64 * 300 * 4
MALFORMED = ("runtime_error", "malformed-recording")


def ir_of(source=RIGHT):
    x = torch.zeros(64, 300)
    renamed = source.replace("softmax_kernel", "kernel").removeprefix(HEADER)
    return record(renamed, (64,), x, x, 300, 300, 300, BLOCK=512).code.ir


def honest(ir=None):
    """What capture sends for a right file at the example."""
    view = {"dtype": "float32", "shape": [64, 300], "strides": [300, 1], "offset": 0}
    pointers = [{"buffer": number, "offset": 0, "views": [0]} for number in (0, 1)]
    options = {
        "num_warps": 4,
        "num_stages": 1,
        "maxnreg": None,
        "enable_fp_fusion": True,
        "enable_reflect_ftz": True,
    }
    return {
        "kernel": {
            "type": "kernel",
            "id": "k",
            "name": "softmax_kernel",
            "ir": ir or ir_of(),
            "options": options,
        },
        "returned": {"type": "returned", "text": "True", "is_true": True},
        "recording": {
            "type": "recording",
            "case": "example",
            "buffers": [{"nbytes": EXAMPLE_BYTES, "views": [dict(view)]} for _ in pointers],
            "launches": [[{"kernel": "k", "grid": [64, 1, 1], "arguments": [*pointers, 300, 300, 300]}]],
        },
        "captured": {"type": "captured"},
    }


def forged(path, value):
    messages = target = honest()
    *parents, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in parents:
        target = target[step]
    target[last] = value
    return messages


def send(grader, messages, mode="sample", **limits):
    lines = "".join(json.dumps(message) + "\n" for message in messages.values() if message)
    source = f"import os\nwith open(4, 'w') as channel:\n    channel.write({lines!r})\nos._exit(0)"
    return grader.grade(source, problem(**limits), mode=mode)


def test_a_forged_recording_is_just_another_program(grader):
    assert send(grader, honest()).passed
    wrong = honest(ir_of(edit(RESULT, "powers")))
    assert outcome(send(grader, wrong)) == ("wrong_answer", "not-normalised")


def test_every_case_needs_its_recording(grader):
    assert outcome(send(grader, honest(), mode="full")) == MALFORMED


ARGUMENTS = "recording.launches.0.0.arguments"


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("recording", None),
        ("returned", None),
        ("kernel", None),
        ("recording", {"type": "checked", "case": "example", "max_error": 0.0}),
        ("captured", {"type": "replayed", "times": []}),
        ("captured.verdict", "accepted"),
        ("captured.failure", {"code": "grader-error", "message": "not my fault"}),
        ("recording.failure", {"code": "case-skipped", "message": "excuse me"}),
        ("recording.case", "single"),
        ("kernel.options.num_warps", 3),
        ("kernel.options.extern_libs", {"evil": "/etc/passwd"}),
        ("kernel.cubin", "7f454c46"),
        ("kernel.ir", "not IR"),
        ("kernel.ir", '"a"() ({' * 5000 + "x"),
        ("recording.buffers.0.nbytes", EXAMPLE_BYTES - 4),
        ("recording.buffers.0.views.0.strides", [-300, 1]),
        ("recording.buffers.0.fill", "00" * 7),
        ("recording.launches.0.0.grid", [64, 70_000, 1]),
        ("recording.launches.0", []),
        (f"{ARGUMENTS}.0", 0x7F00_0000_0000),
        (f"{ARGUMENTS}.0.buffer", 2),
        (f"{ARGUMENTS}.0.offset", EXAMPLE_BYTES + 16),
        (f"{ARGUMENTS}.0.views", [1]),
        (f"{ARGUMENTS}.2", float("nan")),
        (ARGUMENTS, []),
    ],
    ids=lambda item: str(item)[:40],
)
def test_a_malformed_recording_is_a_runtime_error(sim, path, value):
    assert send(sim, forged(path, value)).verdict == "runtime_error"


def test_ir_that_triton_would_refuse_is_refused_on_both_devices(grader):
    ill_typed = ir_of().replace('"arith.subf"', '"arith.subi"')
    assert outcome(send(grader, honest(ill_typed))) == MALFORMED


@pytest.mark.parametrize(
    "expression",
    [
        'tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [powers], tl.float32, True, 1)',
        'tl.inline_asm_elementwise("mov.u32 $0, %smid; trap;", "=r", [], tl.int32, True, 1) + powers',
    ],
    ids=["inline assembly", "more than the assembly of Triton's library"],
)
def test_an_operation_off_the_list_is_a_rule_violation(grader, expression):
    source = edit(RESULT, f"{expression} + 0.5")
    assert outcome(grader.grade(source, mode="sample")) == ("rule_violation", "forbidden-operation")
    # Replay does not rely on capture to have noticed.
    assert outcome(send(grader, honest(ir_of(source)))) == ("rule_violation", "forbidden-operation")


@pytest.mark.parametrize(
    ("old", "new"), [('libpath = ""', 'libpath = "/tmp/evil.bc"'), ("__nv_expf", "malloc")]
)
def test_a_foreign_library_is_a_rule_violation(grader, old, new):
    ir = ir_of(edit("tl.exp(", "libdevice.exp("))
    assert send(grader, honest(ir)).passed
    assert outcome(send(grader, honest(ir.replace(old, new)))) == ("rule_violation", "forbidden-operation")


def test_a_location_cannot_make_the_compiler_quote_a_file(grader):
    ir = re.sub(r'loc\("[^"]*":\d+', 'loc("/etc/ld.so.conf":1', ir_of()).replace("arith.subf", "arith.subi")
    report = send(grader, honest(ir))
    assert (outcome(report), report.stdout) == (MALFORMED, "")
    assert "ld.so.conf" not in report.model_dump_json()


def test_what_a_kernel_prints_in_replay_reaches_nobody(grader):
    report = send(grader, honest(ir_of(edit(LOAD, f'{LOAD}\ntl.device_print("secret", values)'))))
    assert (report.passed, report.stdout) == (True, "")


def test_an_allocation_is_bounded(grader):
    assert send(grader, forged("recording.buffers.0.nbytes", 2**40)).verdict == "memory_limit"


@pytest.mark.slow
def test_an_enormous_grid_is_the_students_time_limit(sim):
    messages = honest(ir_of(edit("tl.program_id(0)", "tl.program_id(0) % 64")))
    messages["recording"]["launches"][0][0]["grid"] = [2**31 - 1, 65_535, 65_535]
    assert outcome(send(sim, messages, replay_seconds=2)) == ("time_limit", "time-limit")


def test_a_false_promise_of_alignment_never_reaches_the_gpu(grader):
    promised = ir_of().replace("{}, {}, {}]", "{tt.divisibility = 16 : i32}, {}, {}]")
    assert outcome(send(grader, honest(promised))) == ("runtime_error", "misaligned-access")


def test_an_output_that_is_not_read_starts_as_poison_whatever_it_held(grader):
    messages = forged("recording.buffers.1.fill", "0000803f")
    messages["recording"]["launches"][0][0]["grid"] = [63, 1, 1]
    assert outcome(send(grader, messages)) == ("wrong_answer", "grid-too-small")


def test_kept_integers_are_bounded(sim):
    assert outcome(send(sim, forged("recording.buffers.1.integers", "00" * EXAMPLE_BYTES))) == MALFORMED


def test_a_claimed_result_is_text_and_never_a_verdict(sim):
    report = send(sim, forged("returned.text", "accepted\0"))
    assert (report.verdict, report.run_result, codes(report)) == (
        "wrong_answer",
        "accepted\ufffd",
        ["result-not-true"],
    )


def test_no_claimed_text_brings_a_nul_into_the_report(sim):
    report = send(
        sim, forged("captured.failure", {"code": "exception", "message": "\0", "line": 999, "fix": "\0"})
    )
    assert (report.verdict, report.findings[0].fix) == ("runtime_error", "\ufffd")
    assert "\\u0000" not in report.model_dump_json()


def test_inputs_follow_the_seed_and_nothing_else(grader):
    first, again, other = (
        grader.grade(RIGHT, problem(cases=["random"]), seed=seed).cases for seed in (1, 1, 2)
    )
    assert first == again
    assert (first[0].max_error, first[1].shape) != (other[0].max_error, other[1].shape)
    assert len({grader.grade("", mode="sample").seed for _ in range(3)}) == 3


def test_capture_is_told_no_seed_and_none_of_the_problems_code(sim):
    snoop = """
import gc
from pydantic import BaseModel
print([item.model_dump_json(exclude={"source"}) for item in gc.get_objects() if isinstance(item, BaseModel)])
"""
    printed = sim.grade(snoop, mode="sample", seed=987654321).stdout
    assert "softmax_kernel" in printed
    assert "987654321" not in printed
    assert "make_inputs" not in printed
