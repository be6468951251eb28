import torch


def make_inputs(draw, M, N, temperature):
    """The grader makes `dy`."""
    x = 4 * torch.randn(M, N)
    return x + 200 * temperature * torch.randn(M, 1).sign() if draw == "far" else x


def expected(x, temperature):
    """The forward alone, which the grader differentiates."""
    return torch.softmax(x / temperature, dim=1)


def _gradient(y, dy):
    return y * (dy - (y * dy).sum(dim=1, keepdim=True))


def mistake_input_saved(kernel, x, dy, temperature):
    yield {"y": expected(x, temperature), "dx": _gradient(x, dy) / temperature}


def mistake_temperature_left_out(kernel, x, dy, temperature):
    y = expected(x, temperature)
    for factor in (1, temperature):
        yield {"y": y, "dx": _gradient(y, dy) * factor}


def mistake_sum_left_out(kernel, x, dy, temperature):
    y = expected(x, temperature)
    yield {"y": y, "dx": y * dy / temperature}


def mistake_no_maximum(kernel, x, dy, temperature):
    powers = (x / temperature).exp()
    y = powers / powers.sum(dim=1, keepdim=True)
    line = next((node.line for node in kernel.find("exp", "exp2")), None)
    yield {"y": y, "dx": _gradient(y, dy) / temperature}, line
