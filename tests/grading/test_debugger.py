"""What the debugger keeps of a run, through real sandboxes."""

import json
import math

import pytest

from support.debugging import HEAD, MATMUL, WRONG_BOUND, debug, history, row_sum, stops_at
from support.several_files import in_two_files
from support.submissions import RIGHT, RIGHT_ADD, codes, edit, in_run, line_of
from warpgrade import UsageError
from warpgrade.authoring.template import new_problem_files
from warpgrade.cli.render_debug import print_debug_run
from warpgrade.grading.reading.packing import pack
from warpgrade.grading.running.debugging import Room
from warpgrade.problems.folder import Problem, bundled_slugs, find_problem
from warpgrade_sandbox.protocol.debugging import RIGHT as IS_RIGHT
from warpgrade_sandbox.protocol.debugging import UNWRITTEN, WRONG

X = "x = [[1, 2, 3, 4, 5, 6], [10, 20, 30, 40, 50, 60]]"
LOOP = row_sum("""
    total = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, N, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        part = tl.load(
            x + row * N + columns, columns < N, other=0.0
        )
        total += part
    print("sum", tl.sum(total))
    tl.store(out + row, tl.sum(total))""", "print(x.tolist()); row_sum_kernel[(len(x),)](x, out, x.shape[1], 4)")  # fmt: skip


@pytest.mark.internals
def test_a_program_on_tensors_of_ones_own_is_kept_turn_by_turn(grader):
    run = debug(grader, LOOP, "row-sum", tensors=X, program="1")
    (out, x), walk = run.inside.tensors, run.inside.walks[0]
    assert (run.is_right, run.shape, run.inputs) == (True, {"M": 2, "N": 6}, "your own x")
    assert (out.values.values(), out.expected.values(), out.programs.values()) == (
        (21, 210),
        (21, 210),
        (0, 1),
    )
    assert x.values.values()[-1] == 60
    assert history(run, "start") == [[0], [4]]
    assert history(run, "total") == [[0], [10, 20, 30, 40], [60, 80, 30, 40]]
    first, second = stops_at(run, "part =", LOOP)
    assert (second.last_line - second.line, second.turns) == (2, [(line_of("for start", LOOP), 1)])
    (load,), (part,) = second.transfers, second.tiles
    assert (first.transfers[0].masked, walk.numbers[load.offsets].values()) == (None, (10, 11, 12, 13))
    assert walk.numbers[load.masked].values() == walk.numbers[part.masked].values() == (0, 0, 1, 1)
    assert stops_at(run, "for start", LOOP)[-1].note == "The loop ends after 2 turns: it is `range(0, 6, 4)`."
    assert [(one.name, one.text) for one in run.inside.launches[0].arguments][2:] == [
        ("N", "6"),
        ("BLOCK", "4"),
    ]
    assert run.stdout.startswith("[[1.0, 2.0, 3.0") and "sum" not in run.stdout
    assert [line[-10:].strip() for line in run.inside.printed.splitlines()] == ["21.000000", "210.000000"]
    assert stops_at(run, 'print("sum"', LOOP)[0].printed == run.inside.printed.splitlines(True)[1]


@pytest.mark.internals
def test_every_kind_of_control_is_followed_in_programs_that_disagree(sim):
    source = row_sum("""
    total, at = 0.0, 0
    while at < row + 1:
        total += tl.load(x + row * N + at)
        at += 1
    for back in range(N - 1, 2, -1):
        total = plus(total, tl.load(x + row * N + back))
    for skipped in range(3, 3 - row * N):
        total += 100
    for unrolled in tl.static_range(1, 3):
        if unrolled > row:
            total += tl.load(x + row * N + unrolled)
    if row == 1:
        breakpoint()
    tl.store(out + row, total)""", before="@triton.jit\ndef plus(a, b):\n    total = a + b\n    return total\n")  # fmt: skip
    run = debug(sim, source, "row-sum", tensors=X, program="1")
    assert run.is_right and [walk.program.number for walk in run.inside.walks] == [1, 0]
    assert (history(run, "at"), history(run, "at", walk=1)) == ([[0], [1], [2]], [[0], [1]])
    assert history(run, "back") == [[5], [4], [3]]
    assert [stop.function for stop in stops_at(run, "total = a + b", source)] == ["plus"] * 3
    assert [stop.note[:20] for stop in stops_at(run, "for skipped", source)] == ["The loop has no turn"]
    assert [stop.note for stop in stops_at(run, "if unrolled", source)] == [
        "The condition is False.",
        "The condition is True.",
    ]
    assert run.breakpoints == [line_of("breakpoint", source)]
    assert [len(stops_at(run, "breakpoint", source, walk)) for walk in (0, 1)] == [1, 0]


def test_it_opens_at_the_grades_own_first_wrong_element_and_knows_what_that_needs(sim):
    report = sim.grade(WRONG_BOUND, "matmul", seed=7)
    run = debug(sim, WRONG_BOUND, "matmul", seed=7, case=report.failure.case)
    (c, *_), (_, index), depth = run.inside.tensors, run.inside.element, run.shape["K"]
    place = index[0] * run.shape["N"] + index[1]
    assert (run.shape, list(index)) == (report.failure.shape, report.failure.index)
    assert (f"{c.values.values()[place]:.7g}", c.wrong) == (
        report.failure.actual,
        report.failure.overview.wrong,
    )
    assert [(one.count, one.ranges[2 - one.tensor]) for one in run.inside.needed] == [
        (depth, [(0, depth)])
    ] * 2


def test_the_terminal_gives_the_offsets_of_live_lanes_alone(sim, capsys):
    print_debug_run(debug(sim, WRONG_BOUND, "matmul", shape="M=4,N=10,K=40"))
    printed = " ".join(capsys.readouterr().out.split())
    assert "loads from b at 0 to 99; 1,948 of 2,048 lanes masked off" in printed
    assert (
        "loads from b at no offset; 2,048 of 2,048 lanes masked off b = all 0, with 2,048 masked" in printed
    )


def test_a_run_goes_on_past_an_access_out_of_bounds_and_shows_where_it_went(sim):
    source = edit("mask=inside)", "mask=None)", source=RIGHT_ADD)
    run = debug(sim, source, "vector-add", shape="N=1030")
    walk = run.inside.walks[0]
    load = next(one for stop in walk.stops for one in stop.transfers)
    offsets, values = walk.numbers[load.offsets].values(), walk.numbers[load.values].values()
    assert (codes(run)[0], run.is_right, run.inside.ran_to_the_end) == ("out-of-bounds", False, True)
    assert (walk.program.number, offsets[-1], load.outside) == (1, 2047, 1018)
    assert [math.isnan(value) for value in values[5:7]] == [False, True]


def test_wrong_and_unwritten_elements_have_their_writers(sim):
    body = "\n    if row > 0:\n        tl.store(out + row, tl.load(x + row) * (row == 1))"
    launch = "out[3:].zero_(); row_sum_kernel[(3,)](x, out, 1, 4)"
    inside = debug(sim, source := row_sum(body, launch), "row-sum", tensors="x=[[1],[2],[3],[4]]").inside
    out = inside.tensors[0]
    assert (out.states.values(), out.wrong, out.unwritten) == ((UNWRITTEN, IS_RIGHT, WRONG, WRONG), 2, 1)
    writers = [
        None if at < 0 else (inside.writers[at].line, inside.writers[at].torch) for at in out.writers.values()
    ]
    store = (line_of("tl.store", source), None)
    assert writers == [None, store, store, (line_of("zero_", source), "zero_")]


def test_a_fault_ends_the_walk_of_its_program_on_its_line(sim):
    source = row_sum("\n    first = tl.load(x + row * N + (row == 2) * 1000)\n    tl.store(out + row, first)")
    run = debug(sim, source, "row-sum", shape="M=4,N=1")
    walk = run.inside.walks[0]
    assert (walk.program.number, walk.is_finished, run.inside.ran_to_the_end) == (2, False, False)
    assert (walk.stops[-1].line, walk.stops[-1].transfers[0].outside) == (line_of("first =", source), 1)


def test_the_config_that_fails_is_the_one_that_is_shown(sim):
    tuned = "@triton.autotune([triton.Config({'BLOCK': size}) for size in (8, 4)], key=[])"
    body = "\n    at = tl.arange(0, BLOCK)\n    tl.store(out + row, tl.sum(tl.load(x + row * N + at, at < N, 0.0)))"
    source = row_sum(body, "row_sum_kernel[(len(x),)](x, out, x.shape[1])", before=tuned)
    failing, chosen = (debug(sim, source, "row-sum", tensors=X, config=config) for config in ("", "1"))
    assert (failing.inside.config, failing.is_right, history(failing, "at")) == (1, False, [[0, 1, 2, 3]])
    assert (chosen.inside.config, chosen.is_right, len(chosen.inside.configs)) == (0, True, 2)


def test_a_result_that_only_the_autotuners_trials_spoil_says_so(sim):
    tuned = "@triton.autotune([triton.Config({'BLOCK': size}) for size in (8, 4)], key=[])"
    body = "\n    tl.atomic_add(out + row, tl.load(x + row))"
    source = row_sum(body, "out.zero_(); row_sum_kernel[(len(x),)](x, out, 1)", before=tuned)
    run = debug(sim, source, "row-sum", tensors="x = [[1], [2]]")
    assert (codes(run), run.inside.tensors[0].values.values()) == (["autotune-trials"], (4, 8))
    assert [one.is_trial for one in run.inside.launches] == [True, True, True, False]


def test_what_is_kept_of_a_huge_case_is_bounded_and_says_so(sim):
    room = Room(programs=8, nbytes=300_000)
    run = debug(sim, MATMUL, "matmul", room, shape="M=300,N=200,K=1000", element="c[299, 199]")
    (walk,), c = run.inside.walks, run.inside.tensors[0]
    assert run.is_right and len(run.model_dump_json()) < 1.5 * room.nbytes
    assert walk.skipped == walk.stops[-2].skipped > 100
    assert (walk.stops[-1].transfers[0].kind, walk.program.number) == ("store", 19)
    assert math.prod(c.values.shape) < 300 * 200 == math.prod(c.overview.shape)
    assert [start + size for start, size in zip(c.corner, c.values.shape, strict=True)] == [300, 200]


def test_lines_count_across_several_files_and_plain_numbers_are_json(sim):
    files = in_two_files(RIGHT_ADD)
    data = pack((path, text.encode()) for path, text in files.items())
    run = debug(sim, data, "vector-add", tensors="a = [inf, 1]\nb = [-inf, 2]", scalars="alpha=2")
    whole = json.loads(json.dumps(run.with_plain_numbers(), allow_nan=False))
    store, kernels = whole["inside"]["walks"][0]["stops"][-1], run.files[1]
    assert "tl.store" in kernels.text.split("\n")[store["line"] - kernels.lines_before - 1]
    assert store["transfers"][0]["values"]["values"][:2] == ["nan", 5]
    assert (run.is_right, run.scalars) == (True, {"alpha": 2.0})


def test_a_file_that_fails_before_any_launch_gets_its_finding_and_its_prints(sim):
    source = (
        f"{HEAD}\n@triton.jit\ndef row_sum_kernel(): pass\ndef solve(x, out):\n    print(x.shape)\n    x.nope"
    )
    run = debug(sim, source, "row-sum", shape="M=2,N=3")
    assert (run.inside, run.is_right, run.stdout) == (None, False, "torch.Size([2, 3])\n")
    assert [(one.code, one.source_line) for one in run.findings] == [("exception", "x.nope")]


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ({"program": "2"}, "has no program"),
        ({"element": "out[2]"}, r"no element \[2\]"),
        ({"launch": "2"}, "no launch 2"),
        ({"config": "2"}, "no config 2"),
    ],
)
def test_what_the_run_lacks_is_named(sim, typed, words):
    with pytest.raises(UsageError, match=words):
        debug(sim, LOOP, "row-sum", tensors=X, **typed)


def test_the_authors_code_stays_secret_when_a_shape_breaks_it(sim):
    files = find_problem("row-sum").files
    code = (
        files["problem.py"] + "\n\ndef expected(x):\n    assert len(x) > 1, 'a secret'\n    return x.sum(1)\n"
    )
    with pytest.raises(
        UsageError,
        match=r"^The problem has no inputs, or no right answer, for that shape and those values\.$",
    ):
        debug(sim, LOOP, Problem.from_files("picky", files | {"problem.py": code}), shape="M=1")


@pytest.mark.internals
@pytest.mark.parametrize(
    "source",
    [
        in_run("breakpoint()"),
        in_run("import pdb; pdb.set_trace()"),
        edit("powers =", "breakpoint()\npowers =", source=RIGHT),
    ],
    ids=["python", "pdb", "kernel"],
)
def test_a_breakpoint_fails_nothing_and_points_to_the_debugger(sim, source):
    report = sim.grade(source, mode="sample")
    (note,) = (one for one in report.findings if one.code == "breakpoint")
    assert report.passed and "warpgrade debug" in note.hint
    assert note.source_line.endswith(("breakpoint()", "set_trace()"))


@pytest.mark.parametrize("entry", ["solve", "returns", "autograd", "module", "launch", "run"])
def test_every_kind_of_entry_runs_on_tensors_of_ones_own(sim, entry):
    problem = Problem.from_files("new", new_problem_files("new", entry=entry))
    source = next(text for name, text in problem.files.items() if name.startswith("solutions/accepted/"))
    run = debug(
        sim, source, problem, case=problem.spec.cases[-1].name, tensors="guess = [3, 1]\ntruth = [1, 4]"
    )
    given = {one.name: one.values.values() for one in run.inside.tensors if one.role == "input"}
    assert (run.is_right, given["guess"], given["truth"]) == (True, (3, 1), (1, 4))
    assert run.inside.walks[0].stops[-1].transfers[-1].kind == "store"


@pytest.mark.thorough(*set(bundled_slugs()) - {"matmul-fp8", "softmax-autograd"})
@pytest.mark.parametrize("slug", bundled_slugs())
def test_every_right_solution_is_right_in_the_debugger_too(sim, slug):
    problem = find_problem(slug)
    for name in (name for name in problem.files if name.startswith("solutions/accepted/")):
        run = debug(sim, problem.files[name], problem)
        assert run.is_right and all(walk.is_finished for walk in run.inside.walks), name
        assert any(one.kind != "load" for stop in run.inside.walks[0].stops for one in stop.transfers), name


def hurried(slug):
    files = find_problem(slug).files
    limits = "\n[limits]\ncapture_seconds = 4\nreplay_seconds = 3\n"
    return Problem.from_files(slug, files | {"problem.toml": files["problem.toml"] + limits})


def test_an_endless_loop_is_opened_in_a_program_that_never_leaves_it(grader):
    source = row_sum("""
    total, at = 0.0, 0
    while at < N:
        total += tl.sum(tl.load(x + row * N + at + tl.arange(0, 1)))
        at += row != 1
    tl.store(out + row, total)""")  # fmt: skip
    run = debug(grader, source, hurried("row-sum"), Room(programs=2, nbytes=50_000), tensors=X)
    walk = run.inside.walks[0]
    assert [(one.code, one.line) for one in run.findings] == [("time-limit", line_of("while", source))]
    assert (walk.program.number, walk.is_finished, history(run, "at")[:3]) == (1, False, [[0]] * 3)
    assert "cut short" in run.stdout


def test_a_deadlock_is_opened_at_its_loop(grader):
    body = "\n    while tl.atomic_cas(N, 0, 1) == 1:\n        pass\n    tl.store(out + row, tl.load(x + row))"
    launch = "row_sum_kernel[(len(x),)](x, out, torch.zeros(1, dtype=torch.int32, device='cuda'), 4)"
    run = debug(grader, source := row_sum(body, launch), "row-sum", shape="M=2,N=1")
    walk = run.inside.walks[0]
    assert [(one.code, one.line) for one in run.findings] == [("deadlock", line_of("while", source))]
    assert (walk.is_finished, walk.stops[-1].line) == (False, line_of("while", source))


@pytest.mark.parametrize(
    ("device", "is_hardened"),
    [("sim", False), *(pytest.param("cuda", one, marks=pytest.mark.gpu) for one in (False, True))],
)
def test_on_either_device_python_sees_the_card_and_the_results_and_survives_a_wild_access(
    graders, device, is_hardened
):
    grader = graders(device, hardened=True) if is_hardened else graders(device)
    body = "\n    at = tl.arange(0, 2)\n    tl.store(out + row, tl.sum(tl.load(x + row * N + at)))"
    launch = (
        "row_sum_kernel[(2,)](x, out, 2, 4); print(torch.cuda.get_device_name(), out.tolist());"
        " row_sum_kernel[(2,)](x, out, 1 << 30, 4); torch.cuda.synchronize()"
    )
    run = debug(grader, row_sum(body, launch), "row-sum", tensors="x = [[1, 2], [3, 4]]")
    card = grader.machine.gpus[0].name if device == "cuda" else "NVIDIA H100"
    load = run.inside.walks[0].stops[-1].transfers[0]
    assert (run.stdout, codes(run)[0]) == (f"{card} [3.0, 7.0]\n", "out-of-bounds")
    assert run.inside.walks[0].numbers[load.offsets].values() == (1 << 30, (1 << 30) + 1)
