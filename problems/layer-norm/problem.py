import torch


def make_inputs(draw, M, N):
    centre, spread = {"plain": (1, 2), "faint": (0, 3e-3), "offset": (1000, 1)}[draw]
    return {"x": centre + spread * torch.randn(M, N), "weight": torch.randn(N), "bias": torch.randn(N)}


def expected(x, weight, bias, eps):
    y, mean, rstd = torch.native_layer_norm(x, weight.shape, weight, bias, eps)
    return {"y": y, "mean": mean[:, 0], "rstd": rstd[:, 0]}


def naive(x, weight, bias, eps):
    mean = x.mean(dim=1)
    return _outputs(x, weight, bias, mean, (_squares(x, mean) / x.shape[1] + eps).rsqrt())


def _squares(x, mean):
    return (x - mean[:, None]).square().sum(dim=1)


def _outputs(x, weight, bias, mean, rstd):
    return {"y": (x - mean[:, None]) * rstd[:, None] * weight + bias, "mean": mean, "rstd": rstd}


def _lanes(kernel, x):
    return x.shape[1] + -x.shape[1] % kernel.tile[-1]


def _last_line(kernel, *kinds):
    return next((node.line for node in reversed(kernel.find(*kinds))), None)


def mistake_padding_in_variance(kernel, x, weight, bias, eps):
    mean, width = x.mean(1), x.shape[1]
    squares = _squares(x, mean) + (_lanes(kernel, x) - width) * mean.square()
    yield _outputs(x, weight, bias, mean, (squares / width + eps).rsqrt()), _last_line(kernel, "subf")


def mistake_divided_by_block(kernel, x, weight, bias, eps):
    width, lanes = x.shape[1], kernel.tile[-1]
    for of_mean, of_variance in ((lanes, lanes), (lanes, width), (width, lanes)):
        mean = x.sum(1) / of_mean
        yield _outputs(x, weight, bias, mean, (_squares(x, mean) / of_variance + eps).rsqrt())


def mistake_sample_variance(kernel, x, weight, bias, eps):
    yield _outputs(x, weight, bias, x.mean(1), (x.var(1) + eps).rsqrt())


def mistake_misplaced_epsilon(kernel, x, weight, bias, eps):
    variance = x.var(1, correction=0)
    for deviation in (variance.sqrt() + eps, variance.sqrt(), (variance + 1e-5).sqrt()):
        yield _outputs(x, weight, bias, x.mean(1), 1 / deviation), _last_line(kernel, "sqrt", "rsqrt")


def mistake_deviation_not_inverted(kernel, x, weight, bias, eps):
    right = naive(x, weight, bias, eps)
    yield right | {"rstd": 1 / right["rstd"]}


def mistake_affine_left_out(kernel, x, weight, bias, eps):
    for scale, shift in ((weight, 0), (1, bias), (1, 0), (bias, weight), (weight, weight * bias)):
        yield naive(x, scale, shift, eps)


def _is_a_raw_square(node):
    """Of values that no mean has been taken from. In float64, enough digits outlast the subtraction."""
    is_square = node.kind == "mulf" and node.operands[0] == node.operands[1]
    return is_square and node.element != "f64" and not node.comes_from("subf", "reduce.addf")


def rule_variance_from_squares(kernel):
    for difference in kernel.find("subf"):
        if any(map(_is_a_raw_square, difference.operands[0].upstream())):
            return "The variance is the mean of the squares minus the square of the mean.", difference.line
    return None
