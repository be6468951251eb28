"""A kernel in literal IR, seen as its source: which place each operation has, and which variables are in scope there."""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from warpgrade_sandbox.devices.sim.frame import Frame
from warpgrade_sandbox.devices.sim.reductions import combining_operation
from warpgrade_sandbox.devices.sim.values import Value, constant
from warpgrade_sandbox.kernels.ir.model import Block, Operation, Type
from warpgrade_sandbox.kernels.program import Program

EARLIER = " before"  # ends the name of the value that a variable had before its last assignment
TURN, TRAVEL = "the loop's turn", "the loop's travel"
SPREADING = {"tt.splat", "tt.broadcast", "tt.expand_dims"}
CASTS = {"arith.extf", "arith.truncf", "arith.extsi", "arith.extui", "arith.trunci", "arith.sitofp"}
_PER_LANE = ("tt.reduce", "tt.scan", "tt.map_elementwise")

Getter = Callable[[Frame], Value]


class Site(NamedTuple):
    """The same in each of a kernel's specialisations, and in each copy of an inlined or unrolled line."""

    line: int
    column: int
    operation: str
    depth: int  # tells the two additions of `a + b + c` apart


class Variable(NamedTuple):
    value: int
    type: Type
    line: int | None


class Scope(NamedTuple):
    variables: dict[str, Variable]
    loop: Operation | None
    guards: tuple[Operation, ...]  # the loops and branches around it


class Outline:
    def __init__(self, program: Program) -> None:
        self.flow, self.module = program.flow, program.module
        self.scopes: dict[Operation, Scope] = {}
        self.site_of: dict[Operation, Site] = {}
        self.at: dict[Site, list[Operation]] = defaultdict(list)
        self.on_line: dict[int, list[Operation]] = defaultdict(list)
        self.users: dict[int, list[Operation]] = defaultdict(list)
        self.names: dict[int, str] = {}
        self.sizes: dict[str, int] = {}  # the constexprs that give its tiles their shapes
        for function in self.module.functions.values():
            for block in function.regions[0]:
                entry = function.regions[0][0]
                self._read(block, Scope(self._named(entry, entry.names), None, ()))

    def _named(
        self, block: Block, names: Iterable[str | None], line: int | None = None
    ) -> dict[str, Variable]:
        found = {
            name: Variable(value, type_, line)
            for name, value, type_ in zip(names, block.arguments, block.types, strict=False)
            if name
        }
        self.names |= {variable.value: name for name, variable in found.items()}
        return found

    def _read(self, block: Block, scope: Scope) -> None:
        for op in block.operations:
            self.scopes[op] = scope
            for value in op.operands:
                self.users[value].append(op)
            self._place(op)
            carried = self._carried(op)
            self._read_regions(op, scope, carried)
            assigned = dict(zip(carried or [op.variable], op.results, strict=False))
            if op.name == "tt.load" and len(op.operands) > 1 and op.operands[1] not in self.names:
                mask = Variable(op.operands[1], op.signature.arguments[1], op.line)
                scope = scope._replace(variables=scope.variables | {f"mask {op.line}:{op.column}": mask})
            for name, value in assigned.items():
                if name:
                    scope = self._assign(scope, name, op, value)

    def _assign(self, scope: Scope, name: str, op: Operation, value: int) -> Scope:
        self.names[value] = name
        new = {name: Variable(value, op.signature.results[op.results.index(value)], op.line)}
        if earlier := scope.variables.get(name):
            new[name + EARLIER] = earlier._replace(line=op.line)
        return scope._replace(variables=scope.variables | new)

    def _read_regions(self, op: Operation, scope: Scope, carried: list[str | None]) -> None:
        if op.name in _PER_LANE and (op.in_library or combining_operation(op)):
            return
        for block in (block for region in op.regions for block in region):
            names: list[str | None] = [re.sub(r"_\d+$", "", name) for name in block.names]
            if op.name == "scf.for":
                names[1:] = carried
            outer = {} if op.name in _PER_LANE else scope.variables
            loop = op if op.name == "scf.for" else None if op.name in _PER_LANE else scope.loop
            self._read(block, Scope(outer | self._named(block, names, op.line), loop, (*scope.guards, op)))

    def _carried(self, op: Operation) -> list[str | None]:
        """The variables that a loop or a branch assigns, as its results."""
        if op.name not in ("scf.for", "scf.if", "scf.while") or not op.results:
            return []
        made = (self.flow.producer.get(value) for value in op.regions[-1][0].operations[-1].operands)
        return [one.variable if one else None for one in made]

    def _place(self, op: Operation) -> None:
        if op.line is None or op.name == "arith.constant":
            return
        inner = (self.site_of.get(self.through_spreading(value)) for value in op.operands)  # type: ignore[arg-type]
        depths = [site.depth + 1 for site in inner if site and site[:3] == (op.line, op.column, op.name)]
        site = self.site_of[op] = Site(op.line, op.column, op.name, max(depths, default=0))
        self.at[site].append(op)
        self.on_line[op.line].append(op)
        if op.name == "tt.make_range":
            self.sizes[f"lanes {op.line}:{op.column}"] = op.type.lanes

    def moves_by(self, size: int) -> bool:
        """Whether a program or a loop steps by this number."""
        stepping = (op for op in self.scopes if op.name in ("arith.muli", "arith.divsi", "scf.for"))
        return any(self.number(value) == size for op in stepping for value in op.operands[:3])

    def number(self, value: int) -> float | None:
        """If the source has a constant there."""
        source = self.through_spreading(value)
        if source and source.name == "arith.constant" and not source.type.pointer:
            values = constant(source.properties["value"], source.type)
            return values.item() if values.size == 1 else None
        return None

    def source_of(self, value: int) -> int:
        """The value as the source has it, before Triton gave it a shape and a type to fit its use."""
        while (op := self.flow.producer.get(value)) and (op.name in SPREADING or op.name in CASTS):
            value = op.operands[0]
        return value

    def through_spreading(self, value: int) -> Operation | None:
        return self.flow.producer.get(self.source_of(value))

    def behind(self, values: Iterable[int]) -> set[int]:
        """These values, and all that they depend on within the kernel."""
        seen = set(values)
        waiting = list(seen)
        while waiting:
            found = set(self.flow.sources(value := waiting.pop()))
            if (op := self.flow.producer.get(value)) and op in self.scopes:
                found.update(deciding(op) if op.regions else ())
                found.update(one for guard in self.scopes[op].guards for one in deciding(guard))
            waiting += found - seen
            seen |= found
        return seen

    @functools.cached_property
    def varying(self) -> set[int]:
        """The integers that are not the same for every program, turn and lane."""
        found = {op.regions[0][0].arguments[0] for op in self.scopes if op.name == "scf.for"}
        found.update(self.flow.merges)
        for op in self.scopes:
            if op.name in ("tt.get_program_id", "tt.make_range", "tt.load") or found.intersection(
                op.operands
            ):
                found.update(op.results)
        return found

    def getter(self, op: Operation, name: str) -> Getter | None:
        """Reads a variable, or something that the source could have worked out, as this operation runs."""
        variables, loop, _ = self.scopes[op]
        if name in variables:
            value = variables[name].value
            return lambda frame: frame[value]
        if name in self.sizes:
            size = np.array([self.sizes[name]])
            return lambda frame: size
        if loop and name in (TURN, TRAVEL):
            index, (start, _, stride, *_) = loop.regions[0][0].arguments[0], loop.operands
            if name == TURN:
                return lambda frame: (frame[index] - frame[start]) // frame[stride]
            return lambda frame: frame[index] - frame[start]
        if found := re.fullmatch(r"program(s?) (\d)", name):
            axis = int(found[2])
            if found[1]:
                return lambda frame: np.array([frame.run.grid[axis]])
            return lambda frame: frame.programs // math.prod(frame.run.grid[:axis]) % frame.run.grid[axis]
        return None


def deciding(op: Operation) -> list[int]:
    """What decides whether, and how often, its regions run."""
    if op.name == "scf.while":
        return op.regions[0][0].operations[-1].operands[:1]
    return op.operands[: {"scf.for": 3, "scf.if": 1}.get(op.name, 0)]


@functools.cache
def outline_of(program: Program) -> Outline:
    return Outline(program)
