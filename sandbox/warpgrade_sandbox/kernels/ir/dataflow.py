"""Where values come from, and so which arguments a kernel reads and writes."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from warpgrade_sandbox.kernels.ir.model import Module, Operation

ATOMICS = ("tt.atomic_rmw", "tt.atomic_cas")
READS = ("tt.load", "tt.descriptor_load", "tt.descriptor_gather", *ATOMICS)  # these give what they read
WRITES = ("tt.store", "tt.descriptor_store", "tt.descriptor_scatter", "tt.descriptor_reduce", *ATOMICS)


@dataclass
class Effects:
    """Sets of argument positions, too large where in doubt. `read_first` goes by the program's text."""

    reads: set[int] = field(default_factory=set)
    writes: set[int] = field(default_factory=set)
    read_first: set[int] = field(default_factory=set)
    narrowest_bytes: int = 8
    follows_integers: bool = False  # so it may reach memory that is no argument's
    reveals_addresses: bool = False  # so what it stores may be an address


class DataFlow:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.producer: dict[int, Operation] = {}
        self.used: set[int] = set()
        # For block arguments and the results of control flow: the values that they may take over.
        self.merges: dict[int, list[int]] = defaultdict(list)
        self._pointers: set[int] = set()
        for operation in module.walk():
            self.producer.update(dict.fromkeys(operation.results, operation))
            self.used.update(operation.operands)
            operands = zip(operation.operands, operation.signature.arguments, strict=True)
            self._pointers.update(value for value, type_ in operands if type_.pointer)
            for targets, sources in self._transfers(operation):
                for target, source in zip(targets, sources, strict=False):
                    self.merges[target].append(source)
        self.effects = self._effects()

    def _transfers(self, operation: Operation) -> Iterator[tuple[list[int], list[int]]]:
        entries = [region[0] for region in operation.regions if region]
        yielded = [block.operations[-1].operands for block in entries]
        match operation.name:
            case "scf.if":
                yield from ((operation.results, values) for values in yielded)
            case "scf.for":
                for values in (operation.operands[3:], yielded[0]):
                    yield entries[0].arguments[1:], values
                    yield operation.results, values
            case "scf.while":
                yield entries[0].arguments, operation.operands
                yield entries[0].arguments, yielded[1]
                yield entries[1].arguments, yielded[0][1:]
                yield operation.results, yielded[0][1:]
            case "cf.br" | "cf.cond_br":
                for block, values in zip(operation.successors, operation.branch_operands(), strict=True):
                    yield block.arguments, values
            case "tt.map_elementwise":  # each operand and result stands for `pack` scalars
                pack, taken = max(1, operation.integer("pack")), entries[0].arguments
                for at in range(min(pack, len(taken))):
                    yield taken[at::pack], operation.operands
                    endings = (block.operations[-1] for block in operation.regions[0])
                    yield from (
                        (operation.results, op.operands[at::pack]) for op in endings if not op.successors
                    )
            case "tt.call":
                callee = self.module.callee(operation)
                yield callee.regions[0][0].arguments, operation.operands
                yield from (
                    (operation.results, op.operands) for op in callee.walk() if op.name == "tt.return"
                )

    def sources(self, value: int) -> list[int]:
        if value in self.merges:
            return self.merges[value]
        return self.producer[value].operands if value in self.producer else []

    @functools.cached_property
    def walks_with_the_grid(self) -> bool:
        """Whether a loop steps by the number of programs, so that any grid should do."""
        seen = {op.operands[2] for op in self.module.walk() if op.name == "scf.for"}
        waiting = list(seen)
        while waiting:
            found = set(self.sources(waiting.pop())) - seen
            seen |= found
            waiting += found
        return any(
            self.producer[value].name == "tt.get_num_programs" for value in seen & self.producer.keys()
        )

    def arguments_behind(self, pointer: int) -> set[int]:
        """The positions of the kernel's arguments that this pointer may lead into."""
        positions, is_from_integer = self._origins(pointer)
        if is_from_integer:
            return {position for position, type_ in enumerate(self.module.parameters.types) if type_.pointer}
        return positions

    def _origins(self, pointer: int) -> tuple[set[int], bool]:
        """The arguments that a pointer may derive from, and whether it may derive from an integer."""
        seen, waiting = {pointer}, [pointer]
        while waiting:
            found = self._pointers.intersection(self.sources(waiting.pop())) - seen
            seen |= found
            waiting += found
        positions = {at for at, value in enumerate(self.module.parameters.arguments) if value in seen}
        return positions, any(self.producer[v].name == "tt.int_to_ptr" for v in seen & self.producer.keys())

    def _in_program_order(self, function: Operation, visited: set[Operation]) -> Iterator[Operation]:
        visited.add(function)
        for operation in function.walk():
            yield operation
            if operation.name == "tt.call" and (callee := self.module.callee(operation)) not in visited:
                yield from self._in_program_order(callee, visited)

    def _effects(self) -> Effects:
        effects = Effects(
            follows_integers=self.module.has("tt.int_to_ptr"),
            reveals_addresses=self.module.has("tt.ptr_to_int"),
        )
        written_by_name: set[int] = set()
        for operation in self._in_program_order(self.module.entry, set()):
            if operation.name in READS or operation.name in WRITES:
                positions = self.arguments_behind(operation.operands[0])
                width = operation.signature.arguments[0].element_bytes
                effects.narrowest_bytes = min(effects.narrowest_bytes, width)
                if operation.name in READS or operation.name == "tt.descriptor_reduce":
                    effects.reads |= positions
                    effects.read_first |= positions - written_by_name
                if operation.name in WRITES:
                    effects.writes |= positions
                    written_by_name |= self._origins(operation.operands[0])[0]
        return effects
