"""What Triton's own library asks of libdevice, and the assembly that it holds.

Both tables are read from the installed Triton, by calling each function and noting what it would emit.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from triton.language import core
from triton.language.extra.cuda import gdc, libdevice, utils
from triton.language.semantic import TritonSemantic

from warpgrade_sandbox.kernels.ir.model import Operation

Elements = tuple[tuple[str, ...], tuple[str, ...]]  # of the operands, and of the results


@dataclass(frozen=True)
class Assembly:
    name: str
    text: str
    constraints: str
    packed: int
    elements: Elements


def elements_of(op: Operation) -> Elements:
    arguments, results = (
        tuple("pointer" if type_.pointer else type_.element for type_ in types)
        for types in (op.signature.arguments, op.signature.results)
    )
    return arguments, results


def _emitted(builtin: str, function: Callable[..., object]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments with which a library function calls one of Triton's builtins."""
    calls = []

    def note(*arguments: Any, **named: Any) -> object:
        calls.append((arguments, named))
        return SimpleNamespace(to=lambda *_, **__: None)

    parameters = inspect.signature(function).parameters.values()
    original = getattr(core, builtin)
    setattr(core, builtin, note)
    try:
        function(*(None for p in parameters if p.default is p.empty), _semantic=object())
    finally:
        setattr(core, builtin, original)
    return calls[0]


def _element(dtype: Any) -> str:
    return f"{'f' if dtype.is_floating() else 'i'}{dtype.primitive_bitwidth}"


LIBDEVICE: dict[str, Elements] = {
    symbol: (tuple(map(_element, arguments)), (_element(result),))
    for function in vars(libdevice).values()
    if core.is_builtin(function)
    for arguments, (symbol, result) in _emitted("extern_elementwise", function)[0][3].items()
}


def _assembly(name: str, function: Callable[..., object], operands: tuple[str, ...], result: str) -> Assembly:
    (text, constraints, _), named = _emitted("inline_asm_elementwise", function)
    return Assembly(name, text, constraints, named["pack"], (operands, (result,)))


ASSEMBLY: dict[str, Assembly] = {
    assembly.text: assembly
    for assembly in (
        _assembly("globaltimer", utils.globaltimer, (), "i64"),
        _assembly("smid", utils.smid, (), "i32"),
        *(
            _assembly(name, getattr(gdc, name), (), "i32")
            for name in ("gdc_wait", "gdc_launch_dependents")
            if not hasattr(TritonSemantic, "grid_dependency_wait")  # in Triton 3.9 these are operations
        ),
        _assembly("from_e4b15", utils.convert_fp8e4b15_to_float16, ("i8",), "f16"),
        *(
            _assembly(
                "to_e4b15",
                functools.partial(utils.convert_float16_to_fp8e4b15, has_minx2=way),
                ("f16",),
                "i8",
            )
            for way in (False, True)
        ),
    )
}
