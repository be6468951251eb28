import torch


def make_inputs(draw, N):
    return torch.randn(N)


def expected(x):
    return (x[:-2] + x[1:-1] + x[2:]) / 3


def _line(kernel, *kinds):
    return next((node.line for node in kernel.find(*kinds)), None)


def mistake_not_divided(kernel, x):
    yield 3 * expected(x)


def mistake_only_last_divided(kernel, x):
    yield x[:-2] + x[1:-1] + x[2:] / 3, _line(kernel, "divf")


def mistake_added_to_the_value(kernel, x):
    yield x[:-2] + 1


def mistake_first_block_again(kernel, x):
    yield expected(x)[torch.arange(len(x) - 2) % kernel.tile[-1]], _line(kernel, "load")
