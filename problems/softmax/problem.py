import math

import torch

EXPONENTIALS = ("exp", "exp2", "expf", "exp2f", "fast_expf")
MAXIMA = ("reduce.maxnumf", "reduce.maximumf", "reduce", "maxnumf", "maximumf")
NEGLIGIBLE = -20  # beside ordinary values, exp of this adds nothing to a sum
SUMS = ("reduce.addf", "dot")


def make_inputs(draw, M, N):
    x = torch.randn(M, N)
    if draw == "wide":
        return x * 30
    if draw == "high":
        return x + 1e4
    if draw == "low":
        return x - 1e4
    if draw == "spiked":
        x[torch.arange(M), torch.randint(N, (M,))] += 200
        return x + 300 * torch.randint(-1, 2, (M, 1))
    return x


def expected(x):
    return torch.softmax(x, dim=1)


def naive(x):
    shifted = x - x.amax(dim=1, keepdim=True)
    powers = shifted.exp()
    return powers / powers.sum(dim=1, keepdim=True)


def _normalised(powers):
    return powers / powers.sum(1, keepdim=True)


def _top(x):
    return x.amax(1, keepdim=True)


def _line(kernel, *kinds):
    return next((node.line for node in kernel.find(*kinds)), None)


def _paddings(kernel, x):
    """For each masked load that does not pad with -inf: the rows as it pads them, its value, and its line."""
    for load in kernel.loads["x"]:
        _, *masking = load.operands
        value = masking[1].number if masking[1:] else 0.0
        if masking and value not in (None, -math.inf):
            yield (
                torch.nn.functional.pad(x, (0, -x.shape[1] % kernel.tile[-1]), value=value),
                value,
                load.line,
            )


def mistake_no_maximum(kernel, x):
    yield _normalised(x.exp()), _line(kernel, *EXPONENTIALS)


def mistake_padding_in_sum(kernel, x):
    for padded, value, line in _paddings(kernel, x):
        for top in (_top(padded), _top(x)) if NEGLIGIBLE < value < math.inf else ():
            yield (x - top).exp() / (padded - top).exp().sum(1, keepdim=True), line


def mistake_padding_in_maximum(kernel, x):
    for padded, _, line in _paddings(kernel, x):
        yield _normalised((x - _top(padded)).exp()), line
        yield padded.softmax(1)[:, : x.shape[1]], line


def mistake_partial_maximum(kernel, x):
    for columns in (1 << power for power in range((x.shape[1] - 1).bit_length())):
        yield _normalised((x - _top(x[:, :columns])).exp()), _line(kernel, *MAXIMA)


def mistake_wrong_maximum(kernel, x):
    tiles = x.split(math.prod(kernel.tile[:-1]))
    over_tile = torch.cat([tile.max().expand(len(tile), 1) for tile in tiles]) if kernel.tile[1:] else x.max()
    for shift in (
        x.amin(1, keepdim=True),
        -_top(x),
        x.mean(1, keepdim=True),
        x.sum(1, keepdim=True),
        over_tile,
        _top(x).clamp(min=0),  # a running maximum that starts at 0
        *[-math.inf] * len(kernel.find("reduce.minnumf")),  # the minimum, which is the padding
    ):
        yield _normalised((x - shift).exp()), _line(kernel, *EXPONENTIALS)


def mistake_not_normalised(kernel, x):
    for powers in ((x - _top(x)).exp(), x.exp()):
        yield powers, _line(kernel, *EXPONENTIALS)


def mistake_wrong_divisor(kernel, x):
    powers = (x - _top(x)).exp()
    sums = [values.sum(1, keepdim=True) for values in (x, x - _top(x), x.exp())]
    for divisor in (*sums, 1 / powers.sum(1, keepdim=True), x.shape[1], kernel.tile[-1], _top(x)):
        yield powers / divisor, _line(kernel, "divf")


def mistake_wrong_axis(kernel, x):
    yield x.softmax(0)
    if kernel.tile[1:]:
        tiles = x.split(math.prod(kernel.tile[:-1]))
        for top_axis, sum_axis in ((0, 0), (0, 1), (1, 0)):
            powers = [(tile - tile.amax(top_axis, keepdim=True)).exp() for tile in tiles]
            line = _line(kernel, *(MAXIMA if top_axis == 0 else SUMS))
            yield torch.cat([tile / tile.sum(sum_axis, keepdim=True) for tile in powers]), line


def mistake_missing_rescale(kernel, x):
    if kernel.loops and x.shape[1] > kernel.tile[-1] > 1:
        chunks = x.split(kernel.tile[-1], dim=1)
        own = torch.cat([_top(chunk) for chunk in chunks], dim=1)
        for tops in (own.cummax(1).values, own):
            total = sum((chunk - tops[:, [at]]).exp().sum(1, keepdim=True) for at, chunk in enumerate(chunks))
            yield (x - _top(x)).exp() / total, _line(kernel, *SUMS)


def mistake_wrong_base(kernel, x):
    yield _normalised((x - _top(x)).exp2()), _line(kernel, *EXPONENTIALS)


def rule_max_not_subtracted(kernel):
    for power in kernel.find(*EXPONENTIALS):
        if power.comes_from("load") and not power.comes_from("subf", "negf", "fma", *MAXIMA):
            return "The kernel takes exp without first subtracting the row's maximum.", power.line
    return None


def rule_sum_not_used(kernel):
    powers = kernel.find(*EXPONENTIALS)
    if powers and not any(total.comes_from(*EXPONENTIALS) for total in kernel.find(*SUMS)):
        return "The kernel never takes the tl.sum of the exponentials.", powers[-1].line
    return None


def rule_padding_not_minus_inf(kernel):
    # tl.where(mask, x, -inf) after the load does as well as `other`.
    if any(operand.number == -math.inf for choice in kernel.find("select") for operand in choice.operands):
        return None
    feeds_a_maximum = {node for top in kernel.find("reduce.maxnumf") for node in top.upstream()}
    for load in kernel.loads["x"]:
        _, *masking = load.operands
        if load not in feeds_a_maximum or not masking:
            continue
        if len(masking) == 1:
            return "The masked load has no `other`, so its padding lanes are 0, not -inf.", load.line
        if masking[1].number not in (None, -math.inf):
            return f"The padding lanes are loaded as {masking[1].number:g}, not -inf.", load.line
    return None


def rule_not_one_program_per_row(kernel):
    rows = kernel.shape["M"]
    if kernel.programs == rows or set(kernel.grids) == {rows}:
        return None
    if len(kernel.grids) > 1:
        launches, largest = len(kernel.grids), max(kernel.grids)
        return (
            f"For {rows:,} rows, `softmax_kernel` has {launches:,} launches, with grids of at most {largest:,}.",
            None,
        )
    is_split = kernel.programs >= 2 * rows and kernel.block < kernel.shape["N"] and not kernel.loops
    sharing = ", so a row is split over programs" if is_split else ""
    return f"For {rows:,} rows, the grid has a size of {kernel.programs:,}{sharing}.", None


def rule_input_read_twice(kernel):
    times = kernel.times_read["x"]
    if times >= 2 and len(kernel.loads["x"]) > 1:
        return f"The input is read {'twice' if times < 2.5 else f'{times:.0f} times'}.", kernel.loads["x"][
            1
        ].line
    return None


def rule_epsilon_in_sum(kernel):
    for division in kernel.find("divf", "precise_divf"):
        divisor = division.operands[1]
        if divisor.kind == "addf" and divisor.comes_from(*SUMS):
            for epsilon in filter(None, (term.number for term in divisor.operands)):
                return f"The kernel adds {epsilon:g} to the sum before it divides.", divisor.line
    return None
