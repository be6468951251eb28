"""Prints a checked module again, so that the compiler never reads text that a student wrote.

Locations, names and messages are left out: Triton's errors quote the file that a location names.
So is `tl.device_print`, whose output would reach nobody.
"""

from typing import Any

from warpgrade_sandbox.faults import malformed
from warpgrade_sandbox.kernels.ir.allowed import NO_HOISTING
from warpgrade_sandbox.kernels.ir.library import ASSEMBLY, LIBDEVICE
from warpgrade_sandbox.kernels.ir.model import (
    Block,
    Flags,
    FunctionType,
    IntArray,
    Module,
    Numbers,
    Operation,
    Symbol,
    Type,
)

_KEPT_STRINGS = {
    text: text.replace("\n", r"\0A")
    for text in (
        "public",
        "private",
        *LIBDEVICE,
        *ASSEMBLY,
        *(known.constraints for known in ASSEMBLY.values()),
    )
}
_ALIASES = """#licm = #llvm.loop_licm<disable = true, versioningDisable = true>
#no_hoisting = #llvm.loop_annotation<licm = #licm>
"""


def print_module(module: Module, with_lines: bool = False) -> str:
    """`with_lines` keeps line numbers, in a file that does not exist."""
    printer = _Printer(module, with_lines)
    body = "".join(printer.operation(function) for function in module.functions.values())
    return f'{_ALIASES}"builtin.module"() ({{\n{body}}}) : () -> ()\n'


class _Printer:
    def __init__(self, module: Module, with_lines: bool) -> None:
        self._with_lines = with_lines
        self._symbols = {name: f"kernel{index}" for index, name in enumerate(module.functions)}
        self._labels: dict[Block, str] = {}

    def operation(self, operation: Operation) -> str:
        if operation.name == "tt.print":
            return ""
        text = f"{_values(operation.results)} = " if operation.results else ""
        text += f'"{operation.name}"({_values(operation.operands)})'
        if operation.successors:
            text += f"[{', '.join(map(self._label, operation.successors))}]"
        if operation.properties:
            text += f" <{self._attribute(operation.properties)}>"
        if operation.regions:
            text += f" ({', '.join(map(self._region, operation.regions))})"
        if operation.hints:
            text += f" {self._attribute(operation.hints)}"
        place = f' loc("source":{operation.line or 0}:0)' if self._with_lines else ""
        return f"{text} : {self._attribute(operation.signature)}{place}\n"

    def _label(self, block: Block) -> str:
        return self._labels.setdefault(block, f"^bb{len(self._labels)}")

    def _region(self, region: list[Block]) -> str:
        lines = ["{\n"]
        for block in region:
            pairs = zip(block.arguments, block.types, strict=True)
            lines.append(f"{self._label(block)}({', '.join(f'%{v}: {_type(t)}' for v, t in pairs)}):\n")
            lines.extend(map(self.operation, block.operations))
        return "".join(lines) + "}"

    def _entry(self, name: str, value: Any) -> str:
        if name == "sym_name" and isinstance(value, str):
            return f'{name} = "{self._symbols.get(value, "")}"'
        if name == NO_HOISTING:
            return f"{name} = #no_hoisting"
        return name if value is None else f"{name} = {self._attribute(value)}"

    def _attribute(self, value: Any) -> str:
        match value:
            case bool():
                return str(value).lower()
            case str():
                return f'"{_KEPT_STRINGS.get(value, "")}"'
            case dict():
                return "{" + ", ".join(self._entry(name, item) for name, item in value.items()) + "}"
            case list():
                return "[" + ", ".join(map(self._attribute, value)) + "]"
            case Symbol(name) if name in self._symbols:
                return f"@{self._symbols[name]}"
            case Flags(name, flags):
                return f"{name}<{', '.join(flags)}>" if flags else name
            case IntArray(items):
                return f"array<i32: {', '.join(map(str, items))}>" if items else "array<i32>"
            case FunctionType(arguments, results):
                return f"({', '.join(map(_type, arguments))}) -> ({', '.join(map(_type, results))})"
            case Numbers(literals, type_) if type_.shape and len(literals) in (1, type_.lanes):
                listed = _nested(literals, type_.shape) if literals[1:] else literals[0]
                return f"dense<{listed}> : {_type(type_)}"
            case Numbers((literal,), type_):
                return f"{literal} : {_type(type_)}"
        raise malformed("an operation has an unknown attribute")


def _values(values: list[int]) -> str:
    return ", ".join(f"%{value}" for value in values)


def _type(type_: Type) -> str:
    if tile := type_.tile:
        block = f"{'x'.join(map(str, tile.shape))}x{tile.sign}{type_.element}"
        return f"!tt.tensordesc<tensor<{block}>>" if tile.is_wrapped else f"!tt.tensordesc<{block}>"
    element = f"!tt.ptr<{type_.element}>" if type_.pointer else type_.element
    return f"tensor<{'x'.join(map(str, type_.shape))}x{element}>" if type_.shape else element


def _nested(literals: tuple[str, ...], shape: tuple[int, ...]) -> str:
    if not shape:
        return literals[0]
    step = len(literals) // shape[0]
    parts = (_nested(literals[start : start + step], shape[1:]) for start in range(0, len(literals), step))
    return f"[{', '.join(parts)}]"
