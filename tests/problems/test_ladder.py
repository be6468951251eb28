"""The bundled problems, and what grading does with a problem's optional parts.

Each problem's check grades its solutions on every case, and no other test grades them all again. A changed
solution meets only the example and the one case that shows its point. Which code fits each mistake is model-labelled.
"""

import dataclasses
import re
from pathlib import Path

import pytest

from support.submissions import RIGHT, RIGHT_ADD, SMALL, codes, edit, outcome, problem
from warpgrade import UsageError
from warpgrade.authoring.check import check_problem
from warpgrade.grading.running.run import Request
from warpgrade.problems.folder import Problem, bundled_slugs, find_problem

ROOT = Path(__file__).parents[2]
LADDER = {slug: find_problem(slug) for slug in bundled_slugs()}


def solution(slug, name, *changes):
    """One of the problem's solutions, with old and new texts in turn."""
    (source,) = (text for path, text in LADDER[slug].files.items() if path.endswith(f"/{name}.py"))
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in source, old
        source = source.replace(old, new)
    return source


def grade_at(grader, slug, case, source):
    return grader.grade(source, without_reference(problem(slug, cases=[case])), seed=1)


def without_reference(whole):
    files = {name: text for name, text in whole.files.items() if name != "reference.py"}
    return dataclasses.replace(whole, files=files)


def test_no_python_outside_the_problems_names_one_but_as_the_default():
    quoted = re.compile("|".join(f"[\"']{slug}[\"'/]" for slug in LADDER))
    sources = (path for folder in ("app", "sandbox") for path in (ROOT / folder).rglob("*.py"))
    found = {(path.name, name) for path in sources for name in quoted.findall(path.read_text())}
    # torch has such names too.
    about_torch = {"autocast.py", "placement.py", "plan.py", "probing.py", "torch_operations.py"}
    assert {one for one in found if one[0] not in about_torch} == {("basics.py", '"softmax"')}


def test_each_rung_has_its_place_and_its_pages():
    assert len({rung.spec.order for rung in LADDER.values()}) == len(LADDER)
    table = re.findall(r"^\| (\d+) \| \[`([\w-]+)`\]", (ROOT / "docs/problems.md").read_text(), re.MULTILINE)
    assert [(int(order), slug) for order, slug in table] == sorted(
        (r.spec.order, r.slug) for r in LADDER.values()
    )
    for slug, rung in LADDER.items():
        for page in ("statement.md", "background.md", "walkthrough.md"):
            prose = re.sub(r"```.*?```|`[^`]*`", "", rung.files[page], flags=re.DOTALL)
            assert prose.count("$") % 2 == 0, (slug, page)
            assert not re.search(r"<[a-zA-Z/]", prose), (slug, page)


@pytest.mark.parametrize("slug", LADDER)
def test_a_statement_gives_every_tolerance_and_required_rule(slug):
    spec, statement = LADDER[slug].spec, LADDER[slug].files["statement.md"]
    stated = {(name, float(value)) for name, value in re.findall(r"`([ra]tol)=([^`]+)`", statement)}
    own = (one.tolerance for one in (*spec.outputs.values(), *spec.cases) if one.tolerance)
    tolerances = [*spec.replay_draws(), *own]
    assert stated == {(name, getattr(one, name)) for one in tolerances for name in ("rtol", "atol")}
    assert all(f"`{code}`" in statement for code, rule in spec.rules.items() if rule.level == "required")


# For each wrong solution: the code that names its mistake, which must be its first finding.
NAMED = {
    "fahrenheit": {
        "indexes_the_pointer": "kernel-compile-error",
        "adds_first": "offset-added-first",
        "loads_one_value": "first-value-only",
    },
    "moving-average": {
        "mask_too_long": "out-of-bounds",
        "loads_the_first_block": "first-block-again",
        "no_brackets": "only-last-divided",
    },
    "distance-table": {
        "no_new_axes": "kernel-compile-error",
        "masks_only_the_shops": "out-of-bounds",
        "loads_x_twice": "coordinates-mixed",
    },
    "vector-add": {
        "no_mask": "out-of-bounds",
        "grid_rounds_down": "grid-too-small",
        "ignores_alpha": "alpha-ignored",
    },
    "transpose": {
        "returns_a_view": "result-not-contiguous",
        "forgets_to_turn": "tile-not-turned",
        "plain_copy": "order-unchanged",
    },
    "row-sum": {
        "fixed_block": "first-block-only",
        "overwrites_the_total": "last-block-only",
        "output_not_zeroed": "unset-memory",
    },
    "dropout": {
        "fixed_seed": "check-failed",
        "same_numbers_in_each_block": "check-failed",
        "forgets_to_scale": "not-rescaled",
    },
    "softmax": {
        "block_not_a_power_of_two": "kernel-compile-error",
        "no_run": "missing-entry",
        "unmasked_store": "out-of-bounds",
        "torch_does_the_work": "torch-step",
        "tensor_on_the_cpu": "tensor-not-on-gpu",
        "fixed_block": "block-too-small",
        "no_maximum": "no-maximum",
        "not_normalised": "not-normalised",
        "pads_with_zero": "padding-in-sum",
    },
    "softmax-persistent": {
        "row_per_program": "no-row-loop",
        "loads_the_first_row": "same-row-each-turn",
        "keeps_the_maximum": "state-kept-between-rows",
    },
    "softmax-online": {
        "no_rescale": "missing-rescale",
        "starts_at_zero": "maximum-starts-at-zero",
        "block_by_block": "softmax-of-each-block",
    },
    "softmax-backward": {
        "like_a_sigmoid": "diagonal-only",
        "unweighted_sum": "sum-not-weighted",
        "pads_with_minus_infinity": "padding-in-sum",
    },
    "softmax-autograd": {
        "assumes_a_contiguous_gradient": "out-of-bounds",
        "forgets_the_chain_rule": "temperature-left-out",
        "saves_the_input": "input-saved",
    },
    "softmax-batched": {
        "ignores_dim": "wrong-dimension",
        "one_set_of_strides": "assumes-contiguous",
        "stores_with_the_inputs_strides": "out-of-bounds",
    },
    "cross-entropy": {
        "forgets_the_maximum": "maximum-not-restored",
        "softmax_then_log": "log-of-probability",
        "counts_every_row": "ignored-rows-counted",
    },
    "layer-norm": {
        "padding_not_cleared": "padding-in-variance",
        "epsilon_outside_the_root": "misplaced-epsilon",
        "divides_by_one_less": "sample-variance",
    },
    "rms-norm": {
        "dweight_from_the_raw_row": "dweight-not-normalised",
        "epsilon_outside_the_root": "misplaced-epsilon",
        "scale_as_a_constant": "scale-taken-as-constant",
    },
    "matmul": {
        "overwrites_the_total": "last-block-only",
        "whole_blocks_only": "tail-dropped",
        "assumes_row_major": "wrong-stride",
    },
    "attention": {
        "rescales_only_the_sum": "output-not-rescaled",
        "padding_keys_unmasked": "padding-keys-counted",
        "hides_the_diagonal": "causal-off-by-one",
    },
    "flash-attention": {
        "dk_not_scaled": "gradient-not-scaled",
        "lse_of_the_running_sum": "lse-without-maximum",
        "no_delta": "delta-left-out",
    },
    "matmul-fp8": {
        "forgets_to_turn": "tile-not-turned",
        "loads_by_tile_number": "offsets-count-tiles",
        "rounds_then_scales": "rounded-before-scaling",
    },
}

MINUS_INFINITY = 'other=-float("inf")'
GRADIENT = "y * (dy - tl.sum(y * dy, axis=0))"
# The mistakes and rules that no check shows: the problem, a case, the code, and a change to a solution.
SLIPS = [
    # An access out of bounds is the first finding, and its cause the next.
    ("vector-add", "example", "missing-mask", "no_mask"),
    ("softmax", "example", "missing-mask", "unmasked_store"),
    ("softmax-batched", "every-other", "wrong-stride", "stores_with_the_inputs_strides"),
    ("row-sum", "example", "padding-in-sum", "row_per_program", "other=0.0", MINUS_INFINITY),
    ("row-sum", "example", "tail-dropped", "atomic_pieces", "triton.cdiv(width, 256)", "width // 256", "256", "128"),
    ("softmax-persistent", "example", "no-maximum", "runs_of_rows", " - tl.max(values, axis=0)", ""),
    ("softmax-persistent", "example", "padding-in-sum", "runs_of_rows", MINUS_INFINITY, "other=0.0"),
    ("softmax-persistent", "example", "grid-not-persistent", "runs_of_rows", "(programs,)", "(rows,)"),
    ("softmax-persistent", "example", "grid-misfits-card", "runs_of_rows", "(programs,)", "(39,)"),
    ("softmax-online", "example", "no-maximum", "running_maximum", "tl.maximum(top, tl.max(values, axis=0))", "0.0"),
    ("softmax-online", "example", "padding-in-sum", "running_maximum", MINUS_INFINITY, "other=0.0"),
    ("softmax-online", "example", "inverted-rescale", "running_maximum", "top - new_top", "new_top - top"),
    ("softmax-online", "example", "block-too-wide", "running_maximum", "4096, num_warps=16", "32768, num_warps=32"),
    ("softmax-online", "example", "third-pass", "running_maximum",
        "values - new_top", "tl.load(x_row + columns, columns < width, -1e30) - new_top"),
    ("softmax-backward", "example", "input-read-twice", "tiles_of_rows"),
    ("softmax-backward", "example", "sum-left-out", "row_per_program", GRADIENT, "y * dy"),
    ("softmax-backward", "example", "sum-not-scaled", "row_per_program", GRADIENT, "y * dy - tl.sum(y * dy)"),
    ("softmax-backward", "example", "softmax-taken-again", "row_per_program", "    tl.store",
        "    y = tl.where(in_row, tl.exp(y), 0.0)\n    y /= tl.sum(y)\n    tl.store"),
    ("softmax-batched", "example", "no-maximum", "line_per_program", " - tl.max(values, axis=0)", ""),
    ("softmax-batched", "example", "padding-in-sum", "line_per_program", MINUS_INFINITY, "other=0.0"),
    ("cross-entropy", "example", "no-maximum", "row_in_one_block", " - tl.max(logits, axis=0)", ""),
    ("cross-entropy", "example", "wrong-sign", "row_in_one_block", "tl.log(total) - chosen", "chosen - tl.log(total)"),
    ("cross-entropy", "example", "padding-in-sum", "row_in_one_block", MINUS_INFINITY, "other=0.0"),
    ("cross-entropy", "vocabulary", "missing-rescale", "one_pass", " * tl.exp(top - new_top)", ""),
    ("cross-entropy", "no-class", "out-of-bounds", "one_pass", ", mask=counts", ""),
    ("layer-norm", "example", "divided-by-block", "row_per_program", "/ width", "/ BLOCK"),
    ("layer-norm", "example", "deviation-not-inverted", "row_per_program", "row, rstd)", "row, 1 / rstd)"),
    ("layer-norm", "example", "affine-left-out", "row_per_program", "weight + bias", "weight"),
    ("layer-norm", "example", "cancellation", "row_per_program", "centred * centred, axis=0) / width",
        "x * x) / width - mean * mean"),
    # A note is left out on a line that is blamed, so here the formula must do no harm.
    ("layer-norm", "example", "variance-from-squares", "row_per_program", "centred * centred, axis=0) / width",
        "centred * centred) / width + 1e-20 * (tl.sum(x * x) / width - mean * mean)"),
    ("matmul", "example", "tiles-not-advanced", "tile_per_program", "terms[:, None] * b_k", "(terms - start)[:, None] * b_k"),
    ("matmul", "example", "first-block-only", "tile_per_program", "range(0, K, BK)", "range(0, BK, BK)"),
    ("matmul", "ragged", "grid-too-small", "tile_per_program", "triton.cdiv(M, 64), triton.cdiv(N, 64)", "M // 64, N // 64"),
    ("matmul", "example", "narrow-accumulator", "tile_per_program", "tl.float32", "tl.float16", "b, total)",
        "b, total, out_dtype=tl.float16)"),
    ("matmul", "example", "dot-not-used", "tile_per_program", "tl.dot(a, b, total)", "total + tl.sum(a) * tl.sum(b)"),
    ("attention", "example", "scores-stored", "one_pass", "out_ptr,", "out_ptr, scores_ptr,",
        "v, out, length", "v, out, q.new_empty(heads, length, length), length", "top = new_top",
        "top = new_top; tl.store(scores_ptr + (tl.program_id(1) * length + queries) * length + keys[None, :], scores)"),
    ("attention", "example", "scale-ignored", "one_pass", " * scale", ""),
    ("attention", "causal", "causal-ignored", "one_pass", "scale, causal, depth", "scale, False, depth"),
    ("attention", "example", "missing-rescale", "one_pass", " * shrink", ""),
    ("attention", "example", "not-normalised", "one_pass", "out / total", "out"),
    ("attention", "example", "no-maximum", "one_pass", "tl.exp(scores - new_top)", "tl.exp(scores)", " * shrink", ""),
    ("fahrenheit", "example", "factor-left-out", "whole_block", "9 / 5", "(9 // 5)"),
    ("fahrenheit", "example", "one-value-at-a-time", "one_at_a_time"),
    ("moving-average", "example", "not-divided", "three_loads", " / 3", ""),
    ("moving-average", "example", "added-to-the-value", "three_loads", "second + third", "first + 1 + first + 2"),
    ("distance-table", "example", "no-root", "broadcast_the_places", "tl.sqrt", ""),
    ("distance-table", "example", "sides-added", "broadcast_the_places", "tl.sqrt(dx * dx + dy * dy)",
        "tl.abs(dx) + tl.abs(dy)"),
    ("transpose", "slice", "wrong-stride", "swapped_addresses", "x.stride(0)", "N"),
    ("dropout", "example", "wrong-factor", "number_per_column", "x / (1 - p)", "x / p"),
    ("softmax-autograd", "example", "sum-left-out", "follows_the_strides", " - tl.sum(y * dy, axis=0)", ""),
    ("softmax-autograd", "example", "no-maximum", "follows_the_strides", " - tl.max(x, axis=0)", ""),
    ("rms-norm", "example", "mean-subtracted", "partial_sums", "    r = tl.rsqrt",
        "    x = tl.where(in_row, x - tl.sum(x) / width, 0.0)\n    r = tl.rsqrt"),
    ("rms-norm", "example", "weight-left-out", "partial_sums", "dy * weight", "dy"),
    ("flash-attention", "example", "lse-in-base-two", "two_backward_kernels", "top + tl.log(total)",
        "top * 1.442695 + tl.log2(total)", "tl.exp(scores - lse", "tl.exp2(scores * 1.442695 - lse"),
    ("flash-attention", "causal", "backward-not-causal", "two_backward_kernels", "ctx.causal, depth", "False, depth"),
    ("flash-attention", "longest", "scores-stored", "two_backward_kernels", "torch.empty_like(lse)",
        "lse.new_empty(heads, length + 1, length)", "        ds = p * (tl.dot(dout, tl.trans(v)) - delta[:, None])",
        "        ds = p * (tl.dot(dout, tl.trans(v)) - delta[:, None])\n        room = tl.num_programs(1) * length\n"
        "        tl.store(delta_ptr + room + (tl.program_id(1) * length + queries)[:, None] * length + keys, p)"),
    ("matmul-fp8", "example", "scale-left-out", "described_on_the_host", " * b_scale[None, :]", ""),
    ("matmul-fp8", "example", "operands-widened", "described_on_the_host", "start])", "start]).to(tl.float16)",
        "BK=128", "BK=128, num_stages=2"),
    ("matmul-fp8", "example", "descriptors-not-used", "described_in_the_kernel", "a_tiles.load([top, start])",
        "tl.load(a_ptr + (top + tl.arange(0, BM))[:, None] * K + start + tl.arange(0, BK))"),
]  # fmt: skip


def test_every_wrong_solution_and_every_mistake_is_tried():
    for slug, rung in LADDER.items():
        wrong = re.findall(r"solutions/(?!accepted)\w+/(\w+)\.py", " ".join(rung.files))
        assert sorted(wrong) == sorted(NAMED[slug])
        assert len(wrong) >= 3
        tried = set(NAMED[slug].values()) | {slip[2] for slip in SLIPS if slip[0] == slug}
        assert slug == "softmax" or rung.spec.mistakes.keys() <= tried  # its own are in test_mutants.py


@pytest.mark.thorough("sim-flash-attention", "sim-rms-norm", "sim-attention", "sim-cross-entropy")
@pytest.mark.slow
@pytest.mark.parametrize("slug", LADDER)
def test_a_problem_passes_its_check_and_names_each_wrong_solutions_mistake(grader, device, slug):
    files = LADDER[slug].files
    report = check_problem(slug, files, grader, mutate=False)
    assert (report.faults, report.device) == ([], device)
    assert len(report.solutions) == sum(name.startswith("solutions/") for name in files)
    wrong = (result for result in report.solutions if result.expected != "accepted")
    assert {Path(result.file).stem: result.code for result in wrong} == NAMED[slug]


@pytest.mark.slow
@pytest.mark.parametrize("slip", SLIPS, ids=lambda slip: f"{slip[0]}/{slip[2]}")
def test_a_mistake_is_named(grader, slip):
    slug, case, code, name, *changes = slip
    report = grade_at(grader, slug, case, solution(slug, name, *changes))
    assert code in codes(report), report.summary
    assert set(codes(report)) & LADDER[slug].spec.mistakes.keys() <= {code}


BFLOAT16 = ".to(tl.bfloat16)"
AUTOTUNED = """@triton.autotune(
    [triton.Config({"BM": m, "BN": n, "BK": k}) for m, n, k in ((32, 64, 16), (64, 16, 64))], key=[], reset_to_zero=["c_ptr"]
)
@triton.jit"""
# Right by other routes than the solutions take.
ROUTES = {
    "scan": ("row-sum", "wide", "row_per_program", "tl.sum(values, axis=0)",
        "tl.sum(tl.where(columns == 0, tl.cumsum(values, 0, reverse=True), 0.0))"),
    "atomic-for-each-value": ("row-sum", "tall", "atomic_pieces", "row, tl.sum(values, axis=0)",
        "row + 0 * columns, values, mask=columns < width"),
    "bfloat16-dot": ("matmul", "deep", "tile_per_program", "tl.dot(a, b,", f"tl.dot(a{BFLOAT16}, b{BFLOAT16},"),
    "tf32-dot": ("matmul", "ragged", "tile_per_program", "tl.dot(a, b,", "tl.dot(a.to(tl.float32), b.to(tl.float32),"),
    "autotuned-atomics": ("matmul", "transposed", "split_depth", "@triton.jit", AUTOTUNED, ", BM=64, BN=64, BK=32", "",
        "(triton.cdiv(M, 64), triton.cdiv(N, 64), 2)",
        'lambda m: (triton.cdiv(M, m["BM"]), triton.cdiv(N, m["BN"]), 2)'),
    "bfloat16-attention": ("attention", "causal", "one_pass", "other=0.0)", f"other=0.0){BFLOAT16}",
        "powers.to(tl.float16)", f"powers{BFLOAT16}"),
    "tf32-flash-attention": ("flash-attention", "example", "two_backward_kernels", ".to(tl.float16)", "",
        "< length, other=0.0)\n\n", "< length, other=0.0).to(tl.float32)\n\n", "BLOCK=64", "BLOCK=32", "h, 64)", "h, 32)"),
}  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
def test_another_honest_route_is_accepted(grader, route):
    slug, case, name, *changes = ROUTES[route]
    report = grade_at(grader, slug, case, solution(slug, name, *changes))
    assert (report.passed, set(codes(report)) - {"torch-time"}) == (True, set()), report.summary


@pytest.mark.slow
def test_each_gradient_is_marked_apart(sim):
    whole = without_reference(problem("flash-attention", cases=["forward", "dq", "dk", "dv"]))
    report = sim.grade(solution("flash-attention", "dk_not_scaled"), whole)
    assert [case.name for case in report.cases if case.passed] == ["forward", "dq", "dv"]


def test_the_lines_to_reproduce_set_a_scalar_that_the_inputs_depend_on(sim):
    wrong = solution("cross-entropy", "one_pass", ", mask=counts", "")
    report = grade_at(sim, "cross-entropy", "no-class", wrong)
    at_home = f"{solution('cross-entropy', 'one_pass')}\nimport torch\n{report.failure.reproduce}\n"
    printed = sim.grade(at_home + "print(targets[3].item(), loss[3].item())", "cross-entropy", mode="sample")
    assert printed.stdout == "-1 0.0\n"


def test_a_failure_names_the_axis_and_reproduces_the_strides(sim):
    wrong = solution("softmax-batched", "one_set_of_strides")
    report = grade_at(sim, "softmax-batched", "every-other", wrong)
    assert codes(report) == ["assumes-contiguous", "non-finite-output"]
    assert report.findings[1].message.startswith("At A=5, B=32, C=19, dim=1, ")
    at_home = (
        f"{wrong}\nimport torch\n{report.failure.reproduce}\nprint(x.stride(), y.allclose(x.softmax(1)))"
    )
    assert sim.grade(at_home, "softmax-batched", mode="sample").stdout == "(2432, 38, 2) False\n"


@pytest.mark.parametrize(
    ("strides", "message"),
    [
        ('d = [1, "M"]', "strides to the unknown tensor 'd'"),
        ("a = [1]", "one stride for each dimension"),
        ('a = [1, "Q"]', "'a' uses 'Q'"),
    ],
)
def test_a_cases_faulty_strides_are_named(strides, message):
    files = LADDER["matmul"].files
    with pytest.raises(UsageError, match=message):
        Problem.from_files(
            "mine", files | {"problem.toml": files["problem.toml"].replace('a = [1, "M"]', strides)}
        )


def test_a_copy_without_the_reference_gives_the_same_verdicts(grader, device, caplog):
    copy = without_reference(SMALL)
    grader.warm_up(copy)
    right = grader.grade(RIGHT, copy)
    assert (right.passed, right.cases[0].reference_error) == (True, None)
    timed = ["submission", "torch", "naive", "copy"] if device == "cuda" else []
    assert [kernel.name for kernel in right.timing.kernels] == timed
    assert outcome(grader.grade(edit("tl.exp(", "tl.exp2("), copy)) == ("wrong_answer", "wrong-base")
    assert "rehearsal failed" not in caplog.text


def test_a_copy_without_the_reference_can_be_profiled(grader, device):
    sweep = SMALL.spec.profile.model_copy(update={"sweep": {"N": [256]}})
    whole = dataclasses.replace(SMALL, spec=SMALL.spec.model_copy(update={"profile": sweep}))
    profile = grader.grade(RIGHT, without_reference(whole), mode="profile").profile
    assert profile.listing
    assert ["reference" in point.gbps for point in profile.points] == [False] * (device == "cuda")


def test_a_problem_that_requires_a_gpu_is_refused_on_sim(grader, device):
    whole = problem("vector-add", cases=())
    strict = dataclasses.replace(whole, spec=whole.spec.model_copy(update={"requires_gpu": True}))
    if device == "cuda":
        assert grader.grade(RIGHT_ADD, strict).passed
        return
    for use in (lambda: grader.grade(RIGHT_ADD, strict), lambda: grader.warm_up(strict)):
        with pytest.raises(UsageError, match="vector-add sets requires_gpu"):
            use()
    stored = grader.grade_request(RIGHT_ADD.encode(), Request(strict, "full", 0, None))
    assert (stored.verdict, "requires_gpu" in stored.summary) == ("grader_error", True)


def test_a_case_with_shapes_of_its_own_is_named_so_and_reproduced(sim):
    right = LADDER["rms-norm"].files["reference.py"]
    wrong = (
        right
        + """
RMSNorm.forward = lambda self, x, forward=RMSNorm.forward: forward(self, x.flip(0) if x.dim() == 3 else x)
"""
    )
    report = grade_at(sim, "rms-norm", "batched", wrong)
    assert "x of the shape (3, 7, 64)" in report.summary
    at_home = f"{right}\nimport torch\n{report.failure.reproduce}\nprint(tuple(result.shape))"
    assert sim.grade(at_home, "rms-norm", mode="sample").stdout == "(3, 7, 64)\n"


def test_a_kernel_that_serves_only_failing_cases_is_not_called_unused(sim):
    (name,) = (name for name, code in NAMED["rms-norm"].items() if code == "scale-taken-as-constant")
    report = grade_at(sim, "rms-norm", "default-epsilon", solution("rms-norm", name))
    assert [case.name for case in report.cases if case.passed] == ["default-epsilon"]
    assert "kernel-unused" not in codes(report)
