"""Times kernels before and after following each kind of advice on speed. It needs a GPU.

python benchmarks/advice.py
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import torch
import triton.testing

import advice_kernels

_COMPILERS = 10


class Pair(NamedTuple):
    code: str
    kernel: str
    before: dict[str, Any]
    change: dict[str, Any]

    def launches(self) -> list[advice_kernels.Launch]:
        make = getattr(advice_kernels, self.kernel)
        return [make(**self.before), make(**self.before | self.change)]


def _pairs(code: str, kernel: str, change: dict[str, Any], *befores: dict[str, Any]) -> list[Pair]:
    return [Pair(code, kernel, before, change) for before in befores]


_SMALL, _MEDIUM, _LARGE = (32, 32, 32), (64, 64, 32), (128, 128, 64)
_TINY = {"tile": (16, 16, 16), "warps": 1, "stages": 1}
_IEEE = {"dtype": "f32", "precision": "ieee"}
PAIRS = [
    *_pairs("uncoalesced", "add", {"gap": 1}, *({"gap": gap} for gap in (2, 4, 8, 4096))),
    *_pairs(
        "uncoalesced",
        "transpose",
        {"rows": 32, "columns": 32},
        *({"rows": r, "columns": 1024 // r} for r in (1, 2, 4)),
    ),
    *_pairs("uncoalesced", "row_sum", {"rows": 16, "block": 256}, {"m": 4096, "n": 4096, "turned": True}),
    *_pairs("uncoalesced", "row_sum", {"block": 32}, {"m": 65536, "n": 256, "rows": 128, "block": 1}),
    *_pairs("small-blocks", "add", {"block": 1024}, *({"block": block} for block in (32, 64, 128, 256, 512))),
    *_pairs(
        "small-blocks", "add", {"block": 1024}, *({"block": block, "dtype": "f16"} for block in (128, 256))
    ),
    *_pairs("small-blocks", "add", {"block": 1024}, {"block": 128, "n": 1 << 20}),
    *_pairs("small-blocks", "softmax", {"rows": 8}, *({"m": (1 << 22) // n, "n": n} for n in (64, 128, 256))),
    *_pairs(
        "small-blocks",
        "transpose",
        {"rows": 32, "columns": 32},
        {"rows": 8, "columns": 8},
        {"rows": 16, "columns": 16},
    ),
    *_pairs(
        "small-tiles",
        "matmul",
        {"tile": _MEDIUM, "warps": 4},
        _TINY,
        {"tile": (16, 16, 16)},
        {"tile": _SMALL},
        {"tile": (16, 64, 32)},
        {"tile": (32, 64, 32)},
        {"tile": _SMALL, "n": 1024},
        {"tile": _SMALL, "n": 512},
        {"tile": _SMALL, **_IEEE},
    ),
    *_pairs("small-tiles", "matmul", {"tile": _LARGE, "warps": 8}, {"tile": _MEDIUM}),
    *_pairs(
        "small-tiles",
        "attention",
        {"tile": (64, 64)},
        {"tile": (16, 16)},
        {"tile": (32, 32)},
        {"tile": (16, 64)},
        {"tile": (32, 64)},
        {"tile": (64, 32)},
        {"tile": (32, 32), "heads": 4},
    ),
    *_pairs(
        "not-pipelined",
        "matmul",
        {"stages": 3},
        _TINY,
        {"tile": _SMALL, "stages": 1},
        {"tile": _MEDIUM, "stages": 1},
        {"tile": _LARGE, "warps": 8, "stages": 1},
        {"tile": _MEDIUM, "stages": 1, "n": 1024},
        {"tile": _MEDIUM, "stages": 1, **_IEEE},
    ),
    *_pairs(
        "not-pipelined",
        "attention",
        {"stages": 3},
        *({"tile": tile, "stages": 1} for tile in ((32, 32), (64, 64), (128, 64))),
    ),
    *_pairs("no-tensor-cores", "matmul", {"precision": None}, {"tile": _MEDIUM, "precision": "ieee"}),
    *_pairs("no-tensor-cores", "matmul", {"precision": "tf32"}, {"tile": _MEDIUM, **_IEEE}),
    *_pairs(
        "no-tensor-cores",
        "matmul",
        {"precision": "tf32x3"},
        {"tile": _MEDIUM, **_IEEE},
        {"tile": _SMALL, **_IEEE},
    ),
    *_pairs("no-tensor-cores", "attention", {"precision": "tf32"}, {"tile": (64, 32), **_IEEE}),
    *_pairs("no-tensor-cores", "attention", {"precision": "tf32x3"}, {"tile": (64, 32), **_IEEE}),
    *_pairs(
        "spills",
        "softmax",
        {"warps": 16},
        {"m": 1024, "n": 16384, "warps": 1},
        {"m": 1024, "n": 16384, "warps": 2},
        {"m": 2048, "n": 8192, "warps": 1},
        {"m": 512, "n": 32768, "warps": 4},
    ),
    *_pairs(
        "spills",
        "matmul",
        {"warps": 8},
        {"tile": (128, 256, 64)},
        {"tile": (128, 128, 32), "warps": 2},
        {"tile": (128, 128, 32), "warps": 1},
    ),
    *_pairs(
        "spills",
        "attention",
        {"warps": 8},
        {"tile": (256, 64)},
        {"tile": (128, 128), "warps": 2},
        {"tile": (128, 128)},
    ),
    *_pairs(
        "idle-multiprocessors",
        "looping_add",
        {"programs": 1056},
        *({"programs": programs} for programs in (16, 64, 100, 140)),
    ),
    *_pairs(
        "idle-multiprocessors",
        "row_sum",
        {"parts": 16},
        {"m": 32, "n": 1 << 18},
        {"m": 64, "n": 1 << 16},
        {"m": 140, "n": 1 << 16},
    ),
    *_pairs(
        "idle-multiprocessors",
        "matmul",
        {"tile": (64, 128, 64), "warps": 4},
        *({"tile": _LARGE, "warps": 8, "n": n} for n in (768, 1024, 1536, 1664)),
    ),
    *_pairs(
        "idle-multiprocessors",
        "matmul",
        {"tile": _LARGE},
        *({"tile": (128, 256, 64), "warps": 8, "n": n} for n in (1280, 2304)),
    ),
    *_pairs(
        "idle-multiprocessors",
        "attention",
        {"tile": (64, 64), "warps": 4},
        *({"tile": (128, 64), "warps": 8, "heads": heads} for heads in (4, 9)),
    ),
    *_pairs(
        "narrow-vectors", "add", {"n": 1 << 22}, {"n": (1 << 22) - 1}, {"n": (1 << 22) - 1, "dtype": "f16"}
    ),
]


def _compile(pair: Pair) -> None:
    for launch in pair.launches():
        launch()
    torch.cuda.synchronize()


def main() -> None:
    with ProcessPoolExecutor(_COMPILERS, multiprocessing.get_context("spawn")) as pool:
        list(
            pool.map(_compile, sorted(PAIRS, key=lambda pair: pair.code != "spills"))
        )  # fills Triton's cache
    print(torch.cuda.get_device_name(), "with Triton", triton.__version__)
    for pair in PAIRS:
        launches = pair.launches()
        before, after = (1000 * triton.testing.do_bench(one, 5, 30, return_mode="median") for one in launches)
        spills = launches[0]().n_spills
        print(*pair, f"{before:.1f} {after:.1f} {before / after:.2f} s{spills}".replace("'", ""), flush=True)


if __name__ == "__main__":
    main()
