"""What a student is told, beyond the verdict."""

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
    problem,
)
from warpgrade.cli.render import print_report
from warpgrade.display.chart import draw_chart
from warpgrade.grading.reporting.performance import occupancy
from warpgrade.grading.reporting.profile import advise_on_alternatives, advise_on_warps
from warpgrade.problems.folder import Problem
from warpgrade.report import Profile, ProfilePoint
from warpgrade_sandbox.protocol.cards import CARDS
from warpgrade_sandbox.protocol.kernels import Resources

pytestmark = pytest.mark.internals

SOLUTIONS = problem().files
NO_MAXIMUM = edit("values - tl.max(values, axis=0)", "values")


def find(report, code):
    return next(finding for finding in report.findings if finding.code == code)


def test_a_mistake_comes_first_with_its_line_and_the_operation_that_overflowed(grader):
    report = grader.grade(NO_MAXIMUM, SMALL)
    assert codes(report) == ["no-maximum", "non-finite-output", "first-non-finite"]
    assert report.summary.startswith(f"Line {line_of('tl.exp', NO_MAXIMUM)}: exp overflows")
    assert report.findings[0].source_line == "powers = tl.exp(values)"
    assert "exp is the first to make an infinity" in find(report, "first-non-finite").message


def test_the_smallest_failing_case_has_a_map_and_its_first_wrong_value(grader):
    failure = grader.grade(edit("[(M,)]", "[(max(1, M - 9),)]"), SMALL).failure
    assert (failure.shape, failure.index, failure.actual) == ({"M": 33, "N": 512}, [24, 0], "never written")
    assert failure.map == ["." * 48] * 8 + ["_" * 48] * 4
    failure = grader.grade(edit(RESULT, f"tl.where(columns < 256, {RESULT}, 2.0)"), SMALL).failure
    assert (failure.index, failure.actual, failure.map) == ([0, 256], "2", ["." * 23 + "x" * 25] * 12)
    assert 0 < float(failure.expected) < 1


def test_the_lines_to_reproduce_do_reproduce(grader):
    report = grader.grade(NO_MAXIMUM, SMALL)
    _, making, _, call = report.failure.reproduce.splitlines()
    at_home = at_import(call, edit('x = torch.randn(M, N, device="cuda")', making, source=NO_MAXIMUM))
    assert (report.run_result, grader.grade(at_home, mode="sample").stdout) == ("True", "False\n")

    adds = edit("a + alpha * b", "a + b", source=RIGHT_ADD)
    report = grader.grade(adds, problem("vector-add", cases=["scaled"]))
    at_home = f"{adds}\nimport torch\n{report.failure.reproduce}\nprint(torch.allclose(out, a - 2.5 * b))"
    assert (codes(report)[0], grader.grade(at_home, "vector-add", mode="sample").stdout) == (
        "alpha-ignored",
        "False\n",
    )


@pytest.mark.parametrize(
    "result",
    [f"{RESULT} + 0.01", f"{RESULT} * 1.001", f"tl.flip({RESULT}, 0)", "tl.log(powers)"],
)
def test_a_mistake_that_is_not_known_gets_the_plain_facts_alone(sim, result):
    report = sim.grade(edit(RESULT, result, RETURN, "return True"), SMALL)
    assert set(codes(report, "error")) == {"wrong-values"}


def test_a_load_with_no_other_is_not_blamed_where_it_is_harmless(sim):
    harmless = f'tl.where(in_row, {LOAD.partition(", other")[0]}), -float("inf"))'
    assert codes(sim.grade(edit(LOAD, harmless), SMALL)) == []
    assert codes(sim.grade(edit(LOAD, harmless, RESULT, "powers"), SMALL))[0] == "not-normalised"


SUMS_BY_DOT = edit(
    *("row = tl.program_id(0)", "row = 16 * tl.program_id(0) + tl.arange(0, 16)[:, None]"),
    *("tl.arange(0, BLOCK)", "tl.arange(0, BLOCK)[None, :]"),
    *("tl.max(values, axis=0)", "tl.max(values, axis=1)[:, None]"),
    "tl.sum(powers, axis=0)",
    'tl.max(tl.dot(powers, tl.full((BLOCK, 16), 1.0, tl.float32), input_precision="ieee"), 1)[:, None]',
    *("[(M,)]", "[(M // 16,)]"),
)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("row * x_row_stride", "row % 16 * x_row_stride", "lanes 1 and programs 0 elements apart"),
        ("triton.next_power_of_2(N)", "256", "the block is too small"),
    ],
)
def test_a_kernel_that_only_sums_with_a_dot_still_walks_rows(sim, old, new, words):
    assert words in sim.grade(edit(old, new, source=SUMS_BY_DOT), mode="sample", seed=1).summary


def test_tiles_that_share_an_operand_are_not_blamed_for_its_stride(sim):
    matmul = problem("matmul", cases=())
    source = edit(
        "total.to(", "(total + 1).to(", source=matmul.files["solutions/accepted/tile_per_program.py"]
    )
    one_column_of_tiles = edit("BM=64, BN=64", "BM=64, BN=256", "cdiv(N, 64)", "cdiv(N, 256)", source=source)
    assert codes(sim.grade(one_column_of_tiles, matmul, seed=1)) == ["wrong-values"]


def test_an_input_that_was_changed(grader):
    source = edit("powers =", "tl.store(x_ptr + row * x_row_stride + columns, 0.0, mask=in_row)\npowers =")
    assert codes(grader.grade(source, SMALL)) == ["result-not-true", "input-changed"]


def test_a_number_from_the_data_is_pointed_out_and_a_typed_one_is_not(sim):
    def with_padding(value):
        changes = ("width, BLOCK", "width, pad, BLOCK", "y.stride(0), N", f"y.stride(0), N, {value}")
        return sim.grade(edit(*changes, '-float("inf")', "pad"), SMALL)

    assert "x.min().item()" in find(with_padding("x.min().item() - 200"), "value-from-data").source_line
    assert not {"value-from-data", "recorded-number"} & set(codes(with_padding("-200.5")))


def test_a_mistake_whose_own_code_fails_costs_only_its_name(sim):
    broken = SOLUTIONS["problem.py"] + "\ndef mistake_no_maximum(kernel, x):\n    raise ValueError\n"
    report = sim.grade(
        NO_MAXIMUM, Problem.from_files("softmax", SOLUTIONS | {"problem.py": broken}), mode="sample"
    )
    assert (report.verdict, codes(report, "error")) == ("wrong_answer", ["non-finite-output"])


WRAPPED = (
    RIGHT.partition("def run")[0]
    + f"def softmax(x):\n    M, N = x.shape\n    y = torch.empty_like(x)\n    {LAUNCH}\n    return y\n"
)


def test_with_no_run_the_lines_to_add_make_the_file_pass(sim):
    fix = sim.grade(WRAPPED).findings[0].fix
    assert sim.grade(f"{WRAPPED}\n{fix}", SMALL).passed
    fix = sim.grade(RIGHT.partition("def run")[0]).findings[0].fix
    assert "x_ptr, y_ptr, x_row_stride, y_row_stride, width, BLOCK\ndef run(M=64, N=300):" in fix


def test_an_outdated_launch_gets_a_line_that_works(sim):
    outdated = "compiled[(M, 1, 1)](x, y, N, N, N)"
    source = edit(
        LAUNCH,
        f"block = triton.next_power_of_2(N)\ncompiled = softmax_kernel.warmup(x, y, N, N, N, block, grid=(1,))\n{outdated}",
    )
    error = sim.grade(source, SMALL).findings[0]
    assert (error.source_line, error.fix) == (outdated, "compiled[M, 1, 1](x, y, N, N, N, block)")
    assert sim.grade(source.replace(outdated, error.fix), SMALL).passed


HINTS = [
    ("next_power_of_2", edit("triton.next_power_of_2(N)", "N")),
    ("BLOCK: tl.constexpr", edit(": tl.constexpr", "")),
    ("plain global", at_import("PAD = 0.0", edit('-float("inf")', "PAD"))),
    ("in `tl`", edit("tl.exp", "torch.exp")),
    ("spelling", edit("tl.exp(values", "tl.exp(valeus")),
    ("only axis=0", edit("tl.max(values, axis=0)", "tl.max(values, axis=1)")),
    ("keep its type", edit("powers =", "top = 0.0\nfor _ in range(width):\n    top += values\npowers =")),
    ("do not broadcast", edit("columns < width", "columns + tl.arange(0, 4) < width")),
    ("single address", edit("x_row_stride + columns", "x_row_stride")),
    ("with the comma", edit("[(M,)]", "[M]")),
    ("with a grid", edit("[(M,)]", "")),
    ("do not match", edit("y.stride(0), ", "")),
    ("torch.cuda for torch.xpu", in_run("torch.xpu.synchronize()")),
    ("torch.cuda for torch.xpu", at_import("import intel_extension_for_pytorch")),
    (
        "multiprocessor_count",
        in_run("triton.runtime.driver.active.utils.get_device_properties(0)['gpu_subslice_count']"),
    ),
    ("Intel", edit("BLOCK=", "grf_mode='large', BLOCK=")),
    ('device="cuda"', edit('"cuda"', '"mps"')),
    ("torch.cuda for torch.mps", in_run("torch.mps.synchronize()")),
    ("spaces only", edit("    in_row =", "\tin_row =")),
]


@pytest.mark.parametrize(("words", "source"), HINTS, ids=[words for words, _ in HINTS])
def test_a_common_error_is_explained_on_the_students_own_line(grader, words, source):
    report = grader.grade(source, mode="sample")
    error = report.findings[0]
    assert words in (error.hint or ""), error.message
    assert error.source_line == source.splitlines()[error.line - 1].strip()
    assert not any(
        leak in report.model_dump_json() for leak in ("warpgrade", "-packages", "Traceback", "/tmp")
    )


def test_the_figures_of_a_right_kernel(grader, device):
    example, *timed = grader.grade(RIGHT, problem(cases=["benchmark"])).performance
    assert (example.warps, example.spills, example.occupancy, example.occupancy_limit) == (4, 0, 1, "warps")
    assert 8 <= example.registers <= 32
    assert example.padding_share == round(1 - 300 / 512, 3)
    assert example.bytes_moved == example.bytes_minimum == 2 * 4 * 64 * 300
    assert example.bytes_naive == 4 * (8 * 64 * 300 + 4 * 64)
    assert [figures.shape["N"] for figures in timed] == [4096] * (device == "cuda")
    for figures in timed:
        assert (
            min(figures.share_of_copy, figures.speed_vs_reference, figures.speed_vs_torch, figures.registers)
            > 0
        )


def test_the_figures_show_a_second_pass_and_a_wasteful_block(grader):
    two_passes = grader.grade(SOLUTIONS["solutions/accepted/two_passes.py"], mode="sample").performance[0]
    assert two_passes.bytes_moved == 1.5 * two_passes.bytes_minimum
    wasteful = grader.grade(edit("triton.next_power_of_2(N)", "4096"), mode="sample")
    assert (wasteful.passed, codes(wasteful), wasteful.performance[0].padding_share) == (
        True,
        ["mostly-padding"],
        0.927,
    )


@pytest.mark.parametrize(
    ("card", "registers", "shared_bytes", "warps", "expected"),
    [
        ("h100", 32, 0, 4, (1, "warps")),
        ("h100", 33, 0, 4, (0.75, "registers")),
        ("h100", 16, 0, 1, (0.5, "programs")),
        ("h100", 32, 100_000, 8, (0.25, "shared memory")),
        ("t4", 128, 0, 8, (0.5, "registers")),
    ],
)
def test_occupancy(card, registers, shared_bytes, warps, expected):
    assert (
        occupancy(
            Resources(registers=registers, spills=0, shared_bytes=shared_bytes, warps=warps), CARDS[card]
        )
        == expected
    )


def test_a_profile_lists_the_code_of_each_line_and_on_a_gpu_measures_every_curve(grader, device, capsys):
    report = grader.grade(RIGHT, mode="profile")
    profile = report.profile
    load = next(item for item in profile.listing if item.line == line_of("tl.load", RIGHT))
    assert load.source.startswith("values = tl.load")
    assert any("tt.load" in line for line in load.ir)
    assert sum("tt.reduce" in line for item in profile.listing for line in item.ir) == 2
    assert any("ld.global" in line for line in load.ptx)
    assert [point.size for point in profile.points[::13]] == [256, 12_672] * (device == "cuda")
    for point in profile.points:
        assert {
            "submission",
            "reference",
            "persistent",
            "torch",
            "naive",
            "warps-4",
            "warps-8",
        } <= point.gbps.keys()
    assert bool(profile.advice) == (device == "cuda")
    print_report(report)
    assert "tt.load" in capsys.readouterr().out
    assert grader.grade(NO_MAXIMUM, mode="profile").profile is None


def point(size, **gbps):
    speeds = {"submission": 100, "reference": 100, "persistent": 100, "torch": 50, "warps-4": 100}
    return ProfilePoint(
        size=size, warps=4, gbps=speeds | {name.replace("_", "-"): v for name, v in gbps.items()}
    )


def test_advice_is_given_only_for_a_measured_gain(tmp_path):
    spec, flat = problem().spec.profile, [point(256, warps_8=103, persistent=97)]
    assert list(advise_on_warps(flat, "N")) == ["No other num_warps made your kernel 5% faster at any size."]
    assert "At no size" in next(advise_on_alternatives(flat, "N", spec))
    points = [point(256, persistent=80), point(512, warps_8=110, persistent=120), point(1024, warps_8=130)]
    assert list(advise_on_warps(points, "N")) == [
        "num_warps=8 made your kernel faster at N = 512, 1024, by up to 30%."
    ]
    assert [advice.partition(", ")[2] for advice in advise_on_alternatives(points, "N", spec)] == [
        "a persistent grid beat one program per row at N = 512, by 20%.",
        "one program per row beat a persistent grid at N = 256, by 25%.",
    ]
    draw_chart(
        Profile(dimension="N", fixed={"M": 4096}, points=points, advice=[], listing=[]),
        "card",
        tmp_path / "c.svg",
    )
    assert all(
        label in (tmp_path / "c.svg").read_text()
        for label in ("your kernel", "persistent reference", "M = 4096")
    )


@pytest.mark.parametrize("slug", ["softmax", "vector-add"])
def test_a_starter_is_told_that_its_kernel_is_still_empty(sim, slug):
    starter = problem(slug).files["starter.py"]
    report = sim.grade(f"# my name\n\n{starter}", slug, mode="sample")
    assert (report.verdict, codes(report)[0]) == ("wrong_answer", "kernel-empty")
    assert "is still empty" in report.summary
    assert "starter-unchanged" in codes(report, "warning")
    begun = sim.grade(edit("0.0", "1.0", source=starter), slug, mode="sample")
    assert codes(begun)[0] == "kernel-empty"
    assert "starter-unchanged" not in codes(begun)


def test_run_shows_that_alpha_is_ignored_and_solve_has_no_result(sim):
    report = sim.grade(edit("a + alpha * b", "a + b", source=RIGHT_ADD), "vector-add", mode="sample")
    assert (codes(report)[0], report.run_result) == ("alpha-ignored", None)


@pytest.mark.parametrize(
    "changes",
    [
        ("[(M,)]", "[(max(1, M - 9),)]"),
        ("triton.next_power_of_2(N)", "256"),
        ("row * x_row_stride", "row % 16 * x_row_stride"),
        ("mask=in_row)", "mask=None)"),
    ],
)
def test_the_summary_and_the_failing_case_are_of_one_case(sim, changes):
    report = sim.grade(edit(*changes), SMALL, seed=1)
    assert "M={M}, N={N}".format(**report.failure.shape) in report.summary
