import torch

WIDEST_BLOCK = 16_384


def make_inputs(draw, M, N):
    x = torch.randn(M, N)
    if draw == "spiked":
        x[torch.arange(M), torch.randint(N, (M,))] += 200
    return x - 1e4 if draw == "low" else x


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


def _blocks(kernel, x):
    """The rows as (row, block, lane), padded with -inf."""
    lanes = kernel.tile[-1]
    return torch.nn.functional.pad(x, (0, -x.shape[1] % lanes), value=-torch.inf).view(len(x), -1, lanes)


def _running_maxima(blocks):
    """Kept as one number for the row, or as one for each lane."""
    return blocks.amax(2, keepdim=True).cummax(1).values, blocks.cummax(1).values


def mistake_missing_rescale(kernel, x):
    blocks, top = _blocks(kernel, x), x.amax(1, keepdim=True)
    for tops in (*_running_maxima(blocks), blocks.amax(2, keepdim=True)):
        lanes = (blocks - tops).exp().sum(1)
        for totals in (lanes, lanes * (tops[:, -1] - top).exp()):
            yield (x - top).exp() / totals.sum(1, keepdim=True), _line(kernel, "addf")


def mistake_inverted_rescale(kernel, x):
    # From a maximum of -inf, the first factor is infinite, and 0 times that is NaN.
    for power in kernel.find("exp"):
        difference = power.operands[0]
        if difference.kind == "subf" and [o.kind for o in difference.operands] == ["maxnumf", "merge"]:
            yield torch.full_like(x, torch.nan), power.line


def mistake_softmax_of_each_block(kernel, x):
    yield _blocks(kernel, x).softmax(2).flatten(1)[:, : x.shape[1]], _line(kernel, "divf")


def mistake_maximum_starts_at_zero(kernel, x):
    for top in kernel.find("maxnumf"):
        if any(start.number == 0 for kept in top.operands if kept.kind == "merge" for start in kept.operands):
            yield _normalised((x - x.amax(1, keepdim=True).clamp(min=0)).exp()), top.line


def rule_block_too_wide(kernel):
    if max(kernel.tile) > WIDEST_BLOCK:
        message = f"A block has {max(kernel.tile):,} lanes, and this problem allows {WIDEST_BLOCK:,}."
        return message, _line(kernel, "make_range")
    return None


def rule_third_pass(kernel):
    if (times := kernel.times_read["x"]) > 2.5:
        return f"The input is read {times:.0f} times, and twice is enough.", None
    return None
