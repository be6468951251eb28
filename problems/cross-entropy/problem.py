import torch


def make_inputs(draw, M, N, ignore_index):
    spread, offset = {"plain": (1, 0), "wide": (50, 0), "low": (4, -200)}[draw]
    targets = torch.randint(N, (M,))
    # Only the cases that change ignore_index have ignored rows, so that the others can earn credit without.
    targets[::3], targets[-1] = 0 if ignore_index == -100 else ignore_index, N - 1
    return {"logits": spread * torch.randn(M, N) + offset, "targets": targets}


def expected(logits, targets, ignore_index):
    return torch.nn.functional.cross_entropy(logits, targets, ignore_index=ignore_index, reduction="none")


def naive(logits, targets, ignore_index):
    x = logits.float()
    return _loss(_log_sum(x, x.amax(dim=1)), x, targets, ignore_index)


def _log_sum(x, top):
    return top + (x - top[:, None]).exp().sum(dim=1).log()


def _loss(log_sum, x, targets, ignore_index):
    chosen = x.gather(1, targets.clamp(min=0)[:, None])[:, 0]
    return torch.where(targets == ignore_index, 0, log_sum - chosen)


def _line(kernel, *kinds):
    return next((node.line for node in kernel.find(*kinds)), None)


def mistake_no_maximum(kernel, logits, targets, ignore_index):
    x = logits.float()
    yield _loss(x.exp().sum(1).log(), x, targets, ignore_index), _line(kernel, "exp", "exp2")


def mistake_maximum_not_restored(kernel, logits, targets, ignore_index):
    x = logits.float()
    yield _loss(x.logsumexp(1) - x.amax(1), x, targets, ignore_index), _line(kernel, "log", "log2")


def mistake_log_of_probability(kernel, logits, targets, ignore_index):
    loss = naive(logits, targets, ignore_index)
    yield -(-loss).exp().log(), _line(kernel, "log", "log2")


def mistake_ignored_rows_counted(kernel, logits, targets, ignore_index):
    yield naive(logits, targets, -100)


def mistake_wrong_sign(kernel, logits, targets, ignore_index):
    yield -naive(logits, targets, ignore_index)


def _padded(kernel, x, value):
    return torch.nn.functional.pad(x, (0, -x.shape[1] % kernel.tile[-1]), value=value)


def mistake_padding_in_sum(kernel, logits, targets, ignore_index):
    for load in kernel.loads["logits"]:
        for other in load.operands[2:]:
            if other.number is not None and other.number > -torch.inf:
                yield naive(_padded(kernel, logits, other.number), targets, ignore_index), load.line


def mistake_missing_rescale(kernel, logits, targets, ignore_index):
    x = logits.float()
    blocks = _padded(kernel, x, -torch.inf).view(len(x), -1, kernel.tile[-1])
    total = (blocks - blocks.amax(2, keepdim=True).cummax(1).values).exp().sum((1, 2))
    yield _loss(x.amax(1) + total.log(), x, targets, ignore_index), _line(kernel, "reduce.addf")
