import torch


def make_inputs(draw, N):
    scale = 1000 if draw == "lopsided" else 1
    return {"a": scale * torch.randn(N), "b": torch.randn(N)}


def expected(a, b, alpha):
    return torch.add(a, b, alpha=alpha)


def naive(a, b, alpha):
    return a + alpha * b


def mistake_alpha_ignored(kernel, a, b, alpha):
    yield a + b
