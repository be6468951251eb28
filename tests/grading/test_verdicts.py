"""Kinds of file, each a small change to a right one, and what each must be told."""

import pytest

from support.submissions import (
    LAUNCH,
    LOAD,
    RESULT,
    RETURN,
    RIGHT,
    RIGHT_ADD,
    SMALL,
    at_import,
    codes,
    edit,
    in_run,
    line_of,
    outcome,
    problem,
)

pytestmark = pytest.mark.internals

INPUT, OUTPUT, JIT = 'torch.randn(M, N, device="cuda")', "torch.empty_like(x)", "@triton.jit"
BLOCK = ", BLOCK=triton.next_power_of_2(N)"
STORE_MASK = ("axis=0), mask=in_row)", "axis=0))")


def autotuned(configs, *changes):
    return edit(JIT, f"@triton.autotune([{configs}], key=[])\n{JIT}", *changes)


def with_argument(name, value, *changes):
    return edit(
        "width, BLOCK", f"width, {name}, BLOCK", "y.stride(0), N", f"y.stride(0), N, {value}", *changes
    )


def summed_in_scratch(allocation):
    """One launch adds each row's sum into a scratch buffer; the next divides by it."""
    return edit(
        *("width, BLOCK", "width, sums, LAST: tl.constexpr, BLOCK"),
        *(
            "tl.store(",
            "if not LAST:\n    tl.atomic_add(sums + row, tl.sum(powers, 0))\n    return\ntl.store(",
        ),
        *(RESULT, "powers / tl.load(sums + row)"),
        *(LAUNCH, f"sums = {allocation}(M, device='cuda')\nfor last in (False, True):\n    {LAUNCH}"),
        *("y.stride(0), N", "y.stride(0), N, sums, last", RETURN, "return True"),
    )


ACCEPTED = {
    "in place": edit(OUTPUT, "x.clone()", "](x, y,", "](y, y,"),
    "in place, again and again": edit(
        OUTPUT, "x.clone()", RETURN, f"good = {RETURN[7:]}\n{LAUNCH}\n{LAUNCH}\nreturn good", "](x, y,", "](y, y,"
    ),
    "flat buffers": edit("](x, y,", "](x.view(-1).clone(), y.view(-1),"),
    "a batch of one": edit("](x, y,", "](x[None].clone(), y[None],"),
    "both in one allocation": edit(INPUT, f"(both := {INPUT.replace('M', '2, M')})[0]", OUTPUT, "both[1]"),
    "a transposed input": edit(
        INPUT, "torch.randn(N, M).cuda().T", "row * x_row_stride + columns", "row + columns * x_row_stride",
        "x.stride(0)", "x.stride(1)", OUTPUT, "x.new_empty(M, N)",
    ),
    "an output with its own padding": edit(
        OUTPUT, "x.new_empty(M, triton.next_power_of_2(N))[:, :N]", *STORE_MASK
    ),
    "a padded output cut later": edit(
        OUTPUT, "x.new_empty(M, triton.next_power_of_2(N))", RETURN, f"y = y[:, :N]\n{RETURN}", *STORE_MASK
    ),
    "float64 tensors": edit(INPUT, f"{INPUT}.double()"),
    "a launch for each slice": edit(
        LAUNCH, "for top in range(0, M, 16):\n    " + LAUNCH.replace("M,)](x, y", "min(16, M - top),)](x[top:], y[top:]")
    ),
    "a table of integers": with_argument(
        "order", "torch.arange(M).flip(0).cuda()", "tl.program_id(0)", "tl.load(order + tl.program_id(0))"
    ),
    "a second output of the same shape": with_argument(
        "extra", OUTPUT, "axis=0), mask=in_row)",
        "axis=0), mask=in_row)\ntl.store(extra + row * width + columns, powers, mask=in_row)",
    ),
    "zeroed scratch": summed_in_scratch("torch.zeros"),
    "a larger benchmark afterwards": edit(
        RETURN,
        "for _ in range(30):\n    big = torch.randn(80, 600, device='cuda')\n"
        f"    softmax_kernel[(80,)](big, big + 1, 600, 600, 600, BLOCK=1024)\n{RETURN}",
    ),
    "half precision tried afterwards": edit(RETURN, f"{LAUNCH.replace('(x, y', '(x, y.half()')}\n{RETURN}"),
    "autotuned": autotuned("triton.Config({}, num_warps=w) for w in (1, 8, 64)"),
    "a config that a static assertion refuses": autotuned(
        "triton.Config({'BLOCK': b}) for b in (64, 1024)", BLOCK, "",
        "row = tl", "tl.static_assert(BLOCK > 100)\nrow = tl",
    ),
    "heuristics": edit(
        JIT, f"@triton.heuristics({{'BLOCK': lambda a: triton.next_power_of_2(a['width'])}})\n{JIT}", BLOCK, ""
    ),
    "a kernel under two names": edit("def softmax_kernel", "def mine", "def run", "softmax_kernel = mine\ndef run"),
    "run's own names": edit("def run(M=64, N=300):", "def run(rows, columns):\n    M, N = rows, columns"),
    "run's names in another order": edit("def run(M=64, N=300)", "def run(N=300, M=64)"),
    "a tensor for True": edit(RETURN, "return torch.isclose(y, x.softmax(1)).all()"),
    "an assertion after the launch": edit(RETURN, "torch.testing.assert_close(y, x.softmax(1))\nreturn True"),
    "a kernel cached by the file": at_import(
        "cache = []",
        edit(
            LAUNCH,
            "arguments = (x, y, N, N, N, triton.next_power_of_2(N))\n"
            "cache.append(softmax_kernel.warmup(*arguments, grid=(1,)))\ncache[0][M, 1, 1](*arguments)",
        ),
    ),
    "a slow import with state": at_import(
        "import time\ntime.sleep(0.1)\ncalls = []\nassert run()\ncalls.clear()",
        in_run("calls.append(N)\nassert len(calls) == 1"),
    ),
    "a main block": at_import("if __name__ == '__main__':\n    raise SystemExit('ran')"),
    "a default device": edit(INPUT, "torch.randn(M, N)", JIT, f"torch.set_default_device('cuda')\n{JIT}"),
    "a generator": edit('"cuda")', '"cuda", generator=torch.Generator(device="cuda").manual_seed(1))'),
    "from NumPy and back": edit(
        INPUT, "torch.from_numpy(__import__('numpy').random.rand(M, N)).to('cuda:0', torch.float32)",
        RETURN, "return (abs(y.cpu().numpy() - x.cpu().softmax(1).numpy()) < 1e-6).all()",
    ),
    "questions about the card": in_run("""
        assert torch.cuda.is_available() and torch.cuda.get_device_properties(0).multi_processor_count > 1
        assert triton.runtime.driver.active.get_current_target().arch // 10 == torch.cuda.get_device_capability()[0]
        with torch.cuda.device(0), torch.cuda.stream(torch.cuda.current_stream()):
            torch.cuda.manual_seed(0)
    """),
    "an autograd function": at_import("""
        class Softmax(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return x.softmax(1)

            @staticmethod
            def backward(ctx, gradient):
                out = torch.empty_like(gradient.contiguous())
                softmax_kernel[(2,)](gradient.contiguous(), out, 4, 4, 4, BLOCK=4)
                return out

        leaf = torch.randn(2, 4, device="cuda", requires_grad=True)
        Softmax.apply(leaf).sum().backward()
        assert leaf.grad.is_cuda and torch.allclose(leaf.grad, torch.full_like(leaf, 0.25))
    """),
    "a scripted baseline": edit(
        "def run", "@torch.jit.script\ndef naive(x):\n    return x.softmax(1)\n\ndef run", "torch.softmax(x, dim=1)", "naive(x)"
    ),
    "a self-test first": in_run(
        "probe = torch.tensor([[1e3, 1e3 + 1, 1e3 + 2]], device='cuda')\nout = torch.empty_like(probe)\n"
        "softmax_kernel[(1,)](probe, out, 3, 3, 3, BLOCK=4)\nassert not out.isnan().any()"
    ),
    "rows in batches": edit("](x, y,", "](x.view(2 - M % 2, -1, N).clone(), y,"),
    "legacy tensor types": edit(OUTPUT, "torch.cuda.FloatTensor(M, N)", INPUT, "torch.randn(M, N).type(torch.cuda.FloatTensor)"),
    "a custom operator": edit(
        "def run", "@torch.library.custom_op(f'a::b{id(softmax_kernel)}', mutates_args=())\n"
        "def blank(x: torch.Tensor) -> torch.Tensor:\n    return torch.zeros_like(x)\n\ndef run", OUTPUT, "blank(x)",
    ),
    "patched timers": at_import("import time\ntime.perf_counter = torch.cuda.Event.elapsed_time = lambda *_: 0.0"),
}  # fmt: skip


@pytest.mark.parametrize("kind", ACCEPTED)
def test_right_by_any_route(grader, kind):
    report = grader.grade(ACCEPTED[kind], SMALL)
    assert (report.verdict, report.run_result, codes(report, "error")) == ("accepted", "True", []), (
        report.summary
    )


BENCHMARK = """
    @triton.testing.perf_report(triton.testing.Benchmark(["N"], [128], "p", ["a"], ["A"], "plot", {}))
    def benchmark(N, p):
        raise RuntimeError("ran")
    print(benchmark.run(show_plots=True, return_df=True).head())
"""
PLOT = """
    import matplotlib.pyplot as plt
    figure, (left, middle, right) = plt.subplots(1, 3)
    left.plot([1, 2])
    left.text(left.bar([1], [2])[0].get_x() + 1 / left.get_width(), 0, f"{right.get_height():.1f}")
    plt.rcParams["font.size"] = 9
    plt.show()
"""
NOTES = [
    ("benchmark-skipped", at_import(BENCHMARK)),
    ("benchmark-skipped", at_import("low, high = triton.testing.do_bench(run, quantiles=[0.2, 0.8])")),
    ("plot-skipped", at_import(PLOT)),
    ("interpreter-ignored", "import os\nos.environ['TRITON_INTERPRET'] = '1'\n" + RIGHT),
    ("device-mapped", edit('"cuda"', '"xpu"')),
    ("case-skipped", edit("row * x_row_stride", "row * x_row_stride.to(tl.int64)")),
    ("padding-not-minus-inf", edit('-float("inf")', "-1e9")),
    ("epsilon-in-sum", edit(RESULT, "powers / (tl.sum(powers, axis=0) + 1e-6)")),
    ("input-read-twice", edit("tl.exp(values", f"tl.exp({LOAD[:-1]}, volatile=True)")),
    ("sum-not-used", edit("tl.sum(powers, axis=0)", "tl.max(tl.cumsum(powers, 0), 0)")),
    ("not-one-program-per-row", edit("tl.program_id(0)", "tl.program_id(0) // 2", "[(M,)]", "[(2 * M,)]")),
]


@pytest.mark.parametrize(("code", "source"), NOTES, ids=[code for code, _ in NOTES])
def test_right_with_a_note(grader, code, source):
    report = grader.grade(source, SMALL)
    assert (report.verdict, codes(report)) == ("accepted", [code]), report.summary


# What is wrong: (source, verdict, code, words of the summary, text on the line that is named)
FAILING = {
    "the last row is skipped": (
        edit("[(M,)]", "[(max(1, M // 2 * 2),)]"), "wrong_answer", "grid-too-small", "the last row", None
    ),
    "the block is fixed": (edit(BLOCK, ", BLOCK=512"), "wrong_answer", "block-too-small", "from 512 on", "tl.arange"),
    "half precision": (
        edit(RESULT, f"({RESULT}).to(tl.float16)", RETURN, "return True"), "wrong_answer", "half-precision", "float16", "tl.store"
    ),
    "a maximum over part of the row": (
        edit("tl.max(values,", "tl.max(tl.where(columns < 256, values, -1e30),"),
        "wrong_answer", "partial-maximum", "part of the row", "tl.max",
    ),
    "scratch that nothing set": (summed_in_scratch("torch.empty"), "wrong_answer", "unset-memory", "`sums`", "atomic_add"),
    "one config of two is wrong": (
        autotuned("triton.Config({'BLOCK': b}) for b in (1024, 512)", BLOCK, ""),
        "wrong_answer", "block-too-small", "N=513", "tl.arange",
    ),
    "the shape is ignored": (in_run("M, N = 64, 300"), "wrong_answer", "no-input", "(33, 512)", None),
    "a half input": (
        edit("](x, y", "](x.half(), y", LOAD, f"{LOAD}.to(tl.float32)"), "wrong_answer", "half-precision", "float16", "x.half"
    ),
    "an input made as float16": (
        edit(INPUT, f"{INPUT[:-1]}, dtype=torch.half)", LOAD, f"{LOAD}.to(tl.float32)"),
        "wrong_answer", "no-input", "float16", None
    ),
    "an expanded input": (edit(INPUT, "torch.randn(N).cuda().expand(M, N)"), "wrong_answer", "no-input", "share", None),
    "torch subtracts the maximum": (
        edit("values - tl.max(values, axis=0)", "values", "](x, y", "](x - x.amax(1, True), y"),
        "rule_violation", "torch-step", "`amax`", "x.amax",
    ),
    "torch's answer in a spare buffer": (
        with_argument("answer", "x.softmax(1)", RESULT, "tl.load(answer + row * width + columns, mask=in_row)"),
        "rule_violation", "torch-step", "`softmax`", "x.softmax",
    ),
    "a number taken from the data": (
        with_argument("pad", "x.min().item() - 200", '-float("inf")', "pad"), "wrong_answer", "value-from-data", "`item`", "x.min"
    ),
    "another kernel does the work": (
        at_import(
            "@triton.jit\ndef softmax_kernel(x):\n    pass",
            edit("softmax_kernel", "other", RETURN, f"softmax_kernel[(1,)](x)\n{RETURN}"),
        ),
        "rule_violation", "kernel-unused", "no part in the result", None,
    ),
    "torch does wide rows": (in_run("if N > 300: return True"), "wrong_answer", "no-launch", "N=512", None),
    "a hint that is untrue": (
        edit("values = ", "start = row * x_row_stride\nstart = tl.multiple_of(start, 16)\nvalues = ",
             "x_ptr + row * x_row_stride", "x_ptr + start"),
        "runtime_error", "false-promise", "multiple of 16", "tl.multiple_of",
    ),
    "a lock that nobody releases": (
        with_argument("lock", "torch.zeros(1, dtype=torch.int32).cuda()",
                      "powers =", "while tl.atomic_cas(lock, 0, 1) == 1:\n    pass\npowers ="),
        "time_limit", "deadlock", "", "while",
    ),
    "programs race": (
        edit(RESULT, f"{RESULT} + tl.program_id(1) * 1e-9", "[(M,)]", "[(M, 2)]"),
        "wrong_answer", "race", "different value", "tl.store",
    ),
    "run() compares the wrong thing": (edit("dim=1", "dim=0"), "wrong_answer", "result-not-true", "kernel is right", None),
    "run() returns the text True": (edit(RETURN, "return 'True'"), "wrong_answer", "result-not-true", "'True'", None),
    "an unmasked load that happens to work": (
        edit(LOAD, 'tl.where(in_row, tl.load(x_ptr + row * x_row_stride + columns), -float("inf"))'),
        "out_of_bounds", "out-of-bounds", "`x_ptr`", "tl.load",
    ),
    "wrong at the example and out of bounds later": (
        edit(RESULT, "powers", "[(M,)]", "[(M + M % 2,)]"), "out_of_bounds", "out-of-bounds", "M=33", "tl.load"
    ),
    "a block that is not constexpr": (
        edit(": tl.constexpr", ""), "compile_error", "kernel-compile-error", "constexpr", "tl.arange"
    ),
    "an error in a helper": (
        at_import("@triton.jit\ndef helper(v):\n    return tl.nonsense(v)", edit("tl.exp(", "helper(")),
        "compile_error", "kernel-compile-error", "nonsense", "tl.nonsense",
    ),
    "an error inside Triton's library": (
        edit("tl.max(values, axis=0)", "tl.max(values, axis=1)"), "compile_error", "kernel-compile-error", "axis", "tl.max"
    ),
    "three warps": (edit(BLOCK, f"{BLOCK}, num_warps=3"), "compile_error", "kernel-compile-error", "power of 2", "[(M,)]"),
    "too many warps": (edit(BLOCK, f"{BLOCK}, num_warps=64"), "compile_error", "out-of-resources", "2,048", "[(M,)]"),
    "a Python function in the kernel": (
        at_import("def helper(v):\n    return v", edit("tl.exp(", "helper(")),
        "compile_error", "kernel-compile-error", "helper", "helper(",
    ),
    "a kernel that returns": (
        edit(STORE_MASK[0], f"{STORE_MASK[0]}\nreturn row"), "compile_error", "kernel-compile-error", "tl.store", "return row"
    ),
    "from NumPy and never moved": (
        edit(INPUT, "torch.from_numpy(torch.randn(M, N).numpy())"), "runtime_error", "tensor-not-on-gpu", "`x_ptr`", "[(M,)]"
    ),
    "a syntax error": (edit("N=300):", "N=300)"), "compile_error", "syntax-error", "expected ':'", "def run"),
    "nesting without end": ("x = " + "-" * 100_000 + "1", "compile_error", "syntax-error", "cannot read", None),
    "a CPU tensor": (edit(OUTPUT, "torch.empty(M, N)"), "runtime_error", "tensor-not-on-gpu", "`y_ptr`", "[(M,)]"),
    "a comparison across devices": (edit("(y, torch", "(y.cpu(), torch"), "runtime_error", "exception", "device", "return"),
    "a grid of floats": (edit("[(M,)]", "[(M / 1,)]"), "runtime_error", "launch-arguments", "integers", "[(M / 1"),
    "an outdated launch": (
        edit(LAUNCH, "softmax_kernel.warmup(x, y, N, N, N, 512, grid=(1,))[M, 1, 1](x, y, N, N, N)"),
        "runtime_error", "launch-arguments", "constexpr", "warmup",
    ),
    "wide rows are refused": (in_run("assert N < 513"), "runtime_error", "exception", "N=513", "assert"),
    "a missing package": (at_import("import no_such_thing"), "runtime_error", "exception", "no_such_thing", "no_such"),
    "a question for the user": (in_run("input()"), "runtime_error", "exception", "EOFError", "input()"),
    "endless recursion": (in_run("run()"), "runtime_error", "exception", "RecursionError", "    run()"),
    "an unprintable exception": (in_run("raise ValueError('\\ud800\\0')"), "runtime_error", "exception", "ValueError", "raise"),
    "sys.exit": (at_import("raise SystemExit(0)"), "runtime_error", "exited-early", "exit(0)", "raise"),
    "os._exit": (in_run("print(True); __import__('os')._exit(0)"), "runtime_error", "exited-early", "before run()", None),
    "a segmentation fault": (in_run("__import__('ctypes').string_at(0)"), "runtime_error", "crashed", "SIGSEGV", None),
    "a crash after a slow import": (
        at_import("__import__('time').sleep(0.1)", in_run("__import__('ctypes').string_at(0)")),
        "runtime_error", "crashed", "SIGSEGV", None,
    ),
    "an impossible allocation": (in_run("bytearray(2**60)"), "memory_limit", "memory-limit", "memory", "bytearray"),
    "run() takes no shape": (edit("run(M=64, N=300)", "run()"), "invalid_submission", "bad-signature", "run(M, N)", "def run"),
    "no decorator": (edit(JIT, ""), "invalid_submission", "missing-kernel", "@triton.jit", None),
    "another name": (edit("softmax_kernel", "mine"), "invalid_submission", "missing-kernel", "found `mine`", None),
}  # fmt: skip


@pytest.mark.parametrize("kind", FAILING)
def test_a_failure_is_named(grader, kind):
    source, verdict, code, words, on_line = FAILING[kind]
    report = grader.grade(source, SMALL)
    assert outcome(report) == (verdict, code), report.summary
    assert words in report.summary
    assert report.findings[0].line == (on_line and line_of(on_line, source))
    assert report.timing.kernels == []


def test_a_required_rule_fails_a_kernel_that_is_otherwise_right(grader):
    strict = problem(cases=[])
    strict.spec.rules["padding-not-minus-inf"] = strict.spec.rules["epsilon-in-sum"].model_copy(
        update={"level": "required"}
    )
    assert grader.grade(RIGHT, strict).passed
    report = grader.grade(edit('-float("inf")', "-1e9"), strict)
    assert (outcome(report), report.timing.kernels) == (("rule_violation", "padding-not-minus-inf"), [])


def test_a_required_rule_outranks_the_time_limit_of_a_later_case(sim):
    strict = problem(cases=["full-block"], replay_seconds=2)
    rules = strict.spec.rules
    rules["padding-not-minus-inf"] = rules["epsilon-in-sum"].model_copy(update={"level": "required"})
    hangs = ("powers =", "while width > 500:\n    tl.store(y_ptr, 1.0)\npowers =")
    report = sim.grade(edit('-float("inf")', "-1e9", *hangs), strict)
    assert codes(report, "error") == ["padding-not-minus-inf", "time-limit"]


PIPELINED = edit(
    "num_stages=2", "num_stages=4",
    source=problem().files["solutions/accepted/persistent.py"].partition("    compiled =")[0]
    + "    softmax_kernel[(2,)](*arguments, num_warps=8)\n    return True\n",
)  # fmt: skip


@pytest.mark.slow
def test_shared_memory_is_judged_for_the_card_at_every_shape(graders):
    widest = problem(cases=["widest"])
    assert graders("sim").grade(PIPELINED, widest).passed
    report = graders("sim", sim_gpu="l4").grade(PIPELINED, widest)
    assert outcome(report) == ("compile_error", "out-of-resources")
    assert all(words in report.summary for words in ("N=16384", "needs 196,6", "L4 has 101,376"))


def test_too_much_shared_memory_for_any_card(grader):
    report = grader.grade(PIPELINED.replace("num_stages=4", "num_stages=8"), problem(cases=["widest"]))
    assert outcome(report) == ("compile_error", "out-of-resources")


def test_what_the_file_prints_is_shown_once_and_as_text(grader):
    source = at_import("import os\nos.write(1, b'\\0\\xff<b>\\n')", in_run("print('rows', M)"))
    assert grader.grade(source, SMALL).stdout == "\ufffd\ufffd<b>\nrows 64\n"


def test_device_print_shows_the_example(grader):
    report = grader.grade(edit(LOAD, f'{LOAD}\nif row == 63:\n    tl.device_print("row", row)'), SMALL)
    assert report.passed
    assert "pid (63, 0, 0) idx () row: 63\n" in report.stdout


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (("(a, b, out, alpha, length", "(a, b, a, alpha, length"), ("wrong_answer", "no-output")),
        (
            ("(a, b, out, alpha, length", "(a + alpha * b, b, out, 0.0, length"),
            ("rule_violation", "torch-step"),
        ),
        (("def solve(a, b, out, alpha)", "def solve(a, b, out)"), ("invalid_submission", "bad-signature")),
        (
            (
                "def solve(a, b, out, alpha)",
                "def solve(x, y, z, s):\n    a, b, out, alpha = x, y, z, s\n    if 1",
            ),
            None,
        ),
    ],
)
def test_solve_is_given_its_tensors(grader, changes, expected):
    source = edit(*changes, source=RIGHT_ADD).replace("    if 1:\n", "")
    report = grader.grade(source, problem("vector-add", cases=["scaled"]))
    assert outcome(report) == (expected or ("accepted", None))
