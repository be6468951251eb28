"""What a problem's rules can ask about a kernel: its data flow, its grid and its traffic."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from warpgrade_sandbox.devices.sim.reductions import combining_operation
from warpgrade_sandbox.devices.sim.values import constant
from warpgrade_sandbox.kernels.ir.dataflow import DataFlow

# These move or convert a value and leave its meaning alone, so rules look through them.
_TRANSPARENT = {"tt.splat", "tt.unsplat", "tt.broadcast", "tt.expand_dims", "tt.reshape", "tt.trans"} | {
    "arith.extf",
    "arith.truncf",
}


@dataclass(frozen=True)
class Node:
    """A value of a kernel, and the operation that made it."""

    flow: DataFlow
    value: int

    @functools.cached_property
    def kind(self) -> str:
        """As in "load", "subf", "exp", "reduce.addf"; "merge" where control flow joins; else "argument"."""
        op = self.flow.producer.get(self.value)
        if op is None or self.value in self.flow.merges:
            return "merge" if self.value in self.flow.merges else "argument"
        if op.name == "tt.extern_elementwise":
            return str(op.properties["symbol"]).removeprefix("__nv_")
        if op.name == "tt.reduce" and (combiner := combining_operation(op)):
            return "reduce." + combiner.partition(".")[2]
        return op.name.partition(".")[2]

    @property
    def element(self) -> str | None:
        """As in "f32"."""
        op = self.flow.producer.get(self.value)
        return (
            None
            if op is None or op.type.pointer
            else op.signature.results[op.results.index(self.value)].element
        )

    @property
    def shape(self) -> tuple[int, ...]:
        op = self.flow.producer.get(self.value)
        return () if op is None else op.signature.results[op.results.index(self.value)].shape

    @property
    def line(self) -> int | None:
        return self.flow.producer[self.value].line if self.value in self.flow.producer else None

    @property
    def operands(self) -> list["Node"]:
        return [opaque(self.flow, value) for value in self.flow.sources(self.value)]

    @property
    def number(self) -> float | None:
        """The value of a constant that is the same in every lane."""
        if self.kind != "constant":
            return None
        op = self.flow.producer[self.value]
        values = constant(op.properties["value"], op.type)
        return float(values.item()) if values.size == 1 else None

    def upstream(self) -> Iterator["Node"]:
        """This node, and all that it is computed from."""
        seen, waiting = {self}, [self]
        while waiting:
            node = waiting.pop()
            yield node
            found = [operand for operand in dict.fromkeys(node.operands) if operand not in seen]
            seen.update(found)
            waiting += found

    def comes_from(self, *kinds: str) -> bool:
        return any(node.kind in kinds for node in self.upstream())


def opaque(flow: DataFlow, value: int) -> Node:
    while (op := flow.producer.get(value)) and (op.name in _TRANSPARENT or op.variable):
        value = op.operands[0]
    return Node(flow, value)


@dataclass(frozen=True)
class Evidence:
    """The launches that compute one case's answer."""

    shape: dict[str, int]
    programs: int  # of the problem's kernel, over all its launches
    tile: tuple[int, ...]  # the shape of its largest tensor
    loops: bool
    times_read: dict[str, float]  # for each input, bytes loaded from its buffer ÷ its size
    loads: dict[str, list[Node]]  # for each input; a load's operands are pointer, mask and `other`
    nodes: list[Node]
    stored_tile: tuple[int, ...]  # the shape of its largest store
    strides: dict[str, tuple[int, ...]]  # for each input and output
    scratch_bytes: int  # in buffers that are neither
    multiprocessors: int  # of the card
    grids: tuple[int, ...] = ()  # the programs of each of those launches
    stored: tuple[Node, ...] = ()  # the values that any kernel's stores and atomics write

    @property
    def block(self) -> int:
        return math.prod(self.tile)

    def find(self, *kinds: str) -> list[Node]:
        return [node for node in self.nodes if node.kind in kinds]
