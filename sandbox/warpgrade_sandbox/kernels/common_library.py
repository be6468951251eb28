"""The few functions of libdevice that most kernels need, as a small library of their own.

Triton reads all of libdevice for each kernel that calls any of it. That takes 45 ms, with the GIL held, so
compilers that run side by side would wait for each other. A test holds the PTX to be the same either way.
"""

import functools
import re
import tempfile
from typing import Any

from triton._C.libtriton import ir as mlir
from triton._C.libtriton import llvm, nvidia

from warpgrade_sandbox.kernels.ir.library import LIBDEVICE

_COMMON = frozenset(
    f"__nv_{name}f"
    for name in (
        "exp",
        "exp2",
        "log",
        "log2",
        "log1p",
        "sqrt",
        "rsqrt",
        "fabs",
        "floor",
        "ceil",
        "erf",
        "tanh",
    )
)
_INTERNAL = re.compile(r"^define internal (?=.*@__nv_)", re.MULTILINE)
_link = llvm.link_extern_libs


@functools.cache
def _text(libdevice: str) -> str:
    declared = {name: ", ".join(LIBDEVICE[name][0]) for name in sorted(_COMMON)}
    context, llvm_context = mlir.context(), llvm.context()
    mlir.load_dialects(context)
    nvidia.load_dialects(context)
    with tempfile.NamedTemporaryFile("w", suffix=".mlir") as file:
        print(
            *(f"llvm.func @{name}({types}) -> f32" for name, types in declared.items()), file=file, flush=True
        )
        module = llvm.to_module(mlir.parse_mlir_module(file.name, context), llvm_context)
    _link(module, [libdevice])
    return _INTERNAL.sub("define ", str(module))


def _link_the_least(module: Any, paths: list[str]) -> None:
    needed = {
        one.name for one in module.get_functions() if one.is_declaration() and one.name.startswith("__nv_")
    }
    if not (len(paths) == 1 and needed <= _COMMON):
        return _link(module, paths)  # type: ignore[no-any-return]
    with tempfile.NamedTemporaryFile("w", suffix=".ll") as file:
        print(_text(paths[0]), file=file, flush=True)
        return _link(module, [file.name])  # type: ignore[no-any-return]


def use_the_common_library() -> None:
    llvm.link_extern_libs = _link_the_least
