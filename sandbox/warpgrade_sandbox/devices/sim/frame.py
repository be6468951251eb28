"""The state of a set of programs that run in step, and the table of operations."""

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
    """One launch."""

    launch: BoundLaunch
    watch: Watch
    bindings: dict[int, "Binding"]

    @property
    def grid(self) -> tuple[int, int, int]:
        return self.launch.grid

    def coordinates(self, program: int) -> tuple[int, int, int]:
        x, y, _ = self.grid
        return program % x, program // x % y, program // (x * y)

    def describe(self, program: int) -> str:
        axes = 3 if self.grid[2] > 1 else 2 if self.grid[1] > 1 else 1
        return f"program {self.coordinates(program)[:axes] if axes > 1 else program}"


class Frame(dict[int, Value]):
    """Values by number. A subset of the programs looks up its share of its parent's on demand."""

    __slots__ = ("_parent", "_rows", "programs", "run")

    def __init__(self, run: Run, programs: Array) -> None:
        self.run = run
        self.programs = programs

    def subset(self, rows: Array) -> "Frame":
        frame = Frame(self.run, self.programs[rows])
        frame._parent, frame._rows = self, rows
        return frame

    _parent: "Frame"
    _rows: Array

    def __missing__(self, number: int) -> Value:
        value = self[number] = take_programs(self._parent[number], self._rows)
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
