"""Literal IR: a kernel as it was written, for looking inside it. No verdict rests on it.

Each assignment passes its value through a marker that bears the variable's name. The compiler cannot see through
one, so it neither folds one statement into another nor drops a value that nothing uses. No argument is specialised,
so every shape with the same constexprs has the same IR.
"""

import ast
import copy
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import triton.language as tl
from triton._C.libtriton import passes
from triton.compiler.code_generator import CodeGenerator

from warpgrade_sandbox.faults import printable
from warpgrade_sandbox.kernels.ir.assignments import BREAKPOINT, MARKER
from warpgrade_sandbox.modules import SUBMISSION_FILE
from warpgrade_sandbox.patching import patched, returning
from warpgrade_sandbox.protocol.kernels import MAX_CONSTANTS

_assign, _call = CodeGenerator.assignTarget, CodeGenerator.visit_Call


def _assign_through_a_marker(generator: Any, target: ast.expr, value: Any) -> None:
    if (
        generator.file_name == SUBMISSION_FILE
        and isinstance(target, ast.Name)
        and isinstance(value, tl.tensor)
        and not _is_a_block_pointer(value.type)
    ):
        builder = generator.builder
        marked = builder.create_extern_elementwise(
            "", "", MARKER + target.id, [value.handle], value.handle.get_type(), False
        )
        value = tl.tensor(marked, value.type)
    _assign(generator, target, value)


def _mark_a_breakpoint(generator: Any, call: ast.Call) -> Any:
    if generator.file_name == SUBMISSION_FILE and getattr(call.func, "id", None) == BREAKPOINT:
        builder = generator.builder
        flag = builder.get_int1(True)
        builder.create_extern_elementwise("", "", MARKER + BREAKPOINT, [flag], flag.get_type(), False)
    return _call(generator, call)


def _is_a_block_pointer(type_: Any) -> bool:
    return bool(type_.is_ptr() and type_.element_ty.is_block())


def lowering_literally() -> AbstractContextManager[None]:
    skipped = returning(None)
    return patched(
        [
            (CodeGenerator, {"assignTarget": _assign_through_a_marker, "visit_Call": _mark_a_breakpoint}),
            (passes.common, {"add_cse": skipped}),
            (passes.ttir, {"add_combine": skipped, "add_reorder_broadcast": skipped}),
        ]
    )


def constants_of(source: Any) -> tuple[tuple[str, str], ...]:
    """The constexpr arguments, of which the IR has no trace."""
    given = (
        (at[0], getattr(value, "value", value)) for at, value in source.constants.items() if len(at) == 1
    )
    return tuple(
        (source.fn.arg_names[at][:60], printable(getattr(value, "__name__", None) or str(value), 60))
        for at, value in given
    )[:MAX_CONSTANTS]


def unspecialised(parameters: Sequence[Any]) -> list[Any]:
    copies = [copy.copy(parameter) for parameter in parameters]
    for parameter in copies:
        parameter.do_not_specialize = parameter.do_not_specialize_on_alignment = True
    return copies
