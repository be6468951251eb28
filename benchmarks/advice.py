"""Times kernels before and after following each kind of advice on speed, and says whether it is given.

It needs a GPU. The pairs that are not advised show where each threshold lies.
"""

import dataclasses
import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import torch
import triton.testing

import advice_kernels
from warpgrade.grading.reporting.advice import Setting, advise
from warpgrade_sandbox.devices.calls import bind
from warpgrade_sandbox.devices.opening import open_device
from warpgrade_sandbox.diagnose.speed import study
from warpgrade_sandbox.kernels.driver import CallCollector, install_driver
from warpgrade_sandbox.kernels.instructions import build_of
from warpgrade_sandbox.protocol.cards import Card

_PROCESSES = 7


class Pair(NamedTuple):
    code: str
    kernel: str
    before: dict[str, Any]
    change: dict[str, Any]

    def launches(self) -> list[advice_kernels.Launch]:
        make = getattr(advice_kernels, self.kernel)
        return [make(**self.before), make(**self.before | self.change)]


def _pairs(code: str, *groups: tuple[str, dict[str, Any], list[dict[str, Any]]]) -> list[Pair]:
    """Each group is a kernel, a change, and the settings to which it is made."""
    return [Pair(code, kernel, before, change) for kernel, change, befores in groups for before in befores]


_SMALL, _MEDIUM, _LARGE, _WIDE = (32, 32, 32), (64, 64, 32), (128, 128, 64), (128, 256, 64)
_TINY = {"tile": (16, 16, 16), "warps": 1, "stages": 1}
_IEEE = {"dtype": "f32", "precision": "ieee"}
PAIRS = [
    *_pairs(
        "uncoalesced",
        ("add", {"gap": 1}, [{"gap": gap} for gap in (2, 4, 8, 4096)]),
        ("transpose", {"rows": 32, "columns": 32}, [{"rows": r, "columns": 1024 // r} for r in (1, 2, 4)]),
        ("row_sum", {"rows": 16, "block": 256}, [{"m": 4096, "n": 4096, "turned": True}]),
        ("row_sum", {"block": 32}, [{"m": 65536, "n": 256, "rows": 128, "block": 1}]),
    ),
    *_pairs(
        "small-blocks",
        ("add", {"block": 1024}, [{"block": block} for block in (32, 64, 128, 256, 512)]),
        ("add", {"block": 1024}, [{"block": block, "dtype": "f16"} for block in (128, 256)]),
        ("add", {"block": 1024}, [{"block": 128, "n": 1 << 20}]),
        ("softmax", {"rows": 8}, [{"m": (1 << 22) // n, "n": n} for n in (64, 128, 256)]),
        ("transpose", {"rows": 32, "columns": 32}, [{"rows": side, "columns": side} for side in (8, 16)]),
    ),
    *_pairs(
        "small-tiles",
        ("matmul", {"tile": _MEDIUM, "warps": 4}, [_TINY, {"tile": _SMALL, **_IEEE}]),
        ("matmul", {"tile": _MEDIUM}, [{"tile": tile} for tile in (_SMALL, (16, 64, 32), (32, 64, 32))]),
        ("matmul", {"tile": _MEDIUM}, [{"tile": _SMALL, "n": n} for n in (512, 1024)]),
        ("matmul", {"tile": _LARGE, "warps": 8}, [{"tile": _MEDIUM}]),
        ("attention", {"tile": (64, 64)}, [{"tile": tile} for tile in ((16, 16), (32, 32), (32, 64), (64, 32))]),
    ),
    *_pairs(
        "not-pipelined",
        ("matmul", {"stages": 3}, [_TINY, {"tile": _LARGE, "warps": 8, "stages": 1}]),
        ("matmul", {"stages": 3}, [{"tile": tile, "stages": 1} for tile in (_SMALL, _MEDIUM)]),
        ("matmul", {"stages": 3}, [{"tile": _MEDIUM, "stages": 1, **_IEEE}]),
        ("matmul", {"loop": "for"}, [{"tile": tile, "loop": "while"} for tile in (_MEDIUM, _LARGE)]),
        ("attention", {"stages": 3}, [{"tile": tile, "stages": 1} for tile in ((32, 32), (64, 64), (128, 64))]),
    ),
    *_pairs(
        "no-tensor-cores",
        ("matmul", {"precision": None}, [{"tile": tile, "precision": "ieee"} for tile in (_SMALL, _MEDIUM)]),
        ("matmul", {"precision": None}, [{"tile": (128, 128, 32), "warps": 8, "precision": "ieee"}]),
        ("matmul", {"precision": "tf32x3"}, [{"tile": tile, **_IEEE} for tile in (_SMALL, _MEDIUM)]),
        ("attention", {"precision": "tf32x3"}, [{"tile": (64, 32), **_IEEE}]),
    ),
    *_pairs(
        "spills",
        ("softmax", {"warps": 16}, [{"m": 1024, "n": 16384, "warps": 2}]),
        ("softmax", {"warps": 16}, [{"m": 2048, "n": 8192, "warps": 1}, {"m": 512, "n": 32768}]),
        ("matmul", {"warps": 8}, [{"tile": _WIDE}, {"tile": (128, 128, 32), "warps": 2}]),
        ("matmul", {"tile": _LARGE}, [{"tile": (256, 256, 32), "warps": 8}]),
        ("attention", {"warps": 8}, [{"tile": (256, 64)}, {"tile": (128, 128)}]),
    ),
    *_pairs(
        "idle-multiprocessors",
        ("looping_add", {"programs": 1056}, [{"programs": programs} for programs in (16, 64, 100, 140)]),
        ("row_sum", {"parts": 16}, [{"m": 32, "n": 1 << 18}, {"m": 64, "n": 1 << 16}, {"m": 140, "n": 1 << 16}]),
        ("matmul", {"tile": (64, 128, 64), "warps": 4}, [{"tile": _LARGE, "warps": 8, "n": n} for n in (768, 1536)]),
        ("matmul", {"tile": _LARGE}, [{"tile": _WIDE, "warps": 8, "n": n} for n in (1280, 2304)]),
        ("attention", {"tile": (64, 64), "warps": 4}, [{"tile": (128, 64), "warps": 8, "heads": h} for h in (4, 9)]),
    ),
]  # fmt: skip


def _compile(pair: Pair) -> None:
    """Fills Triton's cache."""
    for launch in pair.launches():
        launch()
    torch.cuda.synchronize()


@functools.cache
def _own_driver() -> tuple[Card, CallCollector]:
    """From now on, this process runs no kernel."""
    card = open_device(gpu=True).real_card
    install_driver(card, collector := CallCollector())
    return card, collector


def is_advised(pair: Pair) -> bool:
    card, collector = _own_driver()
    pair.launches()[0]()
    call = collector.calls.pop()
    clean = dataclasses.replace(call.code, ir=call.code.program.clean_text)
    build = build_of(call.code.program, clean.binary, is_clean=True)
    found = study(bind(call), kernel="", name="", line=None, config=None, launches=1, build=build)
    return pair.code in advise([found], Setting(card, is_large=True))


def _words(settings: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}".replace(" ", "") for name, value in settings.items())


def main() -> None:
    context = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(_PROCESSES, context) as compilers,
        ProcessPoolExecutor(_PROCESSES, context) as advisers,
    ):
        compiled, advised = compilers.map(_compile, PAIRS), advisers.map(is_advised, PAIRS)
        advised, _ = list(advised), list(compiled)
    print(torch.cuda.get_device_name(), "with Triton", triton.__version__)
    for pair, is_given in zip(PAIRS, advised, strict=True):
        before, after = (
            1000 * triton.testing.do_bench(one, 5, 30, return_mode="median") for one in pair.launches()
        )
        print(
            f"{pair.code} | {'advised' if is_given else 'not advised'} | {pair.kernel} {_words(pair.before)} | "
            f"{_words(pair.change)} | {before:.1f} µs | {after:.1f} µs | {before / after:.2f}×",
            flush=True,
        )


if __name__ == "__main__":
    main()
