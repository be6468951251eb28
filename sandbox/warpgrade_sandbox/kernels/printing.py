"""`print` in a kernel. Triton's compiler wants a text first and numbers after it; its interpreter takes anything.

The interpreter also has `breakpoint()`, which here does nothing.
"""

from typing import Any

import triton.language as tl
from triton.compiler.code_generator import CodeGenerator


def _plain(value: Any) -> Any:
    if isinstance(value, tl.tuple | tuple | list):
        return tuple(map(_plain, value))
    return value.value if isinstance(value, tl.constexpr) else value


def _holds_a_tile(value: object) -> bool:
    return any(map(_holds_a_tile, value)) if isinstance(value, tuple) else isinstance(value, tl.tensor)


def _print(*values: Any, hex: Any = False, _semantic: Any = None, **layout: Any) -> None:
    """One `tl.device_print` for each text and the numbers that follow it. `sep` and `end` have no effect."""
    words: list[str] = []
    numbers: list[Any] = []

    def flush() -> None:
        tl.device_print(" ".join(words), *numbers, hex=hex, _semantic=_semantic)
        words.clear()
        numbers.clear()

    def add(value: Any) -> None:
        if isinstance(value, tl.tensor | int | float):
            numbers.append(value)
        elif _holds_a_tile(value):
            for item in value:
                add(item)
        else:
            if numbers:
                flush()
            words.append(str(value))

    for value in values:
        add(_plain(value))
    flush()


def let_kernels_print_anything() -> None:
    CodeGenerator.builtin_namespace["print"] = tl.core.builtin(_print)
    CodeGenerator.builtin_namespace["breakpoint"] = tl.core.builtin(lambda _semantic=None: None)
