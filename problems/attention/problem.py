import torch


def make_inputs(draw, H, N, D):
    q, k, v = torch.randn(3, H, N, D)
    q *= 2
    if draw == "shifted":
        q[..., 0], k[..., 0] = 32 * q[..., 0].sign(), 64
    return {"q": q, "k": k, "v": v}


def expected(q, k, v, scale, causal):
    attend = torch.nn.functional.scaled_dot_product_attention
    return attend(q[None], k[None], v[None], scale=scale, is_causal=causal)[
        0
    ]  # its fused kernels want a batch


def naive(q, k, v, scale, causal):
    return _scores(q, k, scale, causal).softmax(dim=2) @ v


def _scores(q, k, scale, causal, lead=0):
    scores = q @ k.mT * scale
    if not causal:
        return scores
    is_later = torch.ones(scores.shape[1:], dtype=torch.bool, device=q.device).triu(1 + lead)
    return scores.masked_fill(is_later, -torch.inf)


def _in_float32(mistake):
    return lambda kernel, q, k, v, **scalars: mistake(kernel, q.float(), k.float(), v.float(), **scalars)


def _line(kernel, *kinds):
    return next((node.line for node in kernel.find(*kinds)), None)


def _key_blocks(kernel):
    """How many keys the kernel may take at a turn."""
    return sorted({size for load in kernel.loads["k"] for size in load.shape})


def _pad_keys(values, block):
    return torch.nn.functional.pad(values, (0, 0, 0, -values.shape[1] % block))


@_in_float32
def mistake_scale_ignored(kernel, q, k, v, scale, causal):
    for used in (1, q.shape[2] ** -0.5, 0.125):
        yield naive(q, k, v, used, causal)


@_in_float32
def mistake_causal_ignored(kernel, q, k, v, scale, causal):
    yield naive(q, k, v, scale, not causal)


@_in_float32
def mistake_causal_off_by_one(kernel, q, k, v, scale, causal):
    for lead in (-1, 1) if causal else ():
        yield _scores(q, k, scale, causal, lead).softmax(2) @ v


@_in_float32
def mistake_padding_keys_counted(kernel, q, k, v, scale, causal):
    for block in _key_blocks(kernel):
        yield (
            naive(q, _pad_keys(k, block), _pad_keys(v, block), scale, causal),
            _line(kernel, "reduce.maxnumf"),
        )


def _powers(kernel, q, k, scale, causal):
    """The exponentials against each query's final maximum, and against the one reached by their own block."""
    scores = _scores(q, k, scale, causal)
    final = (scores - scores.amax(2, keepdim=True)).exp()
    for block in _key_blocks(kernel):
        tops = torch.stack([part.amax(2) for part in scores.split(block, dim=2)], dim=2).cummax(2).values
        yield final, (scores - tops.repeat_interleave(block, dim=2)[..., : k.shape[1]]).exp()


@_in_float32
def mistake_output_not_rescaled(kernel, q, k, v, scale, causal):
    for final, stale in _powers(kernel, q, k, scale, causal):
        yield (
            stale @ v / final.sum(2, keepdim=True),
            next((dot.line for dot in kernel.find("dot")[-1:]), None),
        )


@_in_float32
def mistake_missing_rescale(kernel, q, k, v, scale, causal):
    for final, stale in _powers(kernel, q, k, scale, causal):
        for weights in (final, stale):
            yield weights @ v / stale.sum(2, keepdim=True), _line(kernel, "reduce.addf")


@_in_float32
def mistake_not_normalised(kernel, q, k, v, scale, causal):
    scores = _scores(q, k, scale, causal)
    yield (scores - scores.amax(2, keepdim=True)).exp() @ v


@_in_float32
def mistake_no_maximum(kernel, q, k, v, scale, causal):
    powers = _scores(q, k, scale, causal).exp()
    yield powers @ v / powers.sum(2, keepdim=True), _line(kernel, "exp", "exp2")


def _is_product(node):
    return node.kind == "dot" or node.kind.startswith("reduce")


def _stored_scores(kernel):
    """A stored value that comes, lane by lane, from the first product with the keys."""
    for stored in kernel.stored:
        waiting, seen = [stored], {stored}
        while waiting:
            node = waiting.pop()
            if not _is_product(node):
                waiting += set(node.operands) - seen
                seen.update(node.operands)
                continue
            behind = set(node.upstream()) - {node}
            if behind.intersection(kernel.loads["k"]) and not any(map(_is_product, behind)):
                return node
    return None


def rule_scores_stored(kernel):
    heads, length = kernel.shape["H"], kernel.shape["N"]
    if kernel.scratch_bytes >= 2 * heads * length**2 and (scores := _stored_scores(kernel)):
        message = f"The scores are written to memory, in {kernel.scratch_bytes:,} bytes of scratch."
        return message, scores.line
    return None
