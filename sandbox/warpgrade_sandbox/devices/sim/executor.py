"""Plans a checked module once, then launches it on chunks of the grid."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from warpgrade_sandbox.devices.sim import (  # noqa: F401  (they register their operations)
    arithmetic,
    assembly,
    barriers,
    conversions,
    debugging,
    descriptors,
    libdevice,
    pointers,
    products,
    promises,
    reductions,
    tensors,
    transfers,
)
from warpgrade_sandbox.devices.sim.checks import Checks
from warpgrade_sandbox.devices.sim.control import branch
from warpgrade_sandbox.devices.sim.frame import BUILDERS, Frame, Routine, Run, Step, Wrap
from warpgrade_sandbox.devices.sim.memory import Binding
from warpgrade_sandbox.devices.sim.signals import Signals
from warpgrade_sandbox.devices.sim.stepping import Place, Stepper, Stretch
from warpgrade_sandbox.devices.sim.values import Array, Pointers, Value, from_python
from warpgrade_sandbox.devices.sim.waiting import MAX_IN_STEP, Turns
from warpgrade_sandbox.devices.work import Address, BoundLaunch, Watch
from warpgrade_sandbox.kernels.ir.dataflow import DataFlow
from warpgrade_sandbox.kernels.ir.model import Block, Operation

# Enough to hide Python's cost per operation, and few enough to stay in the processor's cache.
CHUNK_LANES = 1 << 17

# What the executor runs without a builder: functions, and the ends of blocks.
STRUCTURE = frozenset(
    {
        "tt.func",
        "tt.return",
        "tt.reduce.return",
        "tt.scan.return",
        "scf.yield",
        "scf.condition",
        "cf.br",
        "cf.cond_br",
    }
)


class Executor:
    def __init__(self, flow: DataFlow, wrap: Wrap | None = None, keeps_values: bool = False) -> None:
        self.flow, self._wrap, self._keeps_values = flow, wrap, keeps_values
        self._routines: dict[Block, Routine] = {}
        self._entry, self.widest_tensor = flow.module.entry.regions[0], flow.module.widest_tensor()
        self.signals = Signals(flow)
        self._checks = Checks(flow, self.signals, self.widest_tensor)
        self._stepper = Stepper(flow.module, self.signals.around_waits, self._plan_stretch)
        if not self.signals.waits:
            self.routine(self._entry)

    @functools.cached_property
    def is_self_contained(self) -> bool:
        """Whether the kernel neither prints, nor signals, nor learns anything of its memory but the contents."""
        effects, signals = self.flow.effects, self.signals
        if effects.follows_integers or effects.reveals_addresses or signals.carriers or signals.waits:
            return False
        return not any(op.name == "tt.print" or "descriptor" in op.name for op in self.flow.module.walk())

    @property
    def chunk(self) -> int:
        """How many programs run in step."""
        programs = max(1, CHUNK_LANES // self.widest_tensor)
        return min(programs, MAX_IN_STEP) if self.signals.waits else programs

    def launch(self, launch: BoundLaunch, watch: Watch) -> None:
        """Raises a Fault where the kernel cannot go on."""
        parameters = self.flow.module.parameters
        bindings = {}
        values: list[Value] = []
        for position, argument in enumerate(launch.arguments):
            if isinstance(argument, Address):
                bindings[position] = Binding(parameters.names[position], argument)
                values.append(
                    Pointers(np.array([position]), np.array([argument.offset]), np.zeros(1, np.int64))
                )
            else:
                values.append(from_python([argument], parameters.types[position].element))
        if self.flow.effects.follows_integers:
            for position, allocation in enumerate(launch.reachable, start=len(values)):
                bindings[position] = Binding("a tensor reached by its address", Address(allocation, 0))
        self.run(Run(launch, watch, bindings, math.prod(launch.grid)), lambda programs: values, self.chunk)

    def run(self, run: Run, arguments_of: Callable[[Array], Sequence[Value]], chunk: int) -> None:
        def frames() -> Iterator[Frame]:
            for start in range(0, run.programs, chunk):
                frame = Frame(run, np.arange(start, min(start + chunk, run.programs)))
                frame.update(zip(self._entry[0].arguments, arguments_of(frame.programs), strict=True))
                yield frame

        with np.errstate(all="ignore"):  # a GPU overflows and divides by zero in silence
            if self.signals.waits:
                turns = Turns(self._stepper, self.signals, self.widest_tensor)
                self._checks.attach(run, turns.memory)
                turns.finish((frame, Place(self._entry[0])) for frame in frames())
            else:
                self._checks.attach(run)
                for frame in frames():
                    self.routine(self._entry)(frame, [frame[number] for number in self._entry[0].arguments])

    def routine(self, region: list[Block]) -> Routine:
        if not region:
            return lambda frame, arguments: ()
        if region[0] not in self._routines:
            for block in reversed(region):
                self._routines[block] = self._plan(block)
        return self._routines[region[0]]

    def _plan(self, block: Block) -> Routine:
        body = self._plan_stretch(block, 0, len(block.operations) - 1)
        finish = self._plan_ending(block.operations[-1])

        def routine(frame: Frame, arguments: Sequence[Value]) -> Sequence[Value]:
            frame.update(zip(block.arguments, arguments, strict=True))
            body(frame)
            return finish(frame)

        return routine

    def _plan_stretch(self, block: Block, start: int, end: int) -> Stretch:
        # A block that goes on to others may have made values for them.
        dead = {} if block.operations[-1].successors or self._keeps_values else _last_uses(block)
        steps = [
            (self._plan_step(op), op.operands, op.results, dead.get(op, ()))
            for op in block.operations[start:end]
        ]

        def stretch(frame: Frame) -> None:
            value_of = frame.__getitem__
            for step, operands, results, forgotten in steps:
                if len(results) == 1:
                    (frame[results[0]],) = step(frame, *map(value_of, operands))
                else:
                    frame.update(zip(results, step(frame, *map(value_of, operands)), strict=True))
                for number in forgotten:
                    frame.pop(number, None)

        return stretch

    def _plan_step(self, op: Operation) -> Step:
        step = promises.checked(op, self.flow, BUILDERS[op.name](op, self))
        return self._wrap(op, step) if self._wrap else step

    def _plan_ending(self, last: Operation) -> Callable[[Frame], Sequence[Value]]:
        if not last.successors:
            return lambda frame: [frame[number] for number in last.operands]

        def jump(routine: Routine, passed: list[int]) -> Callable[[Frame], Sequence[Value]]:
            return lambda frame: routine(frame, [frame[number] for number in passed])

        jumps = list(map(jump, (self._routines[block] for block in last.successors), last.branch_operands()))
        if len(jumps) == 1:
            return jumps[0]
        return lambda frame: branch(frame, frame[last.operands[0]], jumps[0], jumps[1])


def _last_uses(block: Block) -> dict[Operation, list[int]]:
    """After which operation each of the block's tensors can be dropped, so that its memory is reused."""
    last_user: dict[int, Operation] = {}
    for operation in block.operations:
        for inner in operation.walk():
            last_user.update((number, operation) for number in inner.operands if number in last_user)
        results = zip(operation.results, operation.signature.results, strict=True)
        last_user.update((number, operation) for number, type_ in results if type_.shape)
    dead: dict[Operation, list[int]] = {}
    for number, operation in last_user.items():
        dead.setdefault(operation, []).append(number)
    return dead
