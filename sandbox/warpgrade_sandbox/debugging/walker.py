"""Keeps what one program does, a statement at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from warpgrade_sandbox.debugging.lanes import Lanes, allocations_of, moved_type, written_operand
from warpgrade_sandbox.debugging.lineage import Descent, Lineage
from warpgrade_sandbox.debugging.numbers import NumberList
from warpgrade_sandbox.debugging.prints import cut
from warpgrade_sandbox.debugging.structure import Statements, Structure, passed_out_of
from warpgrade_sandbox.debugging.tensors import TORCH_TYPES, Catalogue
from warpgrade_sandbox.devices.sim.frame import Frame
from warpgrade_sandbox.devices.sim.values import Array, Pointers, Value
from warpgrade_sandbox.kernels.ir.dataflow import READS, WRITES
from warpgrade_sandbox.kernels.ir.model import Block, Operation, Type
from warpgrade_sandbox.protocol.debugging import ProgramId, Statement, Stop, Tile, Transfer, Walk

# About what each takes as JSON, beside its numbers.
_STOP_BYTES, _ORIGIN_BYTES = 300, 200
_MOST_PRINTED_CHARS = 4000
_SHARE_FOR_LOOPS = 0.7  # the rest is for what follows them, such as the store


@dataclass
class _Open:
    """A stop that may still grow."""

    statement: Statement
    turns: list[tuple[int, int]]
    skipped: int
    is_kept: bool
    seen: set[object] = field(default_factory=set)
    note: str = ""
    printed: str = ""
    tiles: list[Tile] = field(default_factory=list)
    transfers: list[Transfer] = field(default_factory=list)


class Walker:
    """Every value that it is given is this program's alone, with a first axis of length 1."""

    def __init__(
        self,
        program: ProgramId,
        structure: Structure,
        statements: Statements,
        catalogue: Catalogue,
        most_bytes: int,
    ) -> None:
        self.program, self._structure, self._statements = program, structure, statements
        self._catalogue, self._most_bytes = catalogue, most_bytes
        self._numbers = NumberList()
        self.lineage = Lineage(self._numbers)
        self.first_offsets: dict[int, int] = {}  # by tensor
        self.is_finished = False
        self._stops: list[_Open] = []
        self._open: _Open | None = None
        self._turns: dict[Operation, int] = {}  # of the loops that it is in
        self._skipped = self._skipped_since = self._printed_chars = 0

    @property
    def nbytes(self) -> int:
        records = _STOP_BYTES * len(self._stops) + _ORIGIN_BYTES * len(self.lineage.origins)
        return self._numbers.nbytes + records + self._printed_chars

    @property
    def is_keeping(self) -> bool:
        return self._room > 0

    @property
    def _room(self) -> float:
        return self._most_bytes * (_SHARE_FOR_LOOPS if self._turns else 1) - self.nbytes

    def walk(self) -> Walk:
        stops = [
            Stop(
                line=one.statement.first,
                last_line=one.statement.last,
                function=one.statement.function,
                turns=one.turns,
                note=one.note,
                tiles=one.tiles,
                transfers=one.transfers,
                printed=one.printed,
                skipped=one.skipped,
            )
            for one in self._stops
        ]
        return Walk(
            program=self.program,
            stops=stops,
            origins=self.lineage.origins,
            numbers=self._numbers.items,
            skipped=self._skipped,
            is_finished=self.is_finished,
        )

    def _stop(self, op: Operation, is_a_note: bool = False) -> _Open | None:
        """None if it is not kept. An unrolled loop shows in the same operation coming again."""
        if op.line is None:
            return None
        statement, mark = self._statements.at(op.line), (op.line, op.column, op.name, op.variable, is_a_note)
        if not self._open or self._open.statement != statement or mark in self._open.seen:
            turns = [
                (self._statements.at(loop.line or op.line).first, turn) for loop, turn in self._turns.items()
            ]
            self._open = _Open(statement, turns, self._skipped_since, self.is_keeping)
            if self._open.is_kept:
                self._stops.append(self._open)
                self._skipped_since = 0
            else:
                self._skipped, self._skipped_since = self._skipped + 1, self._skipped_since + 1
        self._open.seen.add(mark)
        return self._open if self._open.is_kept else None

    def assign(self, op: Operation, frame: Frame, value: Value) -> None:
        if stop := self._stop(op):
            assert op.variable
            descent = self.lineage.descents.get(op.results[0])
            stop.tiles += self._tile(op.variable, op.type, frame, value, descent)

    def _tile(
        self, name: str, type_: Type, frame: Frame, value: Value, descent: Descent | None = None
    ) -> list[Tile]:
        dtype, place = str(TORCH_TYPES[type_.element]), None
        if isinstance(value, Pointers):
            addresses, dtype = (
                value.base + value.lanes,
                f"{'descriptor of' if type_.tile else 'pointer to'} {dtype}",
            )
            allocations = [allocation for allocation, _ in allocations_of(frame, value)]
            if len(allocations) == 1:
                place = self._catalogue.place_of(allocations[0], int(addresses.flat[0]), is_write=False)
            value = addresses if place is None else self._offsets(place, addresses)
        if not self._has_room_for(value):
            return []
        return [
            Tile(
                name=name,
                dtype=dtype,
                shape=type_.shape,
                values=self._numbers.add(value[0]),
                masked=self._flags(descent.masked) if descent else None,
                tensor=place,
                origin=descent.origin if descent else None,
            )
        ]

    def _has_room_for(self, array: Array) -> bool:
        if not (has_room := self.nbytes + array.nbytes // 2 < self._most_bytes) and self._open:
            self._open.note = "A tile of this line is too large to be kept."
        return has_room

    def _flags(self, flags: Array | None) -> int | None:
        return self._numbers.add(flags[0]) if flags is not None and flags.any() else None

    def _offsets(self, place: int, addresses: Array) -> Array:
        shown = self._catalogue.listed[place]
        offsets: Array = addresses // shown.width - shown.view.offset
        return offsets

    def transfer(
        self, op: Operation, parts: Sequence[Lanes], operands: Sequence[Value], result: Array | None
    ) -> None:
        stop, moved, is_write = self._stop(op), moved_type(op), op.name in WRITES
        kind: Literal["load", "store", "atomic"] = (
            "atomic" if is_write and (op.results or "reduce" in op.name) else "store" if is_write else "load"
        )
        values, made = operands[written_operand(op)] if is_write else result, []
        descent = self.lineage.descents.get(op.operands[written_operand(op)]) if is_write else None
        for lanes in parts if stop else ():
            addresses, live = np.broadcast_arrays(lanes.addresses, lanes.live)
            first = int(addresses.flat[np.argmax(live)])
            place = self._catalogue.place_of(lanes.allocation, first, is_write)
            if place is None or not self._has_room_for(addresses):
                continue
            assert stop
            self.first_offsets.setdefault(place, int(self._offsets(place, np.array(first))))
            made.append((len(self._stops) - 1, len(stop.transfers)))
            stop.transfers.append(
                Transfer(
                    kind=kind,
                    tensor=place,
                    dtype=TORCH_TYPES[moved.element],
                    shape=moved.shape,
                    offsets=self._numbers.add(self._offsets(place, lanes.addresses)[0]),
                    values=self._numbers.add(values[0]) if isinstance(values, np.ndarray) else None,
                    masked=self._flags(~lanes.live),
                    outside=int(np.broadcast_to(lanes.outside[0], moved.shape).sum()),
                    origin=descent.origin if descent else None,
                )
            )
        if op.name in READS and made:
            self.lineage.load(
                op, made, ~parts[0].live if len(parts) == 1 and not parts[0].live.all() else None
            )
        elif op.name in READS:
            self.lineage.lose(op)

    def print(self, op: Operation, text: str) -> None:
        if stop := self._stop(op):
            self._printed_chars -= len(stop.printed)
            stop.printed = cut(stop.printed + text, _MOST_PRINTED_CHARS)
            self._printed_chars += len(stop.printed)

    def note(self, op: Operation, words: str) -> None:
        if stop := self._stop(op, is_a_note=True):
            stop.note = words

    def leave_loops_outside(self, op: Operation) -> None:
        """In a kernel that waits, the executor takes loops apart, so nothing announces their end."""
        around = self._structure.loops_around[op]
        while self._turns and (last := next(reversed(self._turns))) not in around:
            self._pass_out_of(last, self._turns.pop(last) + 1)

    def enter(self, loop: Operation, block: Block) -> bool:
        """Returns whether a turn begins."""
        has_turned, is_for = loop in self._turns, loop.name == "scf.for"
        if is_for:
            self.lineage.pass_on(
                block.arguments[1:], passed_out_of(loop.regions[0]) if has_turned else loop.operands[3:]
            )
        elif block is loop.regions[0][0]:
            self._enter_test(loop, has_turned)
            return False
        else:
            if len(loop.regions[0][0].operations) == 1:
                self._enter_test(loop, has_turned)
            self.lineage.pass_on(block.arguments, passed_out_of(loop.regions[0]))
        self._turns[loop], self._open = self._turns.get(loop, -1) + 1, None
        self._stop(loop)
        return True

    def _enter_test(self, loop: Operation, has_turned: bool) -> None:
        self.lineage.pass_on(
            loop.regions[0][0].arguments, passed_out_of(loop.regions[1]) if has_turned else loop.operands
        )

    def count(self, loop: Operation, frame: Frame, counter: Array) -> None:
        if (stop := self._open) and stop.is_kept and stop.statement.counter:
            stop.tiles += self._tile(stop.statement.counter, loop.regions[0][0].types[0], frame, counter)

    def leave(self, loop: Operation, operands: Sequence[Value]) -> None:
        turns = self._turns.pop(loop, -1) + 1
        self._pass_out_of(loop, turns)
        self._open = None
        words = f"The loop ends after {turns:,} turn{'s' * (turns != 1)}" if turns else "The loop has no turn"
        if loop.name == "scf.for" and loop not in self._structure.counts.values():
            start, end, stride = (one.item() for one in operands[:3])
            words += f": it is `range({start}, {end}, {stride})`"
        self.note(loop, f"{words}.")
        self._open = None

    def _pass_out_of(self, loop: Operation, turns: int) -> None:
        if loop.name == "scf.while" and len(loop.regions[0][0].operations) == 1:
            self._enter_test(loop, bool(turns))
        has_run = turns or loop.name == "scf.while"
        self.lineage.pass_on(loop.results, passed_out_of(loop.regions[0]) if has_run else loop.operands[3:])
