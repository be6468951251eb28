"""Right kernels in five styles, and seeded changes to one place of each, with the finding that fits."""

import random
from dataclasses import dataclass

from support.submissions import edit, problem

_FILES = problem().files
STYLES = {
    name: _FILES[f"solutions/accepted/{name}.py"]
    for name in ("row_per_program", "persistent", "two_passes", "two_rows_per_program")
}
STYLES["helper"] = edit(
    *(
        "@triton.jit",
        "@triton.jit\ndef power(v):\n    return tl.exp2(v * 1.4426950408889634)\n\n\n@triton.jit",
    ),
    *("powers = tl.exp(", "powers = power("),
)
# With few programs, as on a small card, the loop over rows really loops.
STYLES["persistent"] = edit("programs = min(M,", "programs = min(M, 12,", source=STYLES["persistent"])


@dataclass(frozen=True)
class Mutant:
    name: str
    source: str
    fits: str
    also_true: tuple[str, ...]


def _changes(rng):
    """(finding that fits, other findings that are true, old text, new text). A style gets each that applies."""
    overflow = ("first-non-finite",)
    for axis, keep in (("0", ""), ("1", "[:, None]")):
        top, total = f"tl.max(values, axis={axis}){keep}", f"tl.sum(powers, axis={axis}){keep}"
        yield "no-maximum", (*overflow, "max-not-subtracted"), f"values - {top})", "values)"
        yield "wrong-maximum", overflow, f"values - {top})", f"values + {top})"
        yield (
            "wrong-maximum",
            overflow,
            f"- {top})",
            f"- tl.min(tl.where(columns < width, values, 1e30), axis={axis}){keep})",
        )
        for first in rng.sample([1, 16, 64, 128, 256], 2):
            partial = f"tl.max(tl.where(columns < {first}, values, -1e30), axis={axis}){keep}"
            yield "partial-maximum", overflow, f"- {top})", f"- {partial})"
        yield "not-normalised", ("sum-not-used",), f"powers / {total}", "powers"
        yield "wrong-divisor", (), f"powers / {total}", f"powers * {total}"
        yield "wrong-divisor", ("sum-not-used",), f"powers / {total}", "powers / width"
        yield (
            "wrong-divisor",
            ("sum-not-used",),
            total,
            f"tl.sum(tl.where(columns < width, values, 0.0), axis={axis}){keep}",
        )
        yield "output-is-input", (), f"powers / {total}", "values"
        for half in ("float16", "bfloat16"):
            yield "half-precision", (), f"powers / {total}", f"(powers / {total}).to(tl.{half})"
    yield "wrong-axis", overflow, "tl.max(values, axis=1)[:, None]", "tl.max(values, axis=0)[None, :]"
    yield "wrong-axis", overflow, "tl.sum(powers, axis=1)[:, None]", "tl.sum(powers, axis=0)[None, :]"

    padding, rule = 'other=-float("inf")', "padding-not-minus-inf"
    yield "load-without-other", ("padding-in-sum", rule), f", {padding}", ""
    for value in (0.0, round(rng.uniform(-4, 2), 2)):
        yield "padding-in-sum", (rule,), padding, f"other={value}"
    for value in (-100.0, -rng.randint(200, 5000)):
        yield "padding-in-maximum", (rule, *overflow), padding, f"other={value}"
    yield (
        "half-precision",
        (),
        f"{padding})",
        f"{padding}).to(tl.{rng.choice(['float16', 'bfloat16'])}).to(tl.float32)",
    )
    yield "wrong-base", (), "powers = tl.exp(", "powers = tl.exp2("
    yield "wrong-base", (), "v * 1.4426950408889634", "v"

    yield "missing-rescale", (), "total * tl.exp(top - new_top)", "total"
    yield "not-normalised", (), "tl.exp(values - top) / total", "tl.exp(values - top)"
    yield "wrong-divisor", (), "tl.exp(values - top) / total", "tl.exp(values - top) * total"
    yield (
        "half-precision",
        (),
        "tl.exp(values - top) / total",
        "(tl.exp(values - top) / total).to(tl.float16)",
    )
    yield "wrong-maximum", overflow, 'top = -float("inf")', "top = 0.0"

    for block in rng.sample([64, 128, 256, 512], 2):
        yield "block-too-small", (), "triton.next_power_of_2(N)", str(block)
    grid = ("not-one-program-per-row",)
    yield "grid-too-small", grid, "[(M,)]", f"[(max(1, M - {rng.randint(1, 5)}),)]"
    yield "grid-too-small", grid, "[(M,)]", f"[(max(1, M // {(unit := rng.choice([2, 4, 8]))} * {unit}),)]"
    yield "grid-too-small", (), "triton.cdiv(M, 2)", "max(1, M // 2)"
    yield "out-of-bounds", grid, "[(M,)]", "[(M + 1,)]"
    yield "out-of-bounds", (), "(rows < height) & ", ""
    yield "out-of-bounds", (), "columns < width", "columns <= width"
    for mask in ("in_row", "inside", "columns < width"):
        yield "missing-mask", (), f", mask={mask})", ")"
    yield "unwritten-output", (), "tl.num_programs(0)", "tl.num_programs(0) + 1"
    for tensor in "xy":
        yield "wrong-stride", ("missing-mask",), f" * {tensor}_row_stride", ""
        yield "wrong-stride", (), f" * {tensor}_row_stride", " * BLOCK"
    yield "wrong-stride", (), "x.stride(0)", "x.stride(1)"
    yield "wrong-stride", (), 'torch.randn(M, N, device="cuda")', 'torch.randn(N, M, device="cuda").T'


def mutants(seed=0):
    for style, source in STYLES.items():
        for fits, also_true, old, new in _changes(random.Random(f"{seed}/{style}")):
            if old in source:
                yield Mutant(f"{style}: {old} -> {new}", source.replace(old, new, 1), fits, also_true)
