"""Capture is the student's to control. These forge what it sends, one trust rule at a time."""

import json
import random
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


def view(buffer, **changes):
    return {
        "buffer": buffer,
        "dtype": "float32",
        "shape": [64, 300],
        "strides": [300, 1],
        "offset": 0,
    } | changes


def honest(ir=None):
    """What capture sends for a right file at the example."""
    pointers = [{"buffer": number, "offset": 0} for number in (0, 1)]
    options = {
        "num_warps": 4,
        "num_stages": 1,
        "maxnreg": None,
        "enable_fp_fusion": True,
        "enable_reflect_ftz": True,
    }
    trace = {
        "buffers": {str(number): {"nbytes": EXAMPLE_BYTES} for number in range(4)},
        "steps": [{"kernel": "k", "grid": [64, 1, 1], "arguments": [*pointers, 300, 300, 300]}],
        "inputs": {"x": view(0)},
        "outputs": {"y": view(1)},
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
            "launched": ["softmax_kernel"],
            "calls": [[trace]],
        },
        "captured": {"type": "captured"},
    }


def forged(path, value, messages=None):
    messages = target = messages or honest()
    *parents, last = path.split(".")
    for key in parents:
        target = target[int(key) if isinstance(target, list) else key]
    target[int(last) if isinstance(target, list) else last] = value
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


TRACE = "recording.calls.0.0"
ARGUMENTS = f"{TRACE}.steps.0.arguments"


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
        (f"{TRACE}.buffers.0.nbytes", EXAMPLE_BYTES - 4),
        (f"{TRACE}.inputs.x.strides", [-300, 1]),
        (f"{TRACE}.inputs.x.strides", [0, 0]),
        (f"{TRACE}.inputs.x.dtype", "float16"),
        (f"{TRACE}.outputs.y.shape", [1, 300]),
        (f"{TRACE}.outputs", {}),
        (f"{TRACE}.buffers.0.contents", "00" * 7),
        (f"{TRACE}.buffers.2.addresses", [[0, {"buffer": 9, "offset": 0}]]),
        (f"{TRACE}.steps.0.grid", [64, 70_000, 1]),
        (f"{TRACE}.steps.0.reachable", [9]),
        ("recording.calls", []),
        ("recording.calls.0", []),
        ("recording.after", "example"),
        ("recording.caveats", [{"code": "grader-error", "message": "not my fault"}]),
        (f"{ARGUMENTS}.0", 0x7F00_0000_0000),
        (f"{ARGUMENTS}.0.buffer", 9),
        (f"{ARGUMENTS}.0.offset", EXAMPLE_BYTES + 16),
        (f"{ARGUMENTS}.2", {"buffer": 0, "offset": 0}),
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
    assert send(grader, forged(f"{TRACE}.buffers.0.nbytes", 2**40)).verdict == "memory_limit"


@pytest.mark.slow
def test_an_enormous_grid_is_the_students_time_limit(sim):
    messages = honest(ir_of(edit("tl.program_id(0)", "tl.program_id(0) % 64")))
    forged(f"{TRACE}.steps.0.grid", [2**31 - 1, 65_535, 65_535], messages)
    assert outcome(send(sim, messages, replay_seconds=2)) == ("time_limit", "time-limit")


def test_a_false_promise_of_alignment_never_reaches_the_gpu(grader):
    promised = ir_of().replace("{}, {}, {}]", "{tt.divisibility = 16 : i32}, {}, {}]")
    assert outcome(send(grader, honest(promised))) == ("runtime_error", "misaligned-access")


def test_kept_contents_are_bounded(sim):
    assert outcome(send(sim, forged(f"{TRACE}.buffers.1.contents", "00" * EXAMPLE_BYTES))) == MALFORMED


def torch_step(operation, overload, result, **arguments):
    return {
        "operation": operation,
        "overload": overload,
        "arguments": list(map(list, arguments.items())),
        "results": [result],
    }


def launch(source, target):
    pointers = [{"buffer": number, "offset": 0} for number in (source, target)]
    return {"kernel": "k", "grid": [64, 1, 1], "arguments": [*pointers, 300, 300, 300]}


def by_torch(source, target):
    return torch_step("_softmax", "default", view(target), self=view(source), dim=1, half_to_float=False)


# In each the kernel only copies, and torch would give the answer.
UNEARNED = {
    "plainly": [by_torch(0, 2), launch(2, 1)],
    "as a trial of the autotuner's": [by_torch(0, 2) | {"is_trial": True}, launch(2, 1)],
    "under another name": [by_torch(0, 2) | {"called": "zeros"}, launch(2, 1)],
    "after a kernel has moved the input": [launch(0, 2), by_torch(2, 1)],
    "by a fill with a tensor": [
        by_torch(0, 2),
        torch_step("fill", "default", view(3), value=view(2)),
        launch(3, 1),
    ],
    "by a write that it does not list": [
        torch_step("_softmax", "out", view(3), self=view(0), dim=1, half_to_float=False, out=view(2)),
        launch(3, 2) | {"grid": [0, 1, 1]},
        launch(2, 1),
    ],
    "through a fill that leaves gaps": [
        launch(0, 2),
        torch_step("fill", "default", view(2, shape=[2, 1], strides=[64 * 300 - 1, 1]), value=0.0),
        by_torch(2, 1),
    ],
}


@pytest.mark.parametrize("kind", UNEARNED)
def test_no_forged_step_lets_torch_do_the_work(grader, kind):
    messages = forged(f"{TRACE}.steps", UNEARNED[kind], honest(ir_of(edit(RESULT, "values"))))
    assert send(grader, messages).verdict in ("rule_violation", "wrong_answer", "runtime_error")


INDICES = view(3, dtype="int64", shape=[64], strides=[1])
HOSTILE_STEPS = {
    "an operation off the table": torch_step("from_file", "default", view(2), filename="x"),
    "an overload that is no tensor's": torch_step("add", "int", view(2), a=1, b=2),
    "an overload that does not exist": torch_step("add", "__class__", view(2), self=view(0)),
    "a device of its own": torch_step("arange", "default", view(2), end=5, device="cuda"),
    "other results than it says": torch_step("arange", "default", view(2), end=5),
    "arguments that torch refuses": torch_step("flip", "default", view(2), self=view(0), dims=[7]),
    "an enormous result": torch_step("repeat", "default", view(2), self=view(0), repeats=[2**20, 2**20]),
    "an enormous view": torch_step(
        "copy", "default", view(2), source=view(0, shape=[2**40, 300], strides=[0, 1])
    ),
    "indices that nothing set": torch_step(
        "index_select", "default", view(2), self=view(0), dim=0, index=INDICES
    ),
    "a result that overlaps itself": torch_step("copy", "default", view(2, strides=[0, 0]), source=view(0)),
    "a fill with no value": torch_step("fill", "default", view(2), value=None),
}


@pytest.mark.parametrize("kind", HOSTILE_STEPS)
def test_a_hostile_torch_step_is_the_files_own_failure(grader, kind):
    report = send(grader, forged(f"{TRACE}.steps", [HOSTILE_STEPS[kind], launch(2, 1)]))
    assert report.verdict in ("runtime_error", "rule_violation", "memory_limit")
    assert "kernel-crashed" not in codes(report)


def places_in(value, path):
    yield path
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places_in(item, f"{path}.{key}")


JUNK = [
    None,
    True,
    0,
    1,
    2,
    3,
    -1,
    63,
    2**31,
    2**47,
    0.5,
    "",
    "copy",
    "sum",
    "bool",
    "float8_e5m2",
    [],
    [0],
    [1, 1],
    {},
    view(1),
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.thorough("1", "2", "3")
def test_no_damage_to_a_wrong_trace_passes_or_breaks_the_grader(sim, seed):
    rng, wrong = random.Random(seed), ir_of(edit(RESULT, "powers"))
    for _ in range(60):
        steps = [
            torch_step("fill", "default", view(3), value=0.0) | {"line": 1, "is_trial": False},
            torch_step("flip", "default", view(2), self=view(0), dims=[0]),
            launch(2, 3) | {"config": "one", "reachable": []},
            torch_step("copy", "default", view(1), source=view(3)),
        ]
        messages = forged(f"{TRACE}.steps", steps, honest(wrong))
        path = rng.choice(list(places_in(messages["recording"]["calls"][0][0], TRACE)))
        report = send(sim, forged(path, junk := rng.choice(JUNK), messages), replay_seconds=2)
        assert report.verdict not in ("accepted", "grader_error"), (path, junk)
        assert "kernel-crashed" not in codes(report), (path, junk)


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
