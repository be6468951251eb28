import torch


def make_inputs(draw, M, N):
    spread, offset = (1, 3) if draw == "offset" else (3, 0)
    return {"y": torch.softmax(spread * torch.randn(M, N), dim=1), "dy": offset + torch.randn(M, N)}


def expected(y, dy):
    # What autograd runs, so that the baseline is torch's own fused kernel.
    return torch.ops.aten._softmax_backward_data(dy, y, 1, y.dtype)


def naive(y, dy):
    return y * (dy - _total(y * dy))


def _total(values):
    return values.sum(dim=1, keepdim=True)


def _line(kernel, *kinds):
    return next((node.line for node in kernel.find(*kinds)), None)


def mistake_diagonal_only(kernel, y, dy):
    yield y * (1 - y) * dy, _line(kernel, "subf")


def mistake_sum_not_weighted(kernel, y, dy):
    for total in (_total(dy), _total(dy) / dy.shape[1]):
        yield y * (dy - total), _line(kernel, "reduce.addf")


def mistake_sum_left_out(kernel, y, dy):
    yield y * dy, _line(kernel, "mulf")


def mistake_sum_not_scaled(kernel, y, dy):
    yield y * dy - _total(y * dy), _line(kernel, "subf")


def mistake_softmax_taken_again(kernel, y, dy):
    yield naive(y.softmax(1), dy), _line(kernel, "exp", "exp2")


def _padding(kernel, name):
    """What the masked lanes of this input hold, and the line that says so."""
    found = ((other.number, load.line) for load in kernel.loads[name] for other in load.operands[2:])
    return next(((number, line) for number, line in found if number), (0.0, None))


def mistake_padding_in_sum(kernel, y, dy):
    (of_y, y_line), (of_dy, dy_line) = _padding(kernel, "y"), _padding(kernel, "dy")
    if (lanes := -y.shape[1] % kernel.tile[-1]) and of_y and of_dy:
        yield y * (dy - _total(y * dy) - lanes * of_y * of_dy), y_line or dy_line


def rule_input_read_twice(kernel):
    for name, times in kernel.times_read.items():
        if times >= 2:
            return f"`{name}` is read {times:.0f} times.", kernel.loads[name][-1].line
    return None
