"""Advice on speed, and the problems' own notes, are given where they are true and nowhere else."""

import dataclasses

import pytest

from support.submissions import LAUNCH, RIGHT, RIGHT_ADD, codes, edit, line_of, problem
from warpgrade.cli.render import print_report
from warpgrade.paths import BUNDLED_PROBLEMS

pytestmark = pytest.mark.slow
ON_SPEED = {
    *("uncoalesced", "small-blocks", "small-tiles", "not-pipelined"),
    *("no-tensor-cores", "spills", "idle-multiprocessors"),
}


def solution(path, *changes):
    slug, name = path.split("/")
    return edit(*changes, source=(BUNDLED_PROBLEMS / slug / "solutions/accepted" / f"{name}.py").read_text())


def notes(grader, source, slug, *cases, mode="full"):
    whole = problem(slug, cases=cases)
    files = {name: text for name, text in whole.files.items() if name != "reference.py"}
    report = grader.grade(source, dataclasses.replace(whole, files=files), mode=mode)
    assert report.passed, report.summary
    return report, {one.code: one for one in report.findings if one.code != "timing-disturbed"}


def test_lanes_that_lie_far_apart_are_named_on_their_line(grader, device, capsys):
    source = edit(
        "tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)",
        "tl.program_id(0) + tl.arange(0, BLOCK) * tl.num_programs(0)",
        source=RIGHT_ADD,
    )
    report, found = notes(grader, source, "vector-add", "benchmark")
    assert (list(found), found["uncoalesced"].line) == (["uncoalesced"], line_of("tl.load", source))
    large = report.launches[-1]
    assert (large.shape, large.programs) == ({"N": 4_194_304}, 4096)
    assert [(one.sectors_touched, one.sectors_needed) for one in large.accesses] == [(1024, 128)] * 3
    assert [one.vector_bytes for one in report.launches[0].accesses] == [4] * 3
    assert report.performance[-1].roof == ("memory" if device == "cuda" else None)
    print_report(report)
    assert "4-byte vectors" in capsys.readouterr().out


SLOW_TILES = "BM=16, BN=16, BK=16, num_warps=1, num_stages=1"
SLOW_MATMUL = solution("matmul/tile_per_program", ", 64)", ", 16)", "BM=64, BN=64, BK=32", SLOW_TILES)


def test_small_tiles_and_one_stage_are_named_at_the_dot(grader):
    report, found = notes(grader, SLOW_MATMUL, "matmul", "tallest", "benchmark")
    at_the_dot = line_of("tl.dot", SLOW_MATMUL)
    assert {code: one.line for code, one in found.items()} == dict.fromkeys(
        ("small-tiles", "not-pipelined"), at_the_dot
    )
    (dot,) = report.launches[-1].dots
    assert (dot.line, dot.tile, dot.tensor_cores, dot.pipelined) == (at_the_dot, (16, 16, 16), True, False)


def test_small_tiles_that_serve_only_small_shapes_get_no_advice(grader):
    source = edit(
        *("grid = (", "side = 16 if M < 1024 else 64\ngrid = ("),
        *(", 16)", ", side)", SLOW_TILES, "BM=side, BN=side, BK=side, num_stages=1 if M < 1024 else 3"),
        source=SLOW_MATMUL,
    )
    assert notes(grader, source, "matmul", "tallest", "benchmark")[1] == {}


def test_a_profile_studies_the_largest_size_on_both_devices(grader):
    source = edit("BLOCK=1024", "BLOCK=64", ", 1024)", ", 64)", source=RIGHT_ADD)
    report, found = notes(grader, source, "vector-add", mode="profile")
    assert found["small-blocks"].line == line_of("add_kernel[", source)
    assert report.launches[-1].shape == {"N": 4_194_304} and report.launches[-1].waves > 1


def test_a_wrong_file_gets_no_facts(sim):
    report = sim.grade(edit("a + alpha * b", "a + b", source=RIGHT_ADD), "vector-add", mode="sample")
    assert not report.passed and report.launches == []


@pytest.mark.thorough
@pytest.mark.parametrize("mode", ["full", "profile"])
@pytest.mark.parametrize(
    "path", sorted(BUNDLED_PROBLEMS.glob("*/reference.py")), ids=lambda path: path.parent.name
)
def test_no_reference_gets_advice(grader, path, mode):
    source = RIGHT if path.parent.name == "softmax" else path.read_text()  # its reference has no run()
    report = grader.grade(source, path.parent.name, mode=mode)
    assert report.passed and report.launches and ON_SPEED.isdisjoint(codes(report))


def with_scratch(store):
    return solution(
        "attention/one_pass",
        *("    out_ptr,\n", "    out_ptr, room_ptr,\n"),
        *("v, out, length", "v, out, q.new_empty(heads, length, length, dtype=torch.float32), length"),
        *("import triton\n", "import torch\nimport triton\n"),
        *(
            "top = new_top",
            f"top = new_top\n    rows = room_ptr + (tl.program_id(1) * length + queries) * length\n    {store}",
        ),
    )


def test_scratch_for_partial_results_is_not_taken_for_the_scores(sim):
    partial = "tl.store(rows + start + tl.arange(0, D)[None, :], out / total * top)"
    assert notes(sim, with_scratch(partial), "attention")[1] == {}
    source = with_scratch("tl.store(rows + keys[None, :], powers)")
    assert notes(sim, source, "attention")[1]["scores-stored"].line == line_of("scores = tl.dot", source)


def test_a_variance_from_squares_in_float64_is_not_warned_of(sim):
    variance = "(tl.sum(wide * wide) / width - wide_mean * wide_mean).to(tl.float32)"
    source = solution(
        "layer-norm/row_per_program",
        *("variance = ", "wide = x.to(tl.float64)\nwide_mean = tl.sum(wide) / width\nvariance = "),
        *("tl.sum(centred * centred, axis=0) / width", variance),
    )
    assert notes(sim, source, "layer-norm")[1] == {}


def test_a_grids_size_is_that_of_one_launch(sim):
    quarter = LAUNCH.replace("(M,)", "(M // 4,)").replace("(x, y,", "(x[part], y[part],")
    source = edit(
        LAUNCH, f"for part in (slice(0, 16), slice(16, 32), slice(32, 48), slice(48, 64)):\n    {quarter}"
    )
    assert notes(sim, source, "softmax")[1] == {}
    source = edit(
        "row = tl.program_id(0)", "row = tl.program_id(0) // 2", "(M // 4,)", "(M // 2,)", source=source
    )
    message = notes(sim, source, "softmax")[1]["not-one-program-per-row"].message
    assert message == "For 64 rows, `softmax_kernel` has 4 launches, with grids of at most 32."
    halves = solution(
        "softmax-persistent/runs_of_rows",
        *("4 * torch", "20 * torch"),
        *(
            "softmax_kernel[(programs,)](x, y, x.stride(0), y.stride(0), rows,",
            "for x, y in zip(x.chunk(2), y.chunk(2)):\n    softmax_kernel[(programs,)](x, y, x.stride(0), y.stride(0), len(x),",
        ),
    )
    assert notes(sim, halves, "softmax-persistent")[1] == {}
