import torch


def make_inputs(draw, M, N):
    return torch.randn(M, N)


def expected(x):
    return x.T.contiguous()


def mistake_order_unchanged(kernel, x):
    yield x.reshape(x.T.shape)


def mistake_tile_not_turned(kernel, x):
    (M, N), side = x.shape, kernel.tile[-1]
    if side > 1 and M % side == N % side == 0:
        yield x.reshape(M // side, side, N // side, side).permute(2, 1, 0, 3).reshape(N, M)


def rule_result_not_contiguous(kernel):
    M, N, strides = kernel.shape["M"], kernel.shape["N"], tuple(kernel.strides["out"])
    if min(M, N) > 1 and strides != (M, 1):
        return f"The result has the strides {strides}, and a contiguous one has {(M, 1)}.", None
    return None
