"""Parses a module in MLIR's generic form. The text is hostile: any flaw in it raises a Fault."""

import dataclasses
import graphlib
import itertools
from collections import ChainMap

from warpgrade_sandbox.faults import Fault, malformed
from warpgrade_sandbox.kernels.ir.model import Block, Module, Operation, Type
from warpgrade_sandbox.kernels.ir.tokens import Location, Tokens
from warpgrade_sandbox.modules import SUBMISSION_FILE

MAX_OPERATIONS = 50_000
MAX_NESTING = 32
MAX_RESULTS = 256


def parse(text: str) -> Module:
    try:
        return _Parser(text).module()
    except RecursionError:
        raise malformed("the IR is nested too deeply") from None


class _Parser:
    """Reads the text first, then resolves names: MLIR lets a use come before its definition."""

    def __init__(self, text: str) -> None:
        self._tokens = Tokens(text)
        self._numbers = itertools.count()
        self._aliases: dict[str, Location | str] = {}
        self._places: dict[str, Location | None] = {}
        self._uses: dict[Operation, tuple[list[str], list[str], Location | str]] = {}
        self._definitions: dict[Block, dict[str, int]] = {}
        self._labels: dict[Block, str] = {}

    def module(self) -> Module:
        self._read_aliases()
        root = self._operation({}, depth=0)
        self._read_aliases()
        if self._tokens.peek():
            raise malformed("text follows the module")
        if root.name != "builtin.module" or [len(region) for region in root.regions] != [1]:
            raise malformed("the IR is not one module")
        self._resolve(root.regions[0], ChainMap())
        functions = {}
        for function in root.regions[0][0].operations:
            name = function.properties.get("sym_name")
            has_body = len(function.regions) == 1 and function.regions[0]
            if function.name != "tt.func" or not isinstance(name, str) or name in functions or not has_body:
                raise malformed("the module holds more than distinct functions")
            functions[name] = function
        public = [op for op in functions.values() if op.properties.get("sym_visibility") == "public"]
        if len(public) != 1:
            raise malformed("the module must have one public function")
        return Module(functions, public[0])

    def _read_aliases(self) -> None:
        while self._tokens.peek().startswith("#"):
            alias = self._tokens.take()
            self._tokens.expect("=")
            if self._tokens.peek() == "loc":
                self._aliases[alias] = self._tokens.location()
            else:
                self._tokens.attribute()

    def _operation(self, definitions: dict[str, int], depth: int) -> Operation:
        tokens = self._tokens
        if depth > MAX_NESTING or len(self._uses) > MAX_OPERATIONS:
            raise Fault(
                "recording-too-large",
                f"The kernel has more than {MAX_OPERATIONS:,} operations or {MAX_NESTING} levels of nesting.",
            )
        results = [self._define(name, definitions) for name in self._result_names()]
        name = tokens.string()
        operands = tokens.sequence("(", tokens.take, ")")
        successors = tokens.sequence("[", tokens.take, "]") if tokens.peek() == "[" else []
        properties = {}
        if tokens.skip("<"):
            properties = tokens.dictionary()
            tokens.expect(">")
        regions = tokens.sequence("(", lambda: self._region(depth), ")") if tokens.peek() == "(" else []
        hints = tokens.dictionary() if tokens.peek() == "{" else {}
        tokens.expect(":")
        signature = tokens.function_type()
        if (len(signature.arguments), len(signature.results)) != (len(operands), len(results)):
            raise malformed("an operation does not match its type")
        operation = Operation(name, results, [], signature, properties, hints, regions, [], None)
        self._uses[operation] = (operands, successors, tokens.location())
        return operation

    def _result_names(self) -> list[str]:
        tokens = self._tokens
        names: list[str] = []
        while tokens.peek().startswith("%"):
            name = tokens.take()
            if tokens.skip(":"):
                names += [f"{name}#{index}" for index in range(min(tokens.integer(), MAX_RESULTS))]
            else:
                names.append(name)
            if not tokens.skip(","):
                tokens.expect("=")
                break
        return names

    def _define(self, name: str, definitions: dict[str, int]) -> int:
        if name in definitions:
            raise malformed("a value is defined twice")
        definitions[name] = next(self._numbers)
        return definitions[name]

    def _region(self, depth: int) -> list[Block]:
        tokens = self._tokens
        tokens.expect("{")
        blocks: list[Block] = []
        definitions: dict[str, int] = {}
        while not tokens.skip("}"):
            if not blocks or tokens.peek().startswith("^"):
                blocks.append(self._block_header(definitions))
            else:
                blocks[-1].operations.append(self._operation(definitions, depth + 1))
        return blocks

    def _block_header(self, definitions: dict[str, int]) -> Block:
        tokens = self._tokens
        block = Block([], [], [])
        self._definitions[block] = definitions
        self._labels[block] = tokens.take() if tokens.peek().startswith("^") else ""
        if self._labels[block]:
            for name, type_ in tokens.sequence("(", self._argument, ")") if tokens.peek() == "(" else []:
                block.arguments.append(self._define(name, definitions))
                block.types.append(type_)
                block.names.append(name[1:60])  # Triton names arguments after the source's
            tokens.expect(":")
        return block

    def _argument(self) -> tuple[str, Type]:
        name = self._tokens.take()
        self._tokens.expect(":")
        type_ = self._tokens.type()
        self._tokens.location()
        return name, type_

    def _resolve(self, region: list[Block], outer: ChainMap[str, int]) -> None:
        if not region:
            return
        scope = outer.new_child(self._definitions[region[0]])
        blocks = {self._labels[block]: block for block in region}
        for operation in (operation for block in region for operation in block.operations):
            operands, successors, location = self._uses[operation]
            try:
                operation.operands = [scope[name] for name in operands]
                operation.successors = [blocks[label] for label in successors]
            except KeyError:
                raise malformed("the IR uses a name that it never defines") from None
            if place := self._in_the_file(location):
                operation.line, operation.column = place.line, place.column
                operation.in_library = place.is_a_caller
            for inner in operation.regions:
                self._resolve(inner, scope)
        region[:] = _in_control_order(region)

    def _in_the_file(self, place: Location | str) -> Location | None:
        """The innermost place that lies in the student's file."""
        if isinstance(place, str):
            if place not in self._places:
                self._places[place] = self._in_the_file(self._aliases.get(place, Location()))
            return self._places[place]
        if place.line is not None:
            return place if place.text == SUBMISSION_FILE else None
        for depth, found in enumerate(map(self._in_the_file, place.inner)):
            if found:
                return dataclasses.replace(found, is_a_caller=True) if depth else found
        return None


def _in_control_order(region: list[Block]) -> list[Block]:
    sorter = graphlib.TopologicalSorter({region[0]: list[Block]()})
    for block in region:
        if block is not region[0]:
            sorter.add(block, region[0])
        for operation in block.operations:
            for successor in operation.successors:
                sorter.add(successor, block)
    try:
        return list(sorter.static_order())
    except graphlib.CycleError:
        raise malformed("the IR branches backwards") from None
