"""The parsed form of a module. Values are numbers, unique within the module."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

E4M3, E5M2 = "f8E4M3FN", "f8E5M2"
ELEMENT_BYTES = {
    "i1": 1, "i8": 1, "i16": 2, "i32": 4, "i64": 8, E4M3: 1, E5M2: 1, "f16": 2, "bf16": 2, "f32": 4, "f64": 8,
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class Tile:
    """The block that a tensor descriptor moves."""

    shape: tuple[int, ...]
    sign: str  # "s" or "u" for integers, which nowhere else have one
    is_wrapped: bool  # written as a tensor type, as Triton 3.6 does


@dataclass(frozen=True, slots=True)
class Type:
    """A scalar has the shape (). For a pointer, `element` is what it points to.

    A tensor descriptor is a scalar pointer with a `tile`.
    """

    element: str
    shape: tuple[int, ...] = ()
    pointer: bool = False
    tile: Tile | None = None

    @property
    def lanes(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return not self.element.startswith("i")

    @property
    def element_bytes(self) -> int:
        return ELEMENT_BYTES[self.element]


@dataclass(frozen=True, slots=True)
class FunctionType:
    arguments: tuple[Type, ...]
    results: tuple[Type, ...]


@dataclass(frozen=True, slots=True)
class Numbers:
    """A number, or a tensor of them, as written: a float may be given by its bits, in hex."""

    literals: tuple[str, ...]
    type: Type

    def __int__(self) -> int:
        return int(self.literals[0], 0)


@dataclass(frozen=True, slots=True)
class Flags:
    """An attribute such as `#arith.fastmath<none>`."""

    name: str
    flags: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Symbol:
    name: str


@dataclass(frozen=True, slots=True)
class IntArray:
    items: tuple[int, ...]


@dataclass(eq=False, slots=True)
class Block:
    arguments: list[int]
    types: list[Type]
    names: list[str]
    operations: list["Operation"] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Operation:
    name: str
    results: list[int]
    operands: list[int]
    signature: FunctionType
    properties: dict[str, Any]
    hints: dict[str, Any]
    # Each region's blocks are sorted so that control only moves forward.
    regions: list[list[Block]]
    successors: list[Block]
    line: int | None
    column: int = 0
    in_library: bool = False  # it belongs to a function of Triton's that the line calls
    variable: str | None = None  # in literal IR, on the operation that stands for an assignment to it

    @property
    def type(self) -> Type:
        return self.signature.results[0]

    def integer(self, name: str) -> int:
        return int(self.properties[name])

    def branch_operands(self) -> list[list[int]]:
        """What a branch passes to each of its successors."""
        if len(self.successors) == 1:
            return [self.operands]
        taken = 1 + len(self.successors[0].arguments)
        return [self.operands[1:taken], self.operands[taken:]]

    def walk(self) -> Iterator["Operation"]:
        yield self
        for region in self.regions:
            for block in region:
                for operation in block.operations:
                    yield from operation.walk()


@dataclass(eq=False)
class Module:
    functions: dict[str, Operation]
    entry: Operation

    @property
    def parameters(self) -> Block:
        return self.entry.regions[0][0]

    def walk(self) -> Iterator[Operation]:
        for function in self.functions.values():
            yield from function.walk()

    def callee(self, call: Operation) -> Operation:
        return self.functions[call.properties["callee"].name]

    def widest_tensor(self) -> int:
        return max((type_.lanes for op in self.walk() for type_ in op.signature.results), default=1)

    def has(self, *names: str) -> bool:
        return any(operation.name in names for operation in self.walk())
