import math

import torch


def make_inputs(draw, H, N, D):
    q, k, v, dout = torch.randn(4, H, N, D)
    q *= 2
    if draw == "shifted":
        dout /= 8
        q[..., 0], k[..., 0] = 32 * q[..., 0].sign(), 32
    return {"q": q, "k": k, "v": v, "dout": dout}


def expected(q, k, v, scale, causal):
    """torch's fused attention does not return the log-sum-exp, so this baseline stores the scores."""
    scores = _scores(q, k, scale, causal)
    return {"out": scores.softmax(dim=2) @ v, "lse": scores.detach().logsumexp(dim=2)}


def _scores(q, k, scale, causal):
    scores = q @ k.mT * scale
    if not causal:
        return scores
    is_later = torch.ones(scores.shape[1:], dtype=torch.bool, device=q.device).triu(1)
    return scores.masked_fill(is_later, -torch.inf)


def _outputs(q, k, v, dout, scale, causal, *, without_maximum=False, without_delta=False, unmasked=False):
    """What the kernels compute, step by step, with any of three slips."""
    q, k, v, dout = q.float(), k.float(), v.float(), dout.float()
    scores = _scores(q, k, scale, causal)
    out, lse = scores.softmax(dim=2) @ v, scores.logsumexp(dim=2)
    if without_maximum:
        lse -= scores.amax(dim=2)
    p = (_scores(q, k, scale, causal and not unmasked) - lse[..., None]).exp()
    delta = 0 if without_delta else (dout * out).sum(dim=2, keepdim=True)
    ds = p * (dout @ v.mT - delta)
    p, ds = p.half().float(), ds.half().float()  # as for a dot, so that these overflow where a kernel's do
    halves = {"out": out, "dq": ds @ k * scale, "dk": ds.mT @ q * scale, "dv": p.mT @ dout}
    return {name: values.half() for name, values in halves.items()} | {"lse": lse}


def mistake_lse_without_maximum(kernel, **given):
    line = next((node.line for node in kernel.find("log", "log2")), None)
    yield _outputs(**given, without_maximum=True), line


def mistake_lse_in_base_two(kernel, **given):
    right = _outputs(**given)
    yield right | {"lse": right["lse"] / math.log(2)}


def mistake_delta_left_out(kernel, **given):
    yield _outputs(**given, without_delta=True)


def mistake_gradient_not_scaled(kernel, **given):
    right = _outputs(**given)
    for names in (["dq", "dk"], ["dq"], ["dk"]):
        yield right | {name: right[name] / given["scale"] for name in names}


def mistake_backward_not_causal(kernel, **given):
    yield _outputs(**given, unmasked=True)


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
