import math

import torch

EXPONENTIALS = ("exp", "exp2", "expf", "exp2f", "fast_expf")
MAXIMA = ("reduce.maxnumf", "reduce.maximumf", "reduce", "maxnumf", "maximumf")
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
    if kernel.programs == rows:
        return None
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
