import torch

EPS = 1e-5  # as in `init`. A scalar would be passed to forward() too


def make_inputs(draw, M, N, shapes):
    centre, spread = {"plain": (1, 2), "faint": (0, 3e-3)}[draw]
    return {"x": centre + spread * torch.randn(shapes["x"]), "weight": torch.randn(N)}


def expected(x, weight):
    return torch.nn.functional.rms_norm(x, weight.shape, weight.to(x.dtype), EPS)


def naive(x, weight):
    return x * _scale(x) * weight


def _mean(values):
    return values.mean(dim=-1, keepdim=True)


def _scale(x):
    return (_mean(x * x) + EPS).rsqrt()


def _over_rows(values):
    return values.flatten(end_dim=-2).sum(dim=0)


def _outputs(x, weight, dy, r):
    unit, g = x * r, dy * weight
    return {"y": unit * weight, "dx": r * (g - unit * _mean(g * unit)), "dweight": _over_rows(dy * unit)}


def mistake_mean_subtracted(kernel, x, weight, dy):
    centred = x - _mean(x)
    of_centred = _outputs(centred, weight, dy, _scale(centred))
    yield of_centred
    yield _outputs(x, weight, dy, _scale(centred)) | {"y": of_centred["y"]}


def mistake_misplaced_epsilon(kernel, x, weight, dy):
    root = _mean(x * x).sqrt()
    for divisor in (root + EPS, root):
        yield _outputs(x, weight, dy, 1 / divisor)


def mistake_scale_taken_as_constant(kernel, x, weight, dy):
    yield _outputs(x, weight, dy, _scale(x)) | {"dx": _scale(x) * dy * weight}


def mistake_weight_left_out(kernel, x, weight, dy):
    r = _scale(x)
    for first in (dy, dy * weight):
        yield _outputs(x, weight, dy, r) | {"dx": r * (first - x * r * _mean(dy * x * r))}


def mistake_dweight_not_normalised(kernel, x, weight, dy):
    yield _outputs(x, weight, dy, _scale(x)) | {"dweight": _over_rows(dy * x)}
