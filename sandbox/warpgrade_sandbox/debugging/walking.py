"""Hands each of the executor's steps to the walkers of the chosen programs."""

import contextlib
from collections.abc import Sequence

import numpy as np

from warpgrade_sandbox.debugging.lanes import TRANSFERS, Lanes, lanes_of
from warpgrade_sandbox.debugging.prints import printed_by
from warpgrade_sandbox.debugging.running import SeenEnough, Watcher
from warpgrade_sandbox.debugging.structure import LOOPS, Statements, Structure, passed_out_of
from warpgrade_sandbox.debugging.tensors import Catalogue
from warpgrade_sandbox.debugging.walker import Walker
from warpgrade_sandbox.devices.sim.frame import Frame, Step
from warpgrade_sandbox.devices.sim.signals import Signals
from warpgrade_sandbox.devices.sim.values import Value, transform
from warpgrade_sandbox.devices.work import BoundLaunch
from warpgrade_sandbox.faults import Fault
from warpgrade_sandbox.kernels.ir.assignments import BREAKPOINT
from warpgrade_sandbox.kernels.ir.model import Module, Operation
from warpgrade_sandbox.protocol.debugging import ProgramId, Walk
from warpgrade_sandbox.protocol.trace import TorchStep

# The lanes of these run as programs of their own.
_ON_SCALARS = ("tt.reduce", "tt.scan", "tt.map_elementwise")
_CONTROL = (*LOOPS, "scf.if", "tt.call")


class Walking(Watcher):
    """The first program may take all of the room. The others are given up, last first, when there is too little."""

    def __init__(
        self, wanted: Sequence[ProgramId], statements: Statements, catalogue: Catalogue, most_bytes: int
    ) -> None:
        self._wanted, self._statements = list(wanted), statements
        self._catalogue, self._most_bytes = catalogue, most_bytes
        self.walkers: dict[ProgramId, Walker] = {}
        self._structures: dict[Module, Structure] = {}
        self._active: list[Walker] = []
        self._frame: Frame | None = None
        self._rows: list[tuple[Walker, int]] = []
        self._launch, self._calls = -1, 0
        self._may_wait = self._is_on_scalars = False

    def walks(self, ran_to_the_end: bool) -> list[Walk]:
        if ran_to_the_end:
            self._finish(self._active)
        self._make_room()
        return [self.walkers[program].walk() for program in self._wanted if program in self.walkers]

    def _structure(self, module: Module) -> Structure:
        if module not in self._structures:
            self._structures[module] = Structure(module)
        return self._structures[module]

    def _finish(self, walkers: Sequence[Walker]) -> None:
        for walker in walkers:
            walker.is_finished = True

    def after_torch(self, step: TorchStep) -> None:
        self._finish(self._active)

    def before_launch(self, number: int, launch: BoundLaunch) -> None:
        self._finish(self._active)
        if all(program.launch < number for program in self._wanted):
            raise SeenEnough
        kernel, self._launch = launch.kernel.program, number
        self._active = [
            Walker(
                program, self._structure(kernel.module), self._statements, self._catalogue, self._most_bytes
            )
            for program in self._wanted
            if program.launch == number
        ]
        self.walkers |= {walker.program: walker for walker in self._active}
        self._may_wait = bool(self._active and Signals(kernel.flow).waits)

    def _make_room(self) -> None:
        while self._wanted[1:] and sum(one.nbytes for one in self.walkers.values()) > 0.8 * self._most_bytes:
            if (given_up := self.walkers.pop(self._wanted.pop(), None)) in self._active:
                self._active.remove(given_up)
                self._frame = None

    def _rows_in(self, frame: Frame) -> list[tuple[Walker, int]]:
        if frame is not self._frame:
            places = np.searchsorted(
                frame.programs, [walker.program.number for walker in self._active]
            ).tolist()
            self._frame, self._rows = (
                frame,
                [
                    (walker, at)
                    for walker, at in zip(self._active, places, strict=True)
                    if at < len(frame.programs) and frame.programs[at] == walker.program.number
                ],
            )
        return self._rows

    def _begin_chunk(self, frame: Frame) -> None:
        if not self._may_wait:
            self._finish([walker for walker in self._active if walker.program.number < frame.programs[0]])
            if all((one.launch, one.number) < (self._launch, frame.programs[0]) for one in self._wanted):
                raise SeenEnough

    def wrap(self, module: Module, op: Operation, step: Step) -> Step:
        structure, is_first = self._structure(module), op is module.parameters.operations[0]

        def watched(frame: Frame, *operands: Value) -> Sequence[Value]:
            if is_first:
                self._begin_chunk(frame)
            if self._is_on_scalars:
                return step(frame, *operands)
            if op.variable or op.name in TRANSFERS:
                self._make_room()
            rows = self._rows_in(frame)
            for walker, row in rows:
                self._before(walker, structure, op, frame, row, operands)
            results: Sequence[Value] | None = None
            self._is_on_scalars = op.name in _ON_SCALARS
            self._calls += op.name == "tt.call"
            try:
                results = step(frame, *operands)
            except Fault:
                for walker, _ in rows if op.name not in (*_CONTROL, *TRANSFERS, "tt.assert") else ():
                    walker.note(op, "This line was under way when the run ended.")
                raise
            finally:
                self._is_on_scalars = False
                self._calls -= op.name == "tt.call"
                if op.name in TRANSFERS:
                    self._transfer(rows, op, frame, operands, results)
            for walker, row in rows if op.name not in TRANSFERS else ():
                self._after(walker, structure, op, step, frame, row, operands, results)
            return results

        return watched

    def _before(
        self,
        walker: Walker,
        structure: Structure,
        op: Operation,
        frame: Frame,
        row: int,
        operands: Sequence[Value],
    ) -> None:
        if self._may_wait and not self._calls:
            walker.leave_loops_outside(op)
        if op in structure.begins:
            loop, block = structure.begins[op]
            if walker.enter(loop, block) and loop.name == "scf.for" and loop not in structure.counts.values():
                walker.count(loop, frame, _own(frame[block.arguments[0]], row))
        if op.name == "scf.if":
            walker.note(op, f"The condition is {bool(_own(operands[0], row).item())}.")
        elif op.name == "tt.assert":
            walker.note(op, f"The assertion {'holds' if _own(operands[0], row).all() else 'fails'}.")
        elif op.name == "tt.call":
            walker.lineage.pass_on(structure.module.callee(op).regions[0][0].arguments, op.operands)

    def _after(
        self,
        walker: Walker,
        structure: Structure,
        op: Operation,
        step: Step,
        frame: Frame,
        row: int,
        operands: Sequence[Value],
        results: Sequence[Value],
    ) -> None:
        lineage = walker.lineage
        if op.name in LOOPS:
            walker.leave(op, [_own(one, row) for one in operands[:3]])
        elif op.name in _CONTROL and op.results:
            is_call = op.name == "tt.call"
            region = (
                structure.module.callee(op).regions[0]
                if is_call
                else op.regions[not _own(operands[0], row).item()]
            )
            lineage.pass_on(op.results, passed_out_of(region))
        elif op.name == "tt.print":
            walker.print(op, printed_by(step, frame, row, operands) if walker.is_keeping else "")
        elif op.results and lineage.rests_on_a_load(op):
            if walker.is_keeping:
                lineage.follow(op, step, frame, [_own(one, row) for one in operands])
            else:
                lineage.lose(op)
        if op.variable == BREAKPOINT:
            walker.note(op, "A breakpoint.")
        elif op.variable:
            walker.assign(op, frame, _own(results[0], row))
        elif op in structure.counts:
            walker.count(structure.counts[op], frame, _own(results[0], row))

    def _transfer(
        self,
        rows: Sequence[tuple[Walker, int]],
        op: Operation,
        frame: Frame,
        operands: Sequence[Value],
        results: Sequence[Value] | None,
    ) -> None:
        for walker, row in rows:
            own, parts = [_own(one, row) for one in operands], list[Lanes]()
            with contextlib.suppress(Fault):  # the step has raised the same
                parts += lanes_of(op, frame.subset(np.array([row])), own) if walker.is_keeping else ()
            walker.transfer(op, parts, own, _own(results[0], row) if results else None)


def _own(value: Value, row: int) -> Value:
    return transform(lambda array: array if len(array) == 1 else array[row : row + 1], value)
