"""The state of a set of programs that run in step, and the table of operations."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from warpgrade_sandbox.devices.sim.values import Array, Value, take_programs
from warpgrade_sandbox.devices.work import BoundLaunch, Watch
from warpgrade_sandbox.kernels.ir.dataflow import DataFlow
from warpgrade_sandbox.kernels.ir.model import Block, Operation

if TYPE_CHECKING:
    from warpgrade_sandbox.devices.sim.memory import Binding


@dataclass
class Run:
    """One launch. Or several like it, whose programs are numbered on from each other's."""

    launch: BoundLaunch
    watch: Watch
    bindings: dict[int, "Binding"]
    programs: int
    barriers: Array | None = None  # how many each program has passed, where that matters
    last_offsets: tuple[Array, tuple[Array, Array] | None] | None = None  # and the parts that they came to

    @property
    def grid(self) -> tuple[int, int, int]:
        return self.launch.grid

    def coordinates(self, program: int) -> tuple[int, int, int]:
        x, y, _ = self.grid
        return program % x, program // x % y, program // (x * y)

    def describe(self, program: int) -> str:
        axes = 3 if self.grid[2] > 1 else 2 if self.grid[1] > 1 else 1
        return f"program {self.coordinates(program)[:axes] if axes > 1 else program}"

    def described_in(self, message: str) -> int | None:
        """The first program that a message names."""
        if not (found := re.search(r"program \(?(\d+)(?:, (\d+))?(?:, (\d+))?", message)):
            return None
        x, y, z = (int(part or 0) for part in found.groups())
        return x + self.grid[0] * (y + self.grid[1] * z)


class Frame(dict[int, Value]):
    """Values by number. A subset of the programs looks up its share of its parent's on demand."""

    __slots__ = ("_source", "programs", "run")

    def __init__(self, run: Run, programs: Array) -> None:
        self.run = run
        self.programs = programs
        self._source: tuple[Frame, Array] | None = None  # the parent, and which of its rows these are

    def subset(self, rows: Array) -> "Frame":
        frame = Frame(self.run, self.programs[rows])
        frame._source = self, rows
        return frame

    def part(self, rows: Array) -> "Frame":
        """A subset that goes on alone, once this frame has stopped. Parts of parts form no chain."""
        if self._source is None:
            return self.subset(rows)
        parent, own_rows = self._source
        frame = parent.subset(own_rows[rows])
        frame.update((number, take_programs(value, rows)) for number, value in self.items())
        return frame

    def __missing__(self, number: int) -> Value:
        if self._source is None:
            raise KeyError(number)
        parent, rows = self._source
        value = self[number] = take_programs(parent[number], rows)
        return value


# A step takes the frame and the operands, and gives the results.
Step = Callable[..., Sequence[Value]]
Wrap = Callable[[Operation, Step], Step]
Routine = Callable[[Frame, Sequence[Value]], Sequence[Value]]


class Planner(Protocol):
    flow: DataFlow

    def routine(self, region: list[Block]) -> Routine: ...


Builder = Callable[[Operation, Planner], Step]
BUILDERS: dict[str, Builder] = {}


def operation(*names: str) -> Callable[[Builder], Builder]:
    """Registers the function that turns these operations into steps."""

    def register(builder: Builder) -> Builder:
        BUILDERS.update(dict.fromkeys(names, builder))
        return builder

    return register
