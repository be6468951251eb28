import torch

# By Chernoff's bound, a fair count is this surprising less than once in 10**16 tries. A grade makes under 10**6.
MOST_SURPRISE = 38
SHIFTED_ROWS = 32  # enough to show a pattern, and few enough for the CPU
WORD = 0xFFFFFFFF


def make_inputs(draw, M, N):
    x = torch.randn(M, N)
    seeds = torch.randint(2**31 - M, (M,))
    if draw == "counting":
        seeds = seeds[0] + torch.arange(M)
    seeds[M - M // 4 :] = seeds[: M // 4]
    # No input is near 0, so a 0 in the output was dropped. The shuffle hides which rows share a seed.
    return {"x": x + torch.ones(M, N).copysign(x), "seeds": seeds[torch.randperm(M)]}


def expected(x, seeds, p):
    chances = torch.rand(x.shape, device=x.device)[_first_with_the_seed(seeds)]
    return torch.where(chances >= p, x / (1 - p), 0)


def check(inputs, outputs, p):
    x, seeds, out = inputs["x"], inputs["seeds"], outputs["out"]
    dropped = out == 0
    # What was never written fails the comparison, which also shows where it is.
    complaint = _fault_of_mask(dropped, seeds, p) if out.isfinite().all() else None
    return complaint or {"out": torch.where(dropped, 0, x / (1 - p))}


def _first_with_the_seed(seeds):
    return (seeds[:, None] == seeds).int().argmax(dim=1)


def _fault_of_mask(dropped, seeds, p):
    first = _first_with_the_seed(seeds)
    if (differs := (dropped != dropped[first]).any(dim=1)).any():
        row = int(differs.int().argmax())
        return f"Rows {int(first[row])} and {row} have the same seed, and drop different places."
    rows = first.unique()
    rows = rows[seeds[rows].argsort()]
    mask = dropped[rows].double()
    return _fault_of_rate(mask, rows, p) or _fault_of_independence(mask, rows, p)


def _unlikeliest(counts, trials, chance):
    """The place of the count that chance explains least, and its share of the trials. None if all are likely."""
    share = (counts / trials).clamp(0, 1).flatten()
    divergence = share.xlogy(share / chance) + (1 - share).xlogy((1 - share) / (1 - chance))
    surprise, place = (trials * divergence).max(dim=0)
    return (int(place), float(share[place])) if surprise > MOST_SURPRISE else None


def _fault_of_rate(mask, rows, p):
    if found := _unlikeliest(mask.sum(), mask.numel(), p):
        return f"{found[1]:.1%} of the values are dropped, and p is {p}."
    if found := _unlikeliest(mask.sum(dim=1), mask.shape[1], p):
        return f"Row {int(rows[found[0]])} drops {found[1]:.1%} of its values, and p is {p}."
    if found := _unlikeliest(mask.sum(dim=0), len(mask), p):
        return f"Column {found[0]} is dropped under {found[1]:.1%} of the seeds, and p is {p}."
    return None


def _fault_of_independence(mask, rows, p):
    width, chance = mask.shape[1], p**2 + (1 - p) ** 2
    signs = 2 * mask - 1  # the product of two is 1 where they agree, and -1 where they do not

    def agree(found):
        return f"agree {found[1]:.1%} of the time, where chance gives {chance:.1%}."

    one, other = torch.triu_indices(len(mask), len(mask), 1, device=mask.device)
    if found := _unlikeliest((width + (signs @ signs.T)[one, other]) / 2, width, chance):
        pair = f"{int(rows[one[found[0]]])} and {int(rows[other[found[0]]])}"
        return f"Rows {pair} have different seeds, and their masks {agree(found)}"
    spectra = torch.fft.rfft(signs[:SHIFTED_ROWS].cpu(), 2 * width)
    for ahead, behind in ((spectra[1:], spectra[:-1]), (spectra[:-1], spectra[1:])):
        if found := _unlikeliest_shift(ahead, behind, chance):
            return f"One seed's mask is like the next seed's, moved by {found[0] + 1}: they {agree(found)}"
    # Last, since rows that are copies of each other make a chance pattern look sure.
    if found := _unlikeliest_shift(spectra, spectra, chance):
        return f"The mask has a pattern: places {found[0] + 1} apart in a row {agree(found)}"
    return None


def _unlikeliest_shift(ahead, behind, chance):
    """From their spectra, compares ahead[:, j + shift] with behind[:, j], for every shift from 1 on."""
    count, width = len(ahead), ahead.shape[1] - 1
    products = torch.fft.irfft(torch.linalg.vecdot(behind, ahead, dim=0), 2 * width)[1:width].round()
    pairs = count * torch.arange(width - 1, 0, -1).double()
    # A place can be in two pairs, so the bound holds only for half as many trials.
    return _unlikeliest((pairs + products) / 4, pairs / 2, chance)


def _tl_rand(seeds, width):
    """tl.rand(seed, column), which is ten rounds of Philox. A mistake has to guess the kernel's mask."""
    key, other_key = seeds.long()[:, None], 0
    a, b, c, d = torch.arange(width, device=seeds.device), 0, 0, 0
    for _ in range(10):
        of_a, of_c = a * 0xD2511F53, c * 0xCD9E8D57
        a, c = (of_c >> 32 ^ b ^ key) & WORD, (of_a >> 32 ^ d ^ other_key) & WORD
        b, d = of_c & WORD, of_a & WORD
        key, other_key = key + 0x9E3779B9, other_key + 0xBB67AE85
    return torch.minimum(a, WORD - a) / 2**31


def _kept(x, seeds, p):
    chances = _tl_rand(seeds, x.shape[1])
    return x * (chances >= p), x * (chances < 1 - p)


def mistake_not_rescaled(kernel, x, seeds, p):
    yield from _kept(x, seeds, p)


def mistake_wrong_factor(kernel, x, seeds, p):
    for kept in _kept(x, seeds, p):
        yield kept / p
        yield kept * (1 - p)
