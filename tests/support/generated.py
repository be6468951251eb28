"""Seeded random kernels, and an oracle that runs their source in NumPy, one program at a time."""

import random
from types import SimpleNamespace

import numpy as np
import torch

from support.kernels import kernel_source

_HELPER = """
@triton.jit
def blend(a, b, k):
    if k % 2 == 0:
        a = a * 0.5
    return a + b * 0.25
"""


class _Writer:
    """Floats stay bounded and never steer control, so that rounding cannot change the path taken."""

    def __init__(self, rng, axes):
        self.rng, self.axes = rng, axes

    def fill(self, templates, depth):
        parts = {"f": self.float_tile, "i": self.integer_tile, "k": self.scalar, "c": self.condition}
        head, *rest = self.rng.choice(templates).split("$")
        text = head + "".join(parts[piece[0]](depth - 1) + piece[1:] for piece in rest)
        return text.replace("AXIS", str(self.rng.randrange(self.axes)))

    def scalar(self, depth):
        leaves = ["k", "pid", "tl.program_id(1)", "tl.num_programs(0)", "n"]
        return self.fill(
            leaves if depth <= 0 else ["($k + $k)", "($k * 3 % 7)", "($k // 2)", "($k ^ 5)"], depth
        )

    def condition(self, depth):
        return self.fill(
            ["($i < $i)", "($i % 3 == 0)", "(($i >= $i) & inside)", "(($i != $i) | (i0 > 50))"], depth
        )

    def integer_tile(self, depth):
        operations = [
            *("(($i + $i) % 1000)", "($i * $i % 997)", "($i // ($k + 1))", "tl.abs($i - $i)", "($i & $i)"),
            *("($i >> 2)", "(($i << 3) % 1009)", "tl.maximum($i, $i)", "tl.where($c, $i, $i)"),
            *("((i1 + tl.sum($i, AXIS, keep_dims=True)) % 1000)", "(tl.cumsum($i, AXIS) % 1000)"),
            "tl.load(integers + ($i + $k) % 64)",
        ]
        return self.fill(["i0", "i1"] if depth <= 0 else operations, depth)

    def float_tile(self, depth):
        operations = [
            *("(($f + $f) * 0.5)", "(($f - $f) * 0.5)", "($f * tl.sin($f))", "($f / (1.5 + tl.abs($f)))"),
            *(
                "tl.exp(-tl.abs($f))",
                "tl.log(1 + tl.abs($f))",
                "tl.sqrt(1 + tl.abs($f))",
                "tl.minimum($f, $f)",
            ),
            *(
                "libdevice.tanh($f)",
                "tl.where($c, $f, $f)",
                "tl.cast($i % 8, tl.float32)",
                "blend($f, $f, $k)",
            ),
            *(
                "((f1 - tl.max($f, AXIS, keep_dims=True)) * 0.5)",
                "(f0 + tl.sum($f, AXIS, keep_dims=True) / 64)",
            ),
            "tl.load(x + $i % n, mask=$c, other=0.25)",
        ]
        return self.fill(["f0", "f1"] if depth <= 0 else operations, depth)

    def statements(self, depth):
        lines = []
        for _ in range(self.rng.randint(1, 3)):
            kind = self.rng.choice(["f", "f", "i", "k", *(["if", "if", "for", "while"] if depth else [])])
            if kind in ("f", "i", "k"):
                target = {
                    "f": ["f0 = tl.sin($f)", "f1 = tl.cos($f)"],
                    "i": ["i0 = $i", "i1 = $i"],
                    "k": ["k = $k % 9"],
                }
                lines.append(self.fill(target[kind], 3))
                continue
            body = [f"    {line}" for line in self.statements(depth - 1)]
            if kind == "if":
                otherwise = [f"    {line}" for line in self.statements(depth - 1)]
                lines += [
                    self.fill(["if $k % 3 == 1:"], 2),
                    *body,
                    *(["else:", *otherwise] * self.rng.randint(0, 1)),
                ]
            elif kind == "for":
                header = self.fill(["range($k % 4)", "range($k % 3, 5, 2)", "range($k % 4, 0, -1)"], 2)
                lines += [f"for j{depth} in {header}:", f"    k = (k + j{depth}) % 9", *body]
            else:
                turns = f"turns{len(lines)}_{depth}"
                lines += [
                    self.fill([f"{turns} = $k % 4"], 2),
                    f"while {turns} > 0:",
                    *body,
                    f"    {turns} -= 1",
                ]
        return lines


def generate(seed):
    """(source, grid, arguments). The first two arguments are the outputs."""
    rng = random.Random(seed)
    axes, grid = rng.choice([1, 2]), (rng.randint(2, 9), rng.randint(1, 3))
    lanes = "tl.arange(0, 64)" if axes == 1 else "tl.arange(0, 4)[:, None] * 16 + tl.arange(0, 16)[None, :]"
    writer = _Writer(rng, axes)
    body = [
        "pid = tl.program_id(0) + tl.program_id(1) * tl.num_programs(0)",
        "k = pid % 5",
        f"lanes = {lanes}",
        "inside = lanes < n",
        "at = pid * n + lanes",
        "f0 = tl.load(x + at, mask=inside, other=-1.0)",
        "f1 = tl.load(x + lanes, mask=inside, other=0.0)",
        "i0 = tl.load(integers + lanes)",
        "i1 = lanes + pid",
        *writer.statements(2),
        *([writer.fill(["if $k % 4 == 0:"], 2), "    return"] * rng.randint(0, 1)),
        *writer.statements(2),
        "tl.store(floats_out + at, f0 + f1, mask=inside)",
        "tl.store(integers_out + at, i0 + i1 + k, mask=inside)",
    ]
    n = rng.randint(2, 64)
    size = grid[0] * grid[1] * n
    generator = torch.Generator().manual_seed(seed)
    arguments = [
        torch.full((size,), -7.0),
        torch.full((size,), -7, dtype=torch.int32),
        torch.randn(size, generator=generator),
        torch.randint(1000, (64,), generator=generator, dtype=torch.int32),
        n,
    ]
    return (
        kernel_source("floats_out, integers_out, x, integers, n", "\n".join(body), _HELPER),
        grid,
        arguments,
    )


class _Pointer:
    def __init__(self, array, offsets=0):
        self.array, self.offsets = array, offsets

    def __add__(self, offsets):
        return _Pointer(self.array, self.offsets + offsets)


def _load(pointer, mask=True, other=0):
    return np.where(mask, pointer.array[np.where(mask, pointer.offsets, 0)], other)


def _store(pointer, values, mask):
    pointer.array[pointer.offsets[mask]] = values[mask]


def run_in_numpy(source, grid, arguments):
    place = [0, 0]
    same_names = (
        "abs",
        "arange",
        "cos",
        "cumsum",
        "exp",
        "float32",
        "log",
        "maximum",
        "minimum",
        "sin",
        "sqrt",
        "where",
    )
    tl = SimpleNamespace(
        **{name: getattr(np, name) for name in same_names},
        program_id=place.__getitem__,
        num_programs=grid.__getitem__,
        load=_load,
        store=_store,
        cast=lambda tile, dtype: tile.astype(dtype),
        sum=lambda tile, axis, keep_dims: tile.sum(axis, keepdims=True),
        max=lambda tile, axis, keep_dims: tile.max(axis, keepdims=True),
    )
    names = {"tl": tl, "libdevice": np, "triton": SimpleNamespace(jit=lambda function: function)}
    exec(source, names)
    passed = [_Pointer(a.numpy()) if isinstance(a, torch.Tensor) else a for a in arguments]
    for place[:] in np.ndindex(grid):
        names["kernel"](*passed)
