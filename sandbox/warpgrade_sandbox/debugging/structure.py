"""How a kernel's operations lie in its statements and loops."""

import bisect
import re
from collections.abc import Sequence

from warpgrade_sandbox.kernels.ir.model import Block, Module, Operation
from warpgrade_sandbox.protocol.debugging import Statement

LOOPS = ("scf.for", "scf.while")


class Statements:
    def __init__(self, statements: Sequence[Statement]) -> None:
        self._all, self._firsts = statements, [one.first for one in statements]

    def at(self, line: int) -> Statement:
        place = bisect.bisect_right(self._firsts, line) - 1
        is_known = place >= 0 and line <= self._all[place].last
        return self._all[place] if is_known else Statement(first=line, last=line)


class Structure:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.loops_around: dict[Operation, tuple[Operation, ...]] = {}  # within its function
        self.begins: dict[Operation, tuple[Operation, Block]] = {}  # the first operation of each loop's block
        self.counts: dict[
            Operation, Operation
        ] = {}  # what works out the counter of a loop that runs downwards
        for function in module.functions.values():
            self._visit(function, ())

    def _visit(self, op: Operation, loops: tuple[Operation, ...]) -> None:
        self.loops_around[op] = loops
        is_loop = op.name in LOOPS
        for block in (block for region in op.regions for block in region):
            if is_loop:
                self.begins[block.operations[0]] = op, block
            for inner in block.operations:
                self._visit(inner, (*loops, op) if is_loop else loops)
        if op.name == "scf.for" and (counter := _counter_downwards(op)):
            self.counts[counter] = op


def _counter_downwards(loop: Operation) -> Operation | None:
    """Triton runs such a loop upwards, on an index with no name, and begins each turn with `end - index + start`."""
    body = loop.regions[0][0]
    first, second = body.operations[0], body.operations[:2][-1]
    if not (
        re.fullmatch(r"arg\d+", body.names[0])
        and first.name == "arith.subi"
        and first.operands[1] == body.arguments[0]
    ):
        return None
    is_added_to = second.name == "arith.addi" and second.operands == [*first.results, loop.operands[0]]
    return second if is_added_to else first


def passed_out_of(region: list[Block]) -> list[int]:
    """The values with which a region ends."""
    last = region[-1].operations[-1]
    return last.operands[1:] if last.name == "scf.condition" else last.operands
