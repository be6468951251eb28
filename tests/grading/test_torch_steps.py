"""What torch does around the launches: replayed where it is allowed, and named where it is not."""

import dataclasses

import pytest

from support import operators
from support.submissions import (
    LAUNCH,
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
from warpgrade import scoring

pytestmark = pytest.mark.internals

ADD = problem("vector-add", cases=["scaled"])
KERNELS = (
    RIGHT_ADD.partition("def solve")[0].replace("import triton\n", "import torch\nimport triton\n")
    + """
@triton.jit
def accumulate(source, target, scale, length):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.atomic_add(target + at, scale * tl.load(source + at, at < length), at < length)


@triton.jit
def in_assembly(source, target):
    value = tl.load(source + tl.arange(0, 1))
    tl.store(target + tl.arange(0, 1), tl.inline_asm_elementwise("neg.f32 $0, $1;", "=f,f", [value], tl.float32, True, 1))


def add(a, b, out, alpha):
    add_kernel[(triton.cdiv(len(a), 1024),)](a, b, out, alpha, len(a), 1024)
    return out


def add_to(source, target, scale):
    accumulate[(triton.cdiv(len(source), 256),)](source, target, scale, len(source))

"""
)


def solving(body):
    return KERNELS + "\ndef solve(a, b, out, alpha):\n    " + body.replace("; ", "\n    ") + "\n"


def allowing(which, *names, **others):
    return dataclasses.replace(
        which, spec=which.spec.model_copy(update={"allow_torch": list(names), **others})
    )


RIGHT_BODIES = {
    "cleared between launches": "add(a, b, out, 0.0); add_to(b, out, alpha); add(a, b, out, 0.0); add_to(b, out, alpha)",
    "two halves add up": "add(a, b, out, 0.0); add_to(b, out, alpha / 2); add_to(b, out, alpha / 2)",
    "parts of a buffer get different fills": (
        "both = a.new_empty(2, len(a)); both[0] = 0; both[1] = 1; add_to(b, both[0], alpha); add(a, both[0], out, 1.0)"
    ),
    "a table worked out by torch": "add(a, b, out, alpha); add_to(torch.arange(len(a)).cuda().sin() * 0, out, 1.0)",
    "an operation off the table": "add(a, b, out, alpha); add_to(torch.tensor([1]).cuda().bincount()[:1], out, 1.0)",
    "a self-test afterwards": "add(a, b, out, alpha); torch.testing.assert_close(out, a + alpha * b)",
    "a self-test before": "assert add(a[:2] * 2, b[:2] * 0, a.new_empty(2), 1.0).equal(2 * a[:2]); add(a, b, out, alpha)",
    "torch's answer is overwritten": "torch.add(a, b, alpha=alpha, out=out); add(a, b, out, alpha)",
    "assembly whose result is not used": "in_assembly[(1,)](a, a.new_empty(1)); add(a, b, out, alpha)",
    "timed in a loop": "for _ in range(200): add(a, b, out, alpha)",
    "in inference mode": "with torch.inference_mode(): add(a.contiguous(), b.reshape(-1), out, alpha)",
}  # fmt: skip


@pytest.mark.parametrize("kind", RIGHT_BODIES)
def test_right_with_fills_alone(grader, kind):
    report = grader.grade(solving(RIGHT_BODIES[kind]), allowing(ADD, "fill"))
    assert (report.verdict, set(codes(report)) - {"torch-time"}) == ("accepted", set()), report.summary


# (body, the name that is given, the class)
STEPS = [
    ("add(a.clone(), b, out, alpha)", "clone", "move"),
    ("out.copy_(add(a, b, torch.empty_like(out, dtype=torch.float64), alpha))", "copy_", "move"),
    ("add(torch.cat([a[:1], a[1:]]), b, out, alpha)", "cat", "move"),
    ("add(a, torch.nn.functional.pad(b, (0, 5)), out, alpha)", "pad", "move"),
    ("add(a, b * alpha, out, 1.0)", "mul", "pointwise"),
    ("add(a, b, out, -alpha); out.sub_(b, alpha=-2 * alpha)", "sub_", "pointwise"),
    ("add(a, b[None].sum(0), out, alpha)", "sum", "reduce"),
    ("add(a, (b[:, None] @ b.new_ones(1, 1))[:, 0], out, alpha)", "matmul", "matmul"),
    ("add(a, torch.nn.functional.avg_pool2d(b[None, None], 1)[0, 0], out, alpha)", "avg_pool2d", "layers"),
]


@pytest.mark.parametrize(("body", "name", "kind"), STEPS, ids=[name for _, name, _ in STEPS])
def test_a_step_is_named_unless_its_class_is_allowed(grader, body, name, kind):
    source = solving(body)
    others = {"fill", "move", "pointwise", "reduce", "matmul", "layers"} - {kind}
    report = grader.grade(source, allowing(ADD, *sorted(others)), mode="sample")
    assert (report.verdict, codes(report)) == ("rule_violation", ["torch-step"]), report.summary
    assert f"`{name}`" in report.summary
    assert report.findings[0].line == source.count("\n")
    assert report.failure.actual is None
    assert grader.grade(source, allowing(ADD, kind)).passed


def test_a_single_operation_can_be_allowed(grader):
    only_sum = allowing(ADD, "sum")
    assert grader.grade(solving("add(a, b[None].sum(0), out, alpha)"), only_sum).passed
    report = grader.grade(solving("add(a, b[None].amax(0), out, alpha)"), only_sum)
    assert report.findings[0].message == (
        "`amax` runs in torch, and this problem wants that done in a kernel. It leaves to torch only fills and `sum`."
    )
    assert scoring.share(report, only_sum.spec, "groups") == 0


@pytest.mark.parametrize(
    "body",
    [
        "add(a, b[(b != b).long() + torch.arange(len(b)).cuda()], out, alpha)",
        "add(a, b, out, 0.0); out.index_put_((torch.arange(len(b)).cuda(),), b, accumulate=True)",
        "add(a, torch.fft.ifft(torch.fft.fft(b)).real.contiguous(), out, alpha)",
    ],
    ids=["picks by the data", "adds as it moves", "off the table"],
)
def test_a_move_that_computes_is_no_move(grader, body):
    report = grader.grade(solving(body), allowing(ADD, "move", "ne", "add"), mode="sample")
    assert outcome(report) == ("rule_violation", "torch-step")


def test_a_copy_is_noted_and_timed(grader, device):
    source = solving("add(a.clone(), b, out, alpha)")
    report = grader.grade(source, ADD)
    note = report.findings[0]
    assert (report.passed, note.code, note.line) == (True, "torch-copy", line_of("a.clone", source))
    example = report.performance[0]
    assert example.bytes_moved == example.bytes_minimum * 5 // 3
    assert (example.torch_share is None) if device == "sim" else (0 < example.torch_share <= 1)


WRONG_BODIES = {
    "launched twice": ("add(a, b, out, 0.0); add_to(b, out, alpha); add_to(b, out, alpha)", "wrong-values"),
    "cleared afterwards": ("add(a, b, out, alpha); out.zero_()", "no-output"),
    "partly cleared afterwards": ("add(a, b, out, alpha); out[-1] = 0", "wrong-values"),
    "an input is cleared first": ("a[0] = 0; add(a, b, out, alpha)", "wrong-values"),
    "a fill hides a short grid": ("out.zero_(); add_kernel[(1,)](a, b, out, alpha, len(a), 1024)", "grid-too-small"),
    "never copied back": ("add(a, b, torch.empty_like(out), alpha)", "no-output"),
    "a value taken by Python": ("add(a, b, out, alpha); out[0] = a[0].item() + alpha * b[0].item()", "value-from-data"),
    "NumPy takes part": ("add(a, torch.from_numpy(b.cpu().numpy() * alpha).cuda(), out, 1.0)", "value-from-data"),
}  # fmt: skip


@pytest.mark.parametrize("kind", WRONG_BODIES)
def test_wrong_as_it_was_written(grader, kind):
    body, code = WRONG_BODIES[kind]
    source = solving(body)
    report = grader.grade(source, ADD)
    assert outcome(report) == ("wrong_answer", code), report.summary
    if code == "value-from-data":
        assert report.findings[0].line == source.count("\n")


def test_an_assertion_about_the_data_is_not_blamed(grader):
    source = solving("assert a.isfinite().all(); add(a, b, out, 1.0)")
    report = grader.grade(source, ADD)
    assert (outcome(report), codes(report, "warning")) == (
        ("wrong_answer", "wrong-values"),
        ["recorded-number"],
    )


def test_a_large_table_from_import_is_named(grader):
    source = (
        solving("add(a, b, out, alpha); add_to(TABLE[:1], out, 1.0)") + "TABLE = torch.arange(1e5).cuda()"
    )
    assert "tensor-not-kept" in codes(grader.grade(source, ADD), "warning")
    assert grader.grade(source.replace("1e5", "1e3"), ADD).passed


DEMOS = {
    "assembly": "x = torch.ones(1).cuda()\nin_assembly[(1,)](x, x)\nassert x.item() == -1",
    "torch": "x = torch.rand(5).cuda()\nassert add(x.softmax(0), x, x * 0, 0.0).sum().item() > 0.99",
}


@pytest.mark.parametrize("kind", DEMOS)
def test_a_demo_at_import_breaks_no_rule(grader, kind):
    source = solving("add(a, b, out, alpha)").replace("\ndef solve", f"{DEMOS[kind]}\n\ndef solve")
    report = grader.grade(source, ADD)
    assert (report.verdict, codes(report)) == ("accepted", []), report.summary


def test_a_stray_read_in_a_demo_is_a_warning(sim):
    demo = "x = torch.ones(3).cuda()\nadd_kernel[(1,)](x, x, x.new_empty(4), 1.0, 4, 4)"
    report = sim.grade(solving("add(a, b, out, alpha)") + demo, ADD)
    assert (report.verdict, codes(report, "warning")) == ("accepted", ["faulty-demo"])


def test_assembly_on_the_way_to_the_result_is_refused(grader):
    source = solving("add(a, b, out, alpha); in_assembly[(1,)](out, out); in_assembly[(1,)](out, out)")
    report = grader.grade(source, ADD)
    assert outcome(report) == ("rule_violation", "forbidden-operation")
    assert report.findings[0].line == line_of("inline_asm", source)


BY_OTHERS = "out.zero_(); add_to(a, out, 1.0); add_to(b, out, alpha)"


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (f"if alpha > 0: return add(a, b, out, alpha); {BY_OTHERS}", None),
        (f"if alpha < 0: return add(a, b, out, alpha); {BY_OTHERS}", None),
        (BY_OTHERS, "kernel-not-launched"),
        (f"add(a, b, out, alpha); {BY_OTHERS}", "kernel-unused"),
        (f"{BY_OTHERS}; add_kernel[(1,)](a, b, out, alpha, 0, 16)", "kernel-unused"),
        (f"{BY_OTHERS}; add(a, b, out, alpha)", None),
    ],
)
def test_the_named_kernel_must_have_a_part_in_some_case(grader, body, code):
    report = grader.grade(solving(body), ADD)
    assert outcome(report) == (("rule_violation", code) if code else ("accepted", None)), report.summary


def test_a_sample_only_warns_that_the_named_kernel_is_yet_to_serve(grader):
    report = grader.grade(solving(BY_OTHERS), ADD, mode="sample")
    assert (report.verdict, codes(report, "warning")) == ("accepted", ["kernel-not-launched"])


INPUT = 'torch.randn(M, N, device="cuda")'
BY_NUMPY = "return bool(abs(y.cpu().numpy() - x.softmax(1).cpu().numpy()).max() < 1e-6)"
IN_RUN = {
    "a scaled input from the CPU": edit(INPUT, "(torch.randn(M, N) * 3 + 1).cuda()"),
    "compared on the CPU in float64": edit(
        RETURN, "return torch.allclose(y.cpu().double(), x.cpu().double().softmax(1))"
    ),
    "compared by a difference": edit(RETURN, "return bool((y - x.softmax(1)).abs().max() < 1e-6)"),
    "compared by NumPy": edit(RETURN, BY_NUMPY),
    "its sums are checked too": edit(RETURN, f"assert torch.allclose(y.sum(1), y.new_ones(M))\n{RETURN}"),
    "the reference comes first": edit(RETURN, "return torch.allclose(torch.softmax(x, dim=1), y)"),
    "a launch for each row": edit(
        LAUNCH, "for i in range(M):\n    " + LAUNCH.replace("M,)](x, y", "1,)](x[i], y[i]")
    ),
}


@pytest.mark.parametrize("kind", IN_RUN)
def test_what_run_does_to_make_and_check_its_tensors_is_no_step(grader, kind):
    report = grader.grade(IN_RUN[kind], allowing(SMALL, "fill"))
    assert (report.verdict, codes(report)) == ("accepted", []), report.summary


NO_MAXIMUM = ("values - tl.max(values, axis=0)", "values")
HELPED = {
    "amax": edit(*NO_MAXIMUM, "](x, y", "](x - x.amax(1, True), y"),
    "max": edit(*NO_MAXIMUM, "](x, y", "](x - x.max(1, True)[0], y", RETURN, BY_NUMPY),
    "sum": edit(RESULT, "powers", RETURN, f"y = y / y.sum(1, True)\n{RETURN}"),
    "softmax": in_run(f"if N > 300: return torch.allclose((x := {INPUT}).softmax(1), x.softmax(-1))"),
}


@pytest.mark.parametrize("name", HELPED)
def test_torchs_help_in_run_is_named_on_its_line(grader, name):
    report = grader.grade(HELPED[name], SMALL)
    assert outcome(report) == ("rule_violation", "torch-step"), report.summary
    assert f"`{name}` runs in torch" in report.summary
    assert f".{name}(1" in report.findings[0].source_line


@pytest.mark.parametrize(
    "padding",
    [
        "torch.nn.functional.pad(x, (0, 3), value=-float('inf'))",
        "x.new_full((M, N + 3), -float('inf'))\nwide[:, :N] = x",
    ],
)
def test_padding_in_run_is_a_move(grader, padding):
    launch = f"wide = {padding}\nout = torch.empty_like(wide)\n"
    launch += (
        "softmax_kernel[(M,)](wide, out, N + 3, N + 3, N + 3, triton.next_power_of_2(N + 3))\ny = out[:, :N]"
    )
    report = grader.grade(source := edit(LAUNCH, launch), SMALL)
    assert (report.verdict, codes(report)[0]) == ("accepted", "torch-copy"), report.summary
    assert outcome(grader.grade(source, allowing(SMALL, "fill"))) == ("rule_violation", "torch-step")


def test_the_result_in_run_is_the_one_that_it_compares(grader):
    again = "z = torch.empty_like(y)\n" + LAUNCH.replace("(x, y", "(x if N == 300 else y, z")
    source = edit(RETURN, f"{again}\n{RETURN.replace('(y', '(z')}")
    assert outcome(grader.grade(source, SMALL))[0] == "wrong_answer"


KEPT = {
    "a block size": edit("triton.next_power_of_2(N)", "kept.setdefault(0, triton.next_power_of_2(N))"),
    "a compiled kernel": edit(
        LAUNCH,
        "arguments = (x, y, N, N, N, block := triton.next_power_of_2(N))\n"
        "kept.setdefault(block, softmax_kernel.warmup(*arguments, grid=(1,)))[M, 1, 1](*arguments)",
    ),
    "an output": edit(
        "torch.empty_like(x)", "kept.setdefault(0, torch.empty_like(x)).view(-1)[: M * N].view(M, N)"
    ),
}


@pytest.mark.parametrize("kind", KEPT)
def test_a_file_that_is_wrong_after_an_earlier_call_is_warned_or_failed(grader, kind):
    source = at_import("kept = {}", KEPT[kind])
    report = grader.grade(source, SMALL)
    assert (report.verdict, codes(report, "warning")) == ("accepted", ["wrong-after-earlier-call"]), (
        report.summary
    )
    assert "wrong after an earlier call" in report.findings[0].message
    report = grader.grade(source, allowing(SMALL, later_calls="required"))
    assert (outcome(report), report.timing.kernels) == (("wrong_answer", "wrong-after-earlier-call"), [])


@pytest.mark.parametrize("slowly", ["", "__import__('time').sleep(0.1)"], ids=["imported again", "forked"])
def test_a_sum_that_is_zeroed_only_once_is_warned(grader, slowly):
    body = "total = kept.setdefault(len(a), torch.zeros_like(a)); add_to(b, total, alpha); add(a, total, out, 1.0)"
    report = grader.grade(solving(body) + f"kept = {{}}\n{slowly}", ADD)
    assert (report.verdict, codes(report, "warning")) == ("accepted", ["wrong-after-earlier-call"])


def test_a_cache_with_the_right_key_is_not_warned(grader):
    source = at_import(
        "kept = {}", edit("torch.empty_like(x)", "kept.setdefault((M, N), torch.empty_like(x))", source=RIGHT)
    )
    assert codes(grader.grade(source, allowing(SMALL, later_calls="required"))) == []


# Each is a tensor of a's shape, in float32 and in float64.
LAYERS = [
    "F.batch_norm(a.view(-1, 4), None, None, training=True).flatten()",
    "F.batch_norm(a.view(-1, 4), a[:4], a[:4].exp()).flatten()",
    "F.instance_norm(a.view(2, 2, -1)).flatten()",
    "F.scaled_dot_product_attention(*[a.view(1, 1, -1, 8)] * 3, scale=0.5).flatten()",
    "F.scaled_dot_product_attention(a.view(1, 4, -1, 8), *[b.view(1, 2, -1, 8)] * 2, enable_gqa=True).flatten()",
    "F.logsigmoid(a)",
    "F.fold(F.unfold(a.view(1, 1, 8, -1), 3), (8, 32), 3).flatten()",
    "F.interpolate(a[:64].view(1, 1, 8, 8), scale_factor=2, mode='bilinear').flatten()",
    "F.triplet_margin_loss(a[None], b[None], -a[None], margin=9.0) + F.smooth_l1_loss(a, b) + a.median() + a",
]


def with_all_of_torch(expressions):
    body = " + ".join(f"({one})" for one in expressions)
    toml = """
        entry = { returns = "layers" }
        allow_torch = ["move", "pointwise", "reduce", "matmul", "layers"]
        atol_scales = true
        inputs = { a = { shape = [256] }, b = { shape = [256] } }
        outputs.out = { shape = [256] }
        cases = [{ name = "example", group = "all", shape = {}, timed = true }]
    """
    code = f"""
        F = torch.nn.functional
        make_inputs = lambda draw: {{"a": torch.randn(256), "b": torch.randn(256)}}
        expected = lambda a, b: ({body}) * b
    """
    answer = f"F = torch.nn.functional\ndef layers(a, b):\n    return multiply({body}, b)\n"
    return operators.source(answer), operators.problem_of(toml, code)


def test_torchs_layers_are_repeated_whichever_operator_the_device_picks(grader):
    report = grader.grade(*with_all_of_torch(LAYERS))
    assert report.passed, report.summary


def test_a_step_that_cannot_be_repeated_breaks_no_rule_where_torch_may_do_anything(grader):
    report = grader.grade(*with_all_of_torch(["F.prelu(a, b[:1])"]))
    assert (codes(report, "error"), report.summary.endswith("cannot repeat torch's `prelu`.")) == (
        ["unsupported-call"],
        True,
    )
