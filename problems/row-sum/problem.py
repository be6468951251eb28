import torch


def make_inputs(draw, M, N):
    return 1 + torch.rand(M, N) if draw == "positive" else torch.randn(M, N)


def expected(x):
    return x.sum(dim=1)


def _load_line(kernel):
    return next((load.line for load in kernel.loads["x"]), None)


def mistake_padding_in_sum(kernel, x):
    lanes = -x.shape[1] % kernel.tile[-1]
    for load in kernel.loads["x"]:
        for other in load.operands[2:]:
            if other.number and lanes:
                yield x.sum(1) + lanes * other.number, load.line


def mistake_first_block_only(kernel, x):
    if kernel.tile[-1] > 1:
        yield x[:, : kernel.tile[-1]].sum(1), _load_line(kernel)


def mistake_last_block_only(kernel, x):
    if kernel.loops:
        yield x.split(kernel.tile[-1], dim=1)[-1].sum(1), _load_line(kernel)


def mistake_tail_dropped(kernel, x):
    width = x.shape[1]
    if kernel.loops or kernel.programs > len(x):
        yield x[:, : width - width % kernel.tile[-1]].sum(1)
