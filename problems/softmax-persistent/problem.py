import torch

MOST_RESIDENT = 32  # programs on one multiprocessor


def make_inputs(draw, M, N):
    x = torch.randn(M, N)
    if draw == "spiked":
        x[torch.arange(M), torch.randint(N, (M,))] += 200
        x += 300 * torch.randint(-1, 2, (M, 1))
    return x


def expected(x):
    return torch.softmax(x, dim=1)


def naive(x):
    powers = (x - x.amax(dim=1, keepdim=True)).exp()
    return powers / powers.sum(dim=1, keepdim=True)


def _normalised(powers):
    return powers / powers.sum(1, keepdim=True)


def _line(kernel, *kinds):
    return next((node.line for node in kernel.find(*kinds)), None)


def mistake_no_maximum(kernel, x):
    yield _normalised(x.exp()), _line(kernel, "exp", "exp2")


def mistake_padding_in_sum(kernel, x):
    width = x.shape[1]
    for load in kernel.loads["x"]:
        for other in load.operands[2:]:
            if other.number is not None and other.number > -torch.inf:
                padded = torch.nn.functional.pad(x, (0, -width % kernel.tile[-1]), value=other.number)
                yield padded.softmax(1)[:, :width], load.line


def mistake_same_row_each_turn(kernel, x):
    first_rows = x[torch.arange(len(x)) % kernel.programs]
    yield first_rows.softmax(1), _line(kernel, "load")


def _over_turns(kernel, per_row, accumulate):
    """Accumulates one number for each row over the rows that the same program took before it."""
    padded = torch.nn.functional.pad(per_row, (0, -len(per_row) % kernel.programs))
    return accumulate(padded.view(-1, kernel.programs)).flatten()[: len(per_row), None]


def mistake_state_kept_between_rows(kernel, x):
    tops = _over_turns(kernel, x.amax(1), lambda turns: turns.cummax(0).values)
    yield _normalised((x - tops).exp()), _line(kernel, "maxnumf")
    powers = (x - x.amax(1, keepdim=True)).exp()
    yield powers / _over_turns(kernel, powers.sum(1), lambda turns: turns.cumsum(0)), _line(kernel, "divf")


def _capacity(kernel):
    return MOST_RESIDENT * kernel.multiprocessors


def rule_no_row_loop(kernel):
    return (
        None if kernel.loops else ("The kernel has no loop, so a program cannot go on to another row.", None)
    )


def rule_grid_not_persistent(kernel):
    rows, launches, largest = kernel.shape["M"], len(kernel.grids), max(kernel.grids, default=0)
    if largest >= rows > _capacity(kernel):
        return f"For {rows:,} rows the grid has {largest:,} programs, so none takes a second row.", None
    are_passes = launches <= round(kernel.times_read["x"])  # each over all the rows
    if kernel.programs >= rows > _capacity(kernel) and not are_passes:
        return f"For {rows:,} rows, {launches:,} launches start {kernel.programs:,} programs in all.", None
    return None


def rule_grid_misfits_card(kernel):
    rows, programs = kernel.shape["M"], max(kernel.grids, default=0)
    if rows > programs > _capacity(kernel):
        return f"The grid has {programs:,} programs, and the card holds at most {_capacity(kernel):,}.", None
    if rows > _capacity(kernel) and programs < kernel.multiprocessors:
        return (
            f"A grid of {programs:,} leaves some of the {kernel.multiprocessors} multiprocessors idle.",
            None,
        )
    return None
