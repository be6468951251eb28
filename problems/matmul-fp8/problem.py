import torch

LARGEST = 448  # of float8_e4m3fn, which has no infinity


def make_inputs(draw, M, N, K):
    if draw == "whole":
        a, b = torch.randint(-2, 3, (M, K)).float(), torch.randint(-2, 3, (K, N)).float()
        a_scale, b_scale = torch.randint(1, 3, (M,)), torch.randint(1, 3, (N,))
    else:
        a, b = ((64 * torch.randn(shape)).clamp(-LARGEST, LARGEST) for shape in ((M, K), (K, N)))
        a_scale, b_scale = (1 + torch.rand(M)) / 128, (1 + torch.rand(N)) / 128 / K**0.5
    return {"a": a, "b": b, "a_scale": a_scale, "b_scale": b_scale}


def expected(a, b, a_scale, b_scale):
    """Scaled first, since the baseline gets float16, in which the plain product overflows."""
    return (a * a_scale[:, None].to(a.dtype)) @ (b * b_scale.to(b.dtype))


def _product(a, b):
    return a.float() @ b.float()


def mistake_scale_left_out(kernel, a, b, a_scale, b_scale):
    for scale in (1, a_scale[:, None], b_scale):
        yield (_product(a, b) * scale).half()


def mistake_rounded_before_scaling(kernel, a, b, a_scale, b_scale):
    yield _product(a, b).half() * a_scale[:, None] * b_scale


def mistake_tile_not_turned(kernel, a, b, a_scale, b_scale):
    for dot in kernel.find("dot")[:1]:
        (K, N), side = b.shape, dot.shape[-1]
        if K % side == N % side == 0:
            turned = b.reshape(K // side, side, N // side, side).transpose(1, 3).reshape(K, N)
            yield _product(a, turned) * a_scale[:, None] * b_scale, dot.line


def mistake_offsets_count_tiles(kernel, a, b, a_scale, b_scale):
    for dot in kernel.find("dot")[:1]:
        (height, width), rows, columns = dot.shape[-2:], torch.arange(len(a)), torch.arange(b.shape[1])
        near_a, near_b = a[rows // height + rows % height], b[:, columns // width + columns % width]
        for of_a, of_b in ((near_a, near_b), (near_a, b), (a, near_b)):
            yield _product(of_a, of_b) * a_scale[:, None] * b_scale


def rule_descriptors_not_used(kernel):
    for name in "ab":
        for load in kernel.loads[name]:
            return f"`{name}` is loaded through pointers.", load.line
    return None


def rule_operands_widened(kernel):
    for dot in kernel.find("dot"):
        if any(operand.element in ("f16", "bf16", "f32") for operand in dot.operands[:2]):
            return "tl.dot gets tiles that are wider than float8, which halves its speed or worse.", dot.line
    return None
