"""Wrong kernels for the debugger, and ways to read what it kept."""

from support.submissions import edit, line_of
from warpgrade.debug_text import typed_request
from warpgrade.grading.running.debugging import FOR_A_SERVER
from warpgrade.problems.folder import find_problem

ATTENTION = find_problem("attention").files["solutions/accepted/one_pass.py"]
MATMUL = find_problem("matmul").files["solutions/accepted/tile_per_program.py"]
STOPS_EARLY = edit(
    "(tl.program_id(0) + 1) * QUERIES",
    "tl.program_id(0) * QUERIES + KEYS",
    "KEYS=64",
    "KEYS=32",
    source=ATTENTION,
)
WRONG_BOUND = edit("(terms[:, None] < K)", "(terms[:, None] < N) & (terms[:, None] < K)", source=MATMUL)
HEAD = "import torch\nimport triton\nimport triton.language as tl\n"


def row_sum(body, launch="row_sum_kernel[(len(x),)](x, out, x.shape[1], 4)", before=""):
    """A submission to row-sum. `body` is as deep as a function's, and has x, out, N, BLOCK and row."""
    kernel = "def row_sum_kernel(x, out, N, BLOCK: tl.constexpr):\n    row = tl.program_id(0)"
    return f"{HEAD}{before}\n@triton.jit\n{kernel}{body}\n\ndef solve(x, out):\n    {launch}\n"


def debug(grader, source, problem, room=FOR_A_SERVER, seed=1, **typed):
    problem = find_problem(problem) if isinstance(problem, str) else problem
    data = source.encode() if isinstance(source, str) else source
    return grader.debug(data, problem, typed_request(**typed), seed, room)


def stops_at(run, text, source, walk=0):
    return [stop for stop in run.inside.walks[walk].stops if stop.line == line_of(text, source)]


def history(run, name, walk=0):
    """Each value that a variable has, as a flat list."""
    kept = run.inside.walks[walk]
    tiles = (tile for stop in kept.stops for tile in stop.tiles if tile.name == name)
    return [list(kept.numbers[tile.values].values()) for tile in tiles]
