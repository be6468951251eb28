import torch


def make_inputs(draw, A, B, C):
    x = torch.randn(A, B, C)
    if draw == "wide":
        return 30 * x
    return x - 1e4 if draw == "low" else x


def expected(x, dim):
    return torch.softmax(x, dim=dim)


def naive(x, dim):
    powers = (x - x.amax(dim=dim, keepdim=True)).exp()
    return powers / powers.sum(dim=dim, keepdim=True)


def _line(kernel, *kinds):
    return next((node.line for node in kernel.find(*kinds)), None)


def mistake_no_maximum(kernel, x, dim):
    yield x.exp() / x.exp().sum(dim, keepdim=True), _line(kernel, "exp", "exp2")


def mistake_padding_in_sum(kernel, x, dim):
    lines = x.movedim(dim, -1)
    length = lines.shape[-1]
    for load in kernel.loads["x"]:
        for other in load.operands[2:]:
            if other.number is not None and other.number > -torch.inf:
                for lanes in kernel.tile:
                    padded = torch.nn.functional.pad(lines, (0, -length % lanes), value=other.number)
                    yield padded.softmax(-1)[..., :length].movedim(-1, dim), load.line


def mistake_wrong_dimension(kernel, x, dim):
    for other in sorted({0, 1, 2} - {dim}):
        yield x.softmax(other)
    yield x.reshape(-1, x.shape[dim]).softmax(1).view(x.shape)  # flattened without moving `dim` last


def mistake_assumes_contiguous(kernel, x, dim):
    strides = kernel.strides["x"]
    size = 1 + sum((size - 1) * stride for size, stride in zip(x.shape, strides, strict=True))
    memory = torch.full((size,), torch.nan)  # as the grader fills the gaps
    memory.as_strided(x.shape, strides).copy_(x)
    yield memory[: x.numel()].view(x.shape).softmax(dim), _line(kernel, "load")
