import torch


def make_inputs(draw, M, N, K):
    if draw == "whole":
        return {"a": torch.randint(-2, 3, (M, K)), "b": torch.randint(-2, 3, (K, N))}
    return {"a": torch.randn(M, K), "b": torch.randn(K, N) / K**0.5}


def expected(a, b):
    return a @ b


def _blocks(kernel):
    """The depths that the kernel's tiles may have."""
    of_a, of_b = ({size for load in kernel.loads[name] for size in load.shape} for name in "ab")
    return sorted(of_a & of_b)


def _product(a, b, terms):
    return a[:, terms].float() @ b[terms].float()


def _dot_line(kernel):
    return next((dot.line for dot in kernel.find("dot")), None)


def mistake_last_block_only(kernel, a, b):
    for block in _blocks(kernel):
        yield _product(a, b, slice((len(b) - 1) // block * block, None)), _dot_line(kernel)


def mistake_tiles_not_advanced(kernel, a, b):
    for block in _blocks(kernel):
        moving = torch.arange(len(b))
        stuck = moving % block
        for of_a, of_b in ((stuck, stuck), (stuck, moving), (moving, stuck)):
            yield a[:, of_a].float() @ b[of_b].float()


def mistake_tail_dropped(kernel, a, b):
    for block in _blocks(kernel) if kernel.loops else ():
        yield _product(a, b, slice(len(b) // block * block))


def mistake_first_block_only(kernel, a, b):
    for block in _blocks(kernel):
        yield _product(a, b, slice(block)), _dot_line(kernel)


def rule_dot_not_used(kernel):
    return None if kernel.find("dot") else ("The kernel multiplies without tl.dot.", None)


def rule_narrow_accumulator(kernel):
    for node in kernel.find("dot", "addf"):
        if node.element in ("f16", "bf16"):
            return "The products are added up in 16 bits, so each turn of the loop rounds.", node.line
    return None
